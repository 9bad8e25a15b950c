#include "weft/loop/sim/tcp_end.h"

#include <algorithm>
#include <cerrno>
#include <utility>

#include "weft/loop/sim/sim_host.h"

namespace weft::sim {
namespace {

// Bytes on the way and unread, together.
constexpr size_t kWindow = size_t{256} << 10;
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
  if (const auto other = other_.lock()) other->Changed();
  return size;
}

IoResult TcpEnd::Write(std::string_view bytes) {
  if (state_ == State::kFailed && error_ != 0) return Errno{std::exchange(error_, 0)};
  if (state_ != State::kOpen || sent_fin_) return Errno{EPIPE};
  if (bytes.empty()) return 0;
  const auto other = other_.lock();
  const size_t room = kWindow - in_flight_ - (other != nullptr ? other->unread() : 0);
  if (room == 0) return Errno{EAGAIN};
  bytes = bytes.substr(0, world_.MaybeShorten(std::min({bytes.size(), room, kMaxPacket})));
  Send(Type::kData, bytes);
  return bytes.size();
}

int TcpEnd::Shutdown() {
  if (state_ != State::kOpen) return ENOTCONN;
  if (!std::exchange(sent_fin_, true)) Send(Type::kFin);
  return 0;
}

void TcpEnd::SetKeepAlive(absl::Duration idle, absl::Duration patience) {
  ++probe_epoch_;
  probe_patience_ = patience;
  if (idle != absl::InfiniteDuration()) ScheduleProbe(idle);
}

void TcpEnd::ScheduleProbe(absl::Duration idle) {
  world_.After(idle, [weak = weak_from_this(), epoch = probe_epoch_, idle] {
    const auto self = weak.lock();
    if (!self || self->probe_epoch_ != epoch || self->state_ != State::kOpen) return;
    if (self->outbox_.empty()) self->Send(Type::kProbe);
    self->ScheduleProbe(idle);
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
  if (!world_.CanReach(machine_, remote_)) return Stall();
  if (outbox_.front().type == Type::kSyn && !DeliverSyn()) {
    if (++syn_attempts_ == kConnectSeconds) return Fail(ETIMEDOUT);
    return ScheduleDelivery(absl::Seconds(1));
  }
  Packet packet = std::move(outbox_.front());
  outbox_.pop_front();
  in_flight_ -= packet.data.size();
  if (!outbox_.empty())
    ScheduleDelivery(std::max(outbox_.front().due - world_.now(), absl::ZeroDuration()));

  if (packet.type == Type::kSyn) return;
  const auto other = other_.lock();
  if (other != nullptr && other->boot_ == remote_.boots) return other->Receive(packet);
  if (packet.type != Type::kFin && packet.type != Type::kReset) Bounce();
}

void TcpEnd::Stall() {
  const uint64_t epoch = ++epoch_;
  const Instant give_up =
      outbox_.front().due + (state_ == State::kConnecting           ? absl::Seconds(kConnectSeconds)
                             : outbox_.front().type == Type::kProbe ? probe_patience_
                                                                    : kRetransmitFor);
  world_.WhenNetworkChanges([self = shared_from_this(), epoch] {
    if (self->epoch_ != epoch) return;
    ++self->epoch_;
    self->ScheduleDelivery(self->world_.Latency(self->machine_, self->remote_));
  });
  world_.After(std::max(give_up - world_.now(), absl::ZeroDuration()),
               [self = shared_from_this(), epoch] {
                 if (self->epoch_ == epoch) self->Fail(ETIMEDOUT);
               });
}

// Returns false if the listener's backlog is full.
bool TcpEnd::DeliverSyn() {
  const auto accepted = std::make_shared<TcpEnd>(world_, remote_, machine_, peer_, local_);
  accepted->state_ = State::kOpen;
  accepted->other_ = weak_from_this();
  const int error = remote_.host->OfferConnection(accepted);
  if (error == EAGAIN) return false;
  if (error != 0) return Bounce(), true;
  other_ = accepted;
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
  stranger->other_ = weak_from_this();
  stranger->Send(Type::kReset);
}

}  // namespace weft::sim
