#include "weft/net/http/internal/http2/connection.h"

#include <algorithm>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "weft/coro/cancel.h"
#include "weft/coro/fiber.h"
#include "weft/coro/idle.h"
#include "weft/coro/status.h"

namespace weft::http::internal {
namespace {

// For a client to answer the PING that marks a drain.
constexpr absl::Duration kLastRoundTrip = absl::Seconds(2);
// A half-close looks just like a close, so handlers get this long to answer.
constexpr absl::Duration kAfterHalfClose = absl::Milliseconds(250);
// For the GOAWAY that tells a peer of its fault to leave.
constexpr absl::Duration kAfterFault = absl::Seconds(1);
// After each read from a peer that floods, which leaves that peer a few percent of the loop.
constexpr absl::Duration kAfterFlood = absl::Milliseconds(50);

}  // namespace

Http2Connection::Http2Connection(Stream& socket, const Http2Settings& settings,
                                 std::string_view unread,
                                 std::shared_ptr<net::internal::MemoryAccount> account)
    : socket_(socket),
      settings_(settings),
      holdings_(std::move(account)),
      state_deadline_(Now() + settings.header_timeout),
      input_(128 << 10, unread),
      engine_(settings_, *this, outbox_.batch),
      head_reader_(settings_),
      keep_alive_(settings_.keep_alive),
      abuse_guard_(settings.max_streams, Now()) {
  ConnectionClosed().IgnoreError();
  ResetByThisEnd().IgnoreError();
}

void Http2Connection::Run(bool may_pause) {
  if (state_ == State::kClosed) return;
  const absl::Status status = CatchExceptions([&] {
    engine_.EnterLoop();
    std::optional<Running> running;
    const absl::Cleanup stop = [this] { running_ = nullptr; };
    return WithScope([&](Scope& scope) {
      running_ = &running.emplace(CurrentLoop(), scope, may_pause);
      SetTimer();
      WEFT_RETURN_IF_ERROR(scope.Spawn({.name = "HTTP/2 reader"}, [this] { ReadFrames(); }));
      WriteFrames();
      return absl::OkStatus();
    });
  });
  engine_.LeaveLoop();
  const bool paused = state_ < State::kEnding && status.ok() && BeginWait().ok();
  if (paused || state_ == State::kClosed) return;
  // Queued frames, such as resets, will never leave. A TCP reset tells the peer at once.
  if (outbox_.busy()) socket_.Abort();
  Close(status.ok() ? ConnectionClosed() : status);
}

void Http2Connection::MoveTo(State state) {
  if (state <= state_) return;
  state_ = state;
  state_deadline_ = Instant::Never();
  OnChange();
}

// A server cannot know what is on its way. So its first GOAWAY refuses nothing, and the second
// follows a round trip later (RFC 9113, section 6.8).
void Http2Connection::Drain() {
  if (!settings_.server) return StopAccepting();
  if (state_ >= State::kDraining) return;
  MoveTo(State::kDraining);
  state_deadline_ = (running_ != nullptr ? running_->loop.Now() : Now()) + kLastRoundTrip;
  engine_.SendDrainNotice();
  outbox_.Wake();
  SetTimer();
}

void Http2Connection::StopAccepting(Http2Error error, std::string_view detail) {
  if (state_ >= State::kClosing) return;
  MoveTo(State::kClosing);
  if (holds_ == 0 && running_ != nullptr) idle_since_ = running_->loop.Now();
  engine_.SendGoAway(error, detail);
  outbox_.Wake();
  SetTimer();
}

void Http2Connection::EndWithin(absl::Duration time, absl::Status why) {
  if (state_ == State::kClosed) return;
  reason_.Update(std::move(why));
  MoveTo(State::kEnding);
  state_deadline_ = std::min(state_deadline_, running_->loop.Now() + time);
  outbox_.Wake();
  SetTimer();
}

void Http2Connection::Terminate(Http2Error error, std::string_view why) {
  const absl::Status fault = ProtocolFault(why);
  OnPeerFault(fault);
  EndWithin(kAfterFault, fault);
  DetachAll(fault);
  engine_.Terminate(error);
}

void Http2Connection::Close(absl::Status why) {
  if (state_ == State::kClosed) return;
  reason_.Update(std::move(why));
  MoveTo(State::kClosed);
  DetachAll(reason_);
  outbox_.Fail(reason_);
  if (running_ != nullptr) running_->scope.Cancel();
}

void Http2Connection::Release() {
  if (--holds_ > 0 || running_ == nullptr) return;
  idle_since_ = running_->loop.Now();
  SetTimer();
}

void Http2Connection::ReadFrames() {
  while (BeginWait().ok()) {
    if (!input_.bytes().empty() && !ParseInput()) return;
    if (!FillInput()) return;
  }
}

bool Http2Connection::ParseInput() {
  last_receipt_ = running_->loop.Now();
  ++receipts_;
  keep_alive_.OnInput(last_receipt_);
  const std::optional<Http2Engine::Fault> fault = engine_.Receive(input_.bytes());
  input_.Consume(input_.bytes().size());
  if (engine_.out_of_memory()) Close(OutOfMemory());
  if (fault) Terminate(fault->error, fault->why);
  if (fault || state_ == State::kClosed) return false;

  const bool floods = abuse_guard_.Overspent(last_receipt_);
  if (floods && state_ < State::kClosing) {
    constexpr std::string_view kWhy = "too many frames that do no work, such as early resets";
    OnPeerFault(ProtocolFault(absl::StrCat("no more requests are taken after ", kWhy)));
    StopAccepting(Http2Error::kCalm, kWhy);
  }
  if (engine_.has_frames() || engine_.is_over()) outbox_.Wake();
  SetTimer();

  Yield();  // The fibers that waited for these frames go before the next are read.
  AfterInput();
  if (floods && !Sleep(kAfterFlood).ok()) return false;
  // As with HTTP/1.1, a client that asks and does not read is not read either. A client never stops
  // reading, or the two ends could wait for each other.
  const size_t most_frames = 64 + size_t{4} * settings_.max_streams;
  if (settings_.server && engine_.queued_frames() > most_frames) return outbox_.Flush().ok();
  return true;
}

bool Http2Connection::FillInput() {
  const absl::StatusOr<size_t> size = input_.Fill(socket_);
  if (size.value_or(0) > 0) return true;
  if (!BeginWait().ok()) return false;
  if (size.ok() && settings_.server && state_ != State::kEnding) {
    EndWithin(kAfterHalfClose, ConnectionClosed());
  } else {
    // TLS gives DataLoss for a close without its own notice, which HTTP/2's framing does not need.
    const bool is_close = size.ok() || absl::IsDataLoss(size.status());
    Close(is_close ? ConnectionClosed() : size.status());
  }
  return false;
}

void Http2Connection::WriteFrames() {
  while (BeginWait().ok()) {
    if (!outbox_.has_work()) {
      const bool is_over = engine_.is_over() || (state_ == State::kEnding && stream_count_ == 0);
      if (is_over) return Close(ConnectionClosed());
      outbox_.AwaitWork().IgnoreError();
      continue;
    }
    outbox_.BeginBatch();
    keep_alive_.OnBatchBegun();
    if (engine_.Produce()) outbox_.Wake();
    if (engine_.out_of_memory()) return Close(OutOfMemory());
    const absl::Status status = outbox_.WriteBatch(socket_, settings_.write_timeout);
    if (status.ok()) {
      if (keep_alive_.ping_is_in_batch()) keep_alive_.OnPingWritten(running_->loop.Now());
      continue;
    }
    socket_.Abort();
    if (!BeginWait().ok()) return;
    if (absl::IsDeadlineExceeded(status))
      return Close(ConnectionStalled("the peer has stopped reading"));
    // Replies that came before the peer closed may still be unread, so the reader goes on.
    return EndWithin(kAfterHalfClose, absl::IsCancelled(status) ? ConnectionClosed() : status);
  }
}

Instant Http2Connection::PauseTime() const {
  if (!running_->may_pause || state_ != State::kOpen || holds_ > 0) return Instant::Never();
  const Instant last_work = std::max(idle_since_, last_receipt_);
  return std::max(last_work + running_->pause_after, running_->earliest_pause);
}

Instant Http2Connection::IdleDeadline() const {
  if (holds_ > 0) return Instant::Never();
  if (state_ == State::kOpen) return idle_until();
  if (state_ == State::kClosing) return idle_since_ + settings_.close_timeout;
  return Instant::Never();
}

Instant Http2Connection::NextDeadline() const {
  if (state_ >= State::kEnding) return state_deadline_;
  const Instant head_deadline =
      receiving_ != nullptr ? head_began_ + settings_.header_timeout : Instant::Never();
  return std::min({state_deadline_, head_deadline, keep_alive_.Due(stream_count_ > 0),
                   IdleDeadline(), PauseTime()});
}

// The timer only ever moves earlier, so a busy connection seldom touches it.
void Http2Connection::SetTimer() {
  if (running_ == nullptr) return;
  const Instant deadline = NextDeadline();
  Timer& timer = running_->timer;
  if (deadline == Instant::Never() || (timer.active() && timer.deadline() <= deadline)) return;
  timer.StartAt(running_->loop, deadline, [this] { OnTimer(); });
}

// A deadline judges the peer, not this loop. If the loop was held, the peer's answer may be waiting
// to be read, so the reader and the writer first get two more turns.
void Http2Connection::OnTimer() {
  const Instant now = running_->loop.Now();
  if (NextDeadline() > now) {
    running_->turns_overdue = 0;
  } else if (++running_->turns_overdue > 2) {
    running_->turns_overdue = 0;
    const absl::Status status = CatchExceptions([&] {
      MeetDeadlines(now);
      return absl::OkStatus();
    });
    if (!status.ok()) Close(status);
  }
  SetTimer();
}

void Http2Connection::MeetDeadlines(Instant now) {
  if (state_deadline_ <= now) {
    if (state_ == State::kEnding) return Close(reason_);
    if (state_ == State::kDraining) return StopAccepting();
    return Terminate(Http2Error::kProtocol, "the peer's SETTINGS did not come in time");
  }
  if (receiving_ != nullptr && head_began_ + settings_.header_timeout <= now)
    return Terminate(Http2Error::kProtocol, "a header took too long");
  if (keep_alive_.Due(stream_count_ > 0) <= now) return CheckOnPeer(now);
  if (IdleDeadline() <= now && state_ == State::kOpen) return Drain();
  if (IdleDeadline() <= now) {
    socket_.Abort();
    return Close(ConnectionClosed());
  }
  // Only the pause is left. Output that is still on its way puts it off.
  if (outbox_.busy()) {
    running_->earliest_pause = now + kIdleAfter;
    return;
  }
  running_->may_pause = false;
  running_->scope.Cancel();
}

void Http2Connection::CheckOnPeer(Instant now) {
  const uint64_t delivered = Delivered();
  switch (keep_alive_.Judge(now, delivered, delivered != outbox_.written())) {
    case KeepAlive::Verdict::kSendPing:
      engine_.SendPing(0);
      return outbox_.Wake();
    case KeepAlive::Verdict::kGone:
      socket_.Abort();
      return Close(ConnectionStalled("the peer did not answer a PING"));
    case KeepAlive::Verdict::kWait:
      return;
  }
}

}  // namespace weft::http::internal
