#include "weft/loop/sim/tcp_end.h"

#include <algorithm>
#include <cerrno>
#include <utility>

#include "weft/loop/sim/sim_host.h"

namespace weft::sim {
namespace {

// Ten segments: what is sent before the first acknowledgement must come.
constexpr size_t kFirstFlight = 14'600;
constexpr size_t kMaxPacket = size_t{64} << 10;
// Linux's defaults, in round figures.
constexpr int kConnectSeconds = 127;
constexpr absl::Duration kRetransmitFor = absl::Minutes(15);

}  // namespace

void TcpEnd::Changed() const {
  if (on_change) on_change();
}

int TcpEnd::Connect() {
  if (state_ == State::kNew) {
    state_ = State::kConnecting;
    Send(Type::kSyn);
  }
  if (state_ == State::kConnecting) return EAGAIN;
  return state_ == State::kOpen ? 0 : std::exchange(error_, 0);
}

IoResult TcpEnd::Read(std::span<char> buffer) {
  if (state_ == State::kConnecting) return Errno{ENOTCONN};
  if (unread() == 0)
    return Errno{got_fin_ ? 0 : state_ == State::kFailed ? std::exchange(error_, 0) : EAGAIN};
  const size_t size = received_.copy(
      buffer.data(), world_.MaybeShorten(std::min(unread(), buffer.size())), read_at_);
  read_at_ += size;
  if (read_at_ > unread()) received_.erase(0, std::exchange(read_at_, 0));
  if (TcpEnd* const other = Other()) other->OpenWindow();
  return size;
}

IoResult TcpEnd::Write(std::string_view bytes) {
  if (state_ == State::kFailed && error_ != 0) return Errno{std::exchange(error_, 0)};
  if (state_ != State::kOpen || sent_fin_) return Errno{EPIPE};
  if (bytes.empty()) return 0;
  const TcpEnd* const other = Other();
  const size_t window =
      settings_.send_buffer + (other != nullptr ? other->settings_ : settings_).receive_buffer;
  const size_t room =
      window - std::min(window, in_flight_ + (other != nullptr ? other->unread() : 0));
  if (room == 0) {
    // TCP_USER_TIMEOUT also limits how long the receiver may take nothing.
    if (!std::exchange(window_shut_, true) && settings_.user_timeout != absl::InfiniteDuration())
      GiveUpAt(world_.now() + settings_.user_timeout, window_openings_);
    return Errno{EAGAIN};
  }
  bytes = bytes.substr(0, world_.MaybeShorten(std::min({bytes.size(), room, kMaxPacket})));
  Send(Type::kData, bytes);
  return bytes.size();
}

void TcpEnd::OpenWindow() {
  if (!std::exchange(window_shut_, false)) return;
  ++window_openings_;
  Changed();
}

int TcpEnd::Shutdown() {
  if (state_ != State::kOpen) return ENOTCONN;
  if (!std::exchange(sent_fin_, true)) Send(Type::kFin);
  return 0;
}

void TcpEnd::Configure(const TcpSettings& settings) {
  const TcpSettings old = std::exchange(settings_, settings);
  if (settings == old) return;
  OpenWindow();
  if (stalled_) Stall();
  if (settings.probe_after == old.probe_after) return;
  ++probe_epoch_;
  if (settings.probe_after != absl::InfiniteDuration()) ScheduleProbe();
}

void TcpEnd::ScheduleProbe() {
  world_.After(settings_.probe_after, [weak = weak_from_this(), epoch = probe_epoch_] {
    const auto self = weak.lock();
    if (!self || self->probe_epoch_ != epoch || self->state_ > State::kOpen) return;
    if (self->state_ == State::kOpen && self->outbox_.empty()) self->Send(Type::kProbe);
    self->ScheduleProbe();
  });
}

void TcpEnd::Close(bool reset) {
  on_change = {};
  if (state_ == State::kOpen && !reset && unread() == 0) {
    Shutdown();
  } else if (state_ == State::kOpen || state_ == State::kConnecting) {
    DropOutbox();
    if (!other_.expired()) Send(Type::kReset);
  }
  state_ = State::kClosed;
  received_.clear();
  read_at_ = 0;
}

void TcpEnd::Reset() {
  if (state_ != State::kOpen) return;
  Fail(ECONNRESET);
  Send(Type::kReset);
}

void TcpEnd::Vanish() {
  on_change = {};
  state_ = State::kClosed;
  DropOutbox();
  received_.clear();
  read_at_ = 0;
  // A writer that was waiting for room now sends into the void, and so finds out.
  if (const auto other = other_.lock()) other->Changed();
}

void TcpEnd::Fail(int error) {
  DropOutbox();
  if (state_ == State::kClosed || state_ == State::kFailed) return;
  state_ = State::kFailed;
  error_ = error;
  Changed();
}

void TcpEnd::DropOutbox() {
  outbox_.clear();
  in_flight_ = 0;
  stalled_ = false;
  ++epoch_;
}

void TcpEnd::Send(Type type, std::string_view data) {
  const absl::Duration latency = world_.Latency(machine_, remote_);
  outbox_.push_back({type, world_.now() + latency, std::string(data)});
  in_flight_ += data.size();
  if (outbox_.size() == 1) ScheduleDelivery(latency);
}

void TcpEnd::ScheduleDelivery(absl::Duration delay) {
  world_.After(delay, [self = shared_from_this(), epoch = epoch_] {
    if (self->epoch_ == epoch) self->Deliver();
  });
}

void TcpEnd::Deliver() {
  // What a closed socket still had to send is lost with its machine.
  if (machine_.host == nullptr || machine_.boots != boot_) return DropOutbox();
  // A handshake needs both directions, and anything else soon does.
  const bool one_way = world_.IsCut(remote_, machine_);
  if (!world_.CanReach(machine_, remote_) ||
      (one_way && (outbox_.front().type == Type::kSyn || unacknowledged_ >= kFirstFlight))) {
    return Stall();
  }
  if (outbox_.front().type == Type::kSyn && !DeliverSyn()) {
    if (absl::Seconds(++syn_attempts_) >= PatienceFor(Type::kSyn)) return Fail(ETIMEDOUT);
    return ScheduleDelivery(absl::Seconds(1));
  }
  Packet packet = std::move(outbox_.front());
  outbox_.pop_front();
  in_flight_ -= packet.data.size();
  if (!outbox_.empty())
    ScheduleDelivery(std::max(outbox_.front().due - world_.now(), absl::ZeroDuration()));

  if (packet.type == Type::kSyn) return;
  if (one_way) {
    if (unacknowledged_ == 0) {
      AwaitAcknowledgement();
      GiveUpAt(packet.due + PatienceFor(packet.type), acknowledgements_);
    }
    unacknowledged_ += packet.data.size() + 1;
  }
  const auto other = other_.lock();
  if (other != nullptr && other->boot_ == remote_.boots) return other->Receive(packet);
  if (packet.type != Type::kFin && packet.type != Type::kReset) Bounce();
}

void TcpEnd::Stall() {
  stalled_ = true;
  world_.WhenNetworkChanges([self = shared_from_this(), epoch = ++epoch_] {
    if (self->epoch_ != epoch) return;
    ++self->epoch_;
    self->stalled_ = false;
    self->ScheduleDelivery(self->world_.Latency(self->machine_, self->remote_));
  });
  GiveUpAt(outbox_.front().due + PatienceFor(outbox_.front().type), epoch_);
}

absl::Duration TcpEnd::PatienceFor(Type type) const {
  const absl::Duration asked = settings_.user_timeout;
  if (type == Type::kSyn) return std::min(asked, absl::Seconds(kConnectSeconds));
  if (asked == absl::InfiniteDuration())
    return type == Type::kProbe ? settings_.probe_patience : kRetransmitFor;
  return type == Type::kProbe ? asked - settings_.probe_after : asked;
}

// Unless `epoch`, which is a member, has changed by then.
void TcpEnd::GiveUpAt(Instant time, const uint64_t& epoch) {
  world_.After(std::max(time - world_.now(), absl::ZeroDuration()),
               [self = shared_from_this(), &epoch, before = epoch] {
                 if (epoch == before) self->Fail(ETIMEDOUT);
               });
}

void TcpEnd::AwaitAcknowledgement() {
  world_.WhenNetworkChanges([self = shared_from_this()] {
    if (self->world_.IsCut(self->remote_, self->machine_)) return self->AwaitAcknowledgement();
    self->unacknowledged_ = 0;
    ++self->acknowledgements_;
  });
}

// Returns false if the listener's backlog is full.
bool TcpEnd::DeliverSyn() {
  const auto accepted = std::make_shared<TcpEnd>(world_, remote_, machine_, peer_, local_);
  accepted->state_ = State::kOpen;
  accepted->SetOther(*this);
  const int error = remote_.host->OfferConnection(accepted);
  if (error == EAGAIN) return false;
  if (error != 0) return Bounce(), true;
  SetOther(*accepted);
  accepted->Send(Type::kSynAck);
  return true;
}

void TcpEnd::Receive(const Packet& packet) {
  if (packet.type == Type::kReset) {
    return Fail(state_ == State::kConnecting ? ECONNREFUSED : got_fin_ ? EPIPE : ECONNRESET);
  }
  if (state_ == State::kClosed || state_ == State::kFailed) {
    const bool resetting = !outbox_.empty() && outbox_.back().type == Type::kReset;
    if (packet.type == Type::kFin || resetting) return;
    if (packet.type == Type::kProbe && !outbox_.empty()) return;
    DropOutbox();
    return Send(Type::kReset);
  }
  if (packet.type == Type::kSynAck) state_ = State::kOpen;
  if (packet.type == Type::kFin) got_fin_ = true;
  received_ += packet.data;
  Changed();
}

// The remote machine has no such connection, and says so.
void TcpEnd::Bounce() {
  const auto stranger = std::make_shared<TcpEnd>(world_, remote_, machine_, peer_, local_);
  stranger->state_ = State::kClosed;
  stranger->SetOther(*this);
  stranger->Send(Type::kReset);
}

}  // namespace weft::sim
