#include "weft/net/http/internal/http2/connection.h"

#include <algorithm>
#include <cerrno>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "weft/coro/cancel.h"
#include "weft/coro/idle.h"
#include "weft/coro/status.h"

namespace weft::http::internal {
namespace {

// For a peer to answer the PING that marks a drain, and to read its last frames.
constexpr absl::Duration kLastRoundTrip = absl::Seconds(2);
// A half-close looks just like a close, so handlers get this long to answer.
constexpr absl::Duration kAfterHalfClose = absl::Milliseconds(250);

// Unavailable, since DeadlineExceeded would pass for the caller's own timeout.
absl::Status Stalled(std::string_view why) {
  return WithErrno(absl::UnavailableError(absl::StrCat("HTTP/2: ", why)), ETIMEDOUT);
}

}  // namespace

const absl::Status& Http2Session::Closed() {
  static const absl::NoDestructor<absl::Status> status(
      WithErrno(absl::UnavailableError("the HTTP/2 connection was closed"), ECONNRESET));
  return *status;
}

void Http2Session::Run(bool may_pause) {
  if (!failure_.ok()) return;
  loop_ = &CurrentLoop();
  may_pause_ = may_pause;
  pausing_ = false;
  const absl::Status status = CatchExceptions([this] {
    return WithScope([this](Scope& scope) {
      scope_ = &scope;
      WatchBy(head_due_);
      WatchBy(last_call_);
      WatchSoon(loop_->Now());
      WEFT_RETURN_IF_ERROR(scope.Spawn({.name = "HTTP/2 reader"}, [this] { ReadFrames(); }));
      WriteFrames();
      scope.Cancel();
      return absl::OkStatus();
    });
  });
  timer_.Stop();
  scope_ = nullptr;
  loop_ = nullptr;
  memory_.Flush();
  // Resets that were never sent must not wait for the peer to give up on a half-close.
  if (failure_.ok() && !pausing_ && (has_output_ || writing_)) socket_.Abort();
  if (!status.ok() || !pausing_ || !BeginWait().ok()) Fail(status.ok() ? Closed() : status);
}

void Http2Session::ReadFrames() {
  while (BeginWait().ok()) {
    if (!input_.bytes().empty()) {
      last_receipt_ = loop_->Now();
      awaited_since_ = Instant::Never();
      ++receipts_;
      if (std::exchange(ping_expiry_, Instant::Never()) != Instant::Never())
        WatchSoon(last_receipt_);
      Parse();
      WatchBy(head_due_);
      if (input_ended_) return;
      Yield();  // Those who waited for these frames go before the next are read.
    }
    const absl::StatusOr<size_t> size = input_.Fill(socket_);
    if (size.value_or(0) > 0) continue;
    if (!BeginWait().ok()) return;
    if (!give_up_reason_.ok() || !size.ok() || !settings_.server)
      return Fail(!give_up_reason_.ok()                          ? give_up_reason_
                  : size.ok() || absl::IsDataLoss(size.status()) ? Closed()
                                                                 : size.status());
    input_ended_ = true;
    GiveUpIn(kAfterHalfClose, Closed());
    return WakeWriter();
  }
}

void Http2Session::WriteFrames() {
  while (BeginWait().ok()) {
    if (!has_output_) {
      if (IsOver() || (input_ended_ && stream_count_ == 0))
        return Fail(give_up_reason_.ok() ? Closed() : give_up_reason_);
      work_.Wait("HTTP/2 frames to send").IgnoreError();
      continue;
    }
    writing_ = true;
    Produce();
    if (const absl::Status status = WriteOutput(); !status.ok()) {
      // Replies that came before the peer closed may still be unread, so the reader goes on.
      socket_.Abort();
      const bool stalled = absl::IsDeadlineExceeded(status);
      GiveUpIn(stalled ? absl::ZeroDuration() : kAfterHalfClose,
               stalled                     ? Stalled("the peer has stopped reading")
               : absl::IsCancelled(status) ? Closed()
                                           : status);
      return Sleep(absl::InfiniteDuration()).IgnoreError();
    }
    writing_ = false;
    ++flushes_;
    flushed_.NotifyAll();
  }
}

absl::Status Http2Session::WriteOutput() {
  if (output_.empty()) return absl::OkStatus();
  const Timeout timeout(settings_.write_timeout);
  for (std::string_view rest = output_; !rest.empty();) {
    WEFT_ASSIGN_OR_RETURN(const size_t size, socket_.WriteSome(rest));
    rest.remove_prefix(size);
    written_ += size;
  }
  ReturnBuffer(output_);
  return absl::OkStatus();
}

absl::Status Http2Session::Flush() {
  for (const uint64_t wanted = flushes_ + (writing_ ? 1 : 0) + (has_output_ ? 1 : 0);
       flushes_ < wanted;)
    WEFT_RETURN_IF_ERROR(failure_.ok() ? flushed_.Wait("an HTTP/2 connection's output") : failure_);
  return absl::OkStatus();
}

void Http2Session::Fail(absl::Status why) {
  if (!failure_.ok()) return;
  failure_ = std::move(why);
  while (!streams_.empty()) Detach(*streams_.front(), failure_);
  flushed_.NotifyAll();
  if (scope_ != nullptr) scope_->Cancel();
  OnChange();
}

void Http2Session::GiveUpIn(absl::Duration time, absl::Status why) {
  give_up_reason_.Update(std::move(why));
  give_up_at_ = std::min(give_up_at_, loop_->Now() + time);
  WatchBy(give_up_at_);
  OnChange();
}

// A server cannot know what is on its way. So its first GOAWAY refuses nothing, and the second
// follows a round trip later (RFC 9113, section 6.8).
void Http2Session::Drain() {
  if (!failure_.ok() || std::exchange(draining_, true)) return;
  SendGoAway(!settings_.server);
  OnChange();
  if (!settings_.server) return;
  last_call_ = (loop_ != nullptr ? loop_->Now() : Now()) + kLastRoundTrip;
  WatchBy(last_call_);
}

void Http2Session::Release() {
  if (--holds_ > 0 || loop_ == nullptr) return;
  idle_since_ = loop_->Now();
  WatchSoon(idle_since_);
  if (input_ended_) WakeWriter();
}

void Http2Session::WatchBy(Instant time) {
  if (loop_ != nullptr && time != Instant::Never() &&
      (!timer_.active() || time < timer_.deadline()))
    timer_.StartAt(*loop_, time, [this] { Watch(); });
}

// Early enough for whatever may fall due, so that a busy connection seldom touches its timer.
void Http2Session::WatchSoon(Instant from) {
  WatchBy(from + std::min({kIdleAfter, settings_.idle_timeout, settings_.first_ping}));
}

Instant Http2Session::PingDue() const {
  if (awaited_since_ == Instant::Never() && stream_count_ == 0) return Instant::Never();
  const Instant since = awaited_since_ != Instant::Never() ? awaited_since_ : last_receipt_;
  return since + (ping_is_free_ ? settings_.first_ping : settings_.ping_interval);
}

// On a slow link the PING waits behind data, so a peer that is taking that data is given more time.
void Http2Session::JudgePing(Instant time) {
  const size_t undelivered = socket_.Undelivered();
  const uint64_t delivered = written_ - undelivered;
  if (ping_expiry_ == Instant::Never()) {
    ping_is_free_ = false;
    SendPing(false);
  } else if (undelivered == 0 || static_cast<int64_t>(delivered - delivered_at_ping_) < 1024) {
    socket_.Abort();
    return Fail(Stalled("the peer did not answer a PING"));
  }
  delivered_at_ping_ = delivered;
  ping_expiry_ = time + settings_.ping_timeout;
  WatchBy(ping_expiry_);
}

void Http2Session::Watch() {
  const Instant time = loop_->Now();
  auto due = [&](Instant when) {
    return failure_.ok() && (when <= time || (WatchBy(when), false));
  };
  const absl::Status status = CatchExceptions([&] {
    if (due(give_up_at_)) Fail(give_up_reason_);
    if (due(head_due_)) {
      head_due_ = Instant::Never();
      Terminate(Http2Error::kProtocol,
                greeted_ ? "a header took too long" : "the peer's SETTINGS did not come in time");
    }
    if (due(last_call_)) SendGoAway(true);
    if (due(ping_expiry_ != Instant::Never() ? ping_expiry_ : PingDue())) JudgePing(time);
    if (holds_ > 0 || draining_ || !give_up_reason_.ok()) return absl::OkStatus();
    if (greeted_ && due(idle_until())) return Drain(), absl::OkStatus();
    if (!may_pause_ || head_due_ != Instant::Never() ||
        !due(std::max(idle_since_, last_receipt_) + kIdleAfter))
      return absl::OkStatus();
    pausing_ = !writing_ && !has_output_;
    pausing_ ? scope_->Cancel() : WatchSoon(time);
    return absl::OkStatus();
  });
  if (!status.ok()) Fail(status);
}

}  // namespace weft::http::internal
