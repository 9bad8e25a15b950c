#include "weft/net/http/internal/websocket/session.h"

#include <algorithm>
#include <cerrno>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "weft/coro/scope.h"
#include "weft/coro/status.h"
#include "weft/net/serve.h"

namespace weft::http::internal {
namespace {

constexpr uint16_t kTryAgainLater = 1013;
constexpr size_t kMaxBacklog = size_t{64} << 10;
constexpr size_t kMaxInbox = size_t{64} << 10;
// How long the user may stay out of Receive before the helper reads.
constexpr absl::Duration kAway = absl::Milliseconds(100);
constexpr absl::Duration kBetweenLastMessages = absl::Seconds(30);
// How many sends seem to succeed for each message that a late function takes from a closed peer.
constexpr int kRepliesPerMessage = 16;
// How often the helper looks for a hang-up while it cannot read.
constexpr absl::Duration kWhileFull = absl::Milliseconds(500);
// For the close frame, when the caller itself was cancelled.
constexpr absl::Duration kLastWords = absl::Milliseconds(100);

absl::Status Closed() {
  return WithErrno(absl::FailedPreconditionError("the WebSocket is closed"), EPIPE);
}

}  // namespace

WebSocketSession::WebSocketSession(Stream& stream, bool is_server, const WebSocketOptions& options)
    : is_server_(is_server),
      options_(options),
      wire_(stream, options.write_timeout),
      parser_(is_server, options.max_message_size) {
  if (is_server) claim_.Attach();
}

absl::Status WebSocketSession::Run(absl::FunctionRef<absl::Status()> use) {
  absl::Status status;
  WEFT_RETURN_IF_ERROR(WithScope([&](Scope& helpers) {
    home.Enter(helpers);
    RunAfter(keep_alive_timer_, options_.ping_interval, &WebSocketSession::KeepAlive);
    std::optional<net::OnDrain> on_drain;
    if (is_server_)
      on_drain.emplace([this] {
        draining_ = true;
        RunAfter(keep_alive_timer_, {}, &WebSocketSession::KeepAlive);
      });
    ReadIfUserStaysAway();
    {
      const CancelOn block(stop_user_);
      status = CatchExceptions(use);
    }
    // These only repeat what became of the socket.
    if ((close_sent_ && IsSameError(status, Closed())) || IsSameError(status, error_) ||
        IsSameError(status, wire_.write_error()) ||
        (absl::IsCancelled(status) && stop_user_.cancelled())) {
      status = absl::OkStatus();
    }
    Finish(over_ && error_.ok() ? close_code : status.ok() ? 1000 : BeginWait().ok() ? 1011 : 1001);
    away_timer_.Stop();
    stop_timer_.Stop();
    keep_alive_timer_.Stop();
    helpers.Cancel();
    return absl::OkStatus();
  }));
  if (!is_server_) {
    status.Update(error_);
    status.Update(wire_.write_error());
    if (!user_saw_close_ && close_code > 1001 && close_code != 1005 &&
        close_code != code_sent_first_) {
      status.Update(FromDependency(absl::AbortedError(absl::StrCat(
          "the server closed the WebSocket with ", close_code, " ", EscapeForLog(close_reason)))));
    }
  }
  return status;
}

void WebSocketSession::Finish(uint16_t code) {
  away_timer_.Stop();
  if (helper_) helper_->Cancel();
  Close(code, {});
  // Nothing more can reach a peer whose connection was lost, or which ignored a ping.
  if (!error_.ok() && !parser_.violation()) return wire_.stream().Abort();
  // The last messages get the usual time to leave, and only then does `close_timeout` begin.
  if (closed_normally_) wire_.Flush().IgnoreError();

  const bool cancelled = !BeginWait().ok();
  const Shield shield;
  const Timeout timeout(cancelled ? std::min(kLastWords, options_.close_timeout)
                                  : options_.close_timeout);
  if (absl::Status flushed = wire_.Flush(); !flushed.ok())
    return wire_.Fail(std::move(flushed)).IgnoreError();
  // Closing before the peer's close has been read could reset the connection, and lose ours.
  const bool had_failed = !error_.ok();
  do {
    EmptyInbox();
  } while (!over_ && ReadOn(1).ok());
  if (!had_failed) error_ = absl::OkStatus();  // Many peers just hang up.
}

absl::StatusOr<std::optional<WebSocketMessage>> WebSocketSession::Receive() {
  if (discards_input_) return InvalidInput("WebSocket: Receive was called after DiscardInput");
  user_receives_ = true;
  away_timer_.Stop();
  if (helper_) helper_->Cancel();
  in_receive_ = true;
  absl::Status status = BeginWait();
  if (status.ok()) status = ReadOn(1);
  in_receive_ = false;
  ReadIfUserStaysAway();
  if (!status.ok() || (inbox_.empty() && !error_.ok())) return Explain(status);
  if (inbox_.empty()) {
    user_saw_close_ = true;
    Close(close_code, {});  // Only now, so that replies to the peer's last messages go first.
    return std::nullopt;
  }
  WebSocketMessage message = std::move(inbox_[taken_++]);
  inbox_size_ -= message.data.size() + sizeof message;
  if (taken_ == inbox_.size()) EmptyInbox();
  if (over_) HurryUser();
  if (answered_close_early_) sends_to_discard_ = kRepliesPerMessage;
  return message;
}

absl::Status WebSocketSession::ReadOn(size_t size) {
  while (inbox_size_ < size && !over_) {
    std::string_view input = wire_.input();
    std::optional<Frame> frame = parser_.Parse(input);
    wire_.Consume(wire_.input().size() - input.size());
    if (frame) {
      Handle(*std::move(frame));
    } else if (const std::optional<Violation>& violation = parser_.violation()) {
      Close(violation->code, violation->reason);
      SetOver(FromDependency(absl::DataLossError(absl::StrCat("WebSocket: ", violation->reason))));
    } else if (is_server_ && parser_.partial_size() > claim_.size()) {
      WEFT_RETURN_IF_ERROR(ClaimMemory());
    } else {
      const absl::StatusOr<bool> more = wire_.Fill();
      if (!more.ok()) WEFT_RETURN_IF_ERROR(BeginWait());
      heard_ = true;
      if (!more.ok()) SetOver(more.status());
      if (!more.value_or(true))
        SetOver(WithErrno(absl::UnavailableError("WebSocket: the peer left without closing"),
                          ECONNRESET));
    }
  }
  return absl::OkStatus();
}

void WebSocketSession::Handle(Frame frame) {
  heard_ = true;
  if (frame.opcode == Opcode::kPing) {
    // A peer that pings and never reads must not grow the backlog.
    const bool full = wire_.backlog() >= kMaxBacklog;
    if (!std::exchange(pong_queued_, full) || !full) Queue(Opcode::kPong, frame.payload);
  } else if (frame.opcode == Opcode::kClose) {
    close_code = CloseCodeOf(frame.payload);
    close_reason = frame.payload.erase(0, 2);
    SetOver(absl::OkStatus());
  } else if (frame.opcode != Opcode::kPong) {
    claim_.Reset();
    if (discards_input_) return;
    inbox_.erase(inbox_.begin(), inbox_.begin() + static_cast<ptrdiff_t>(std::exchange(taken_, 0)));
    inbox_size_ += frame.payload.size() + sizeof(WebSocketMessage);
    inbox_.push_back({std::move(frame.payload), frame.opcode == Opcode::kBinary});
  }
}

absl::Status WebSocketSession::ClaimMemory() {
  if (claim_.Grow(parser_.partial_size() - claim_.size()).ok()) return absl::OkStatus();
  WEFT_RETURN_IF_ERROR(BeginWait());
  parser_.Refuse(kTryAgainLater, "the server is short of memory");
  return absl::OkStatus();
}

void WebSocketSession::RunAfter(Timer& timer, absl::Duration delay,
                                void (WebSocketSession::*step)()) {
  timer.Start(loop_, delay, [this, &timer, step] {
    auto run = [this, step] {
      if (BeginWait().ok()) (this->*step)();
    };
    if (!home.scope().Spawn({.name = "WebSocket helper"}, run).ok()) RunAfter(timer, kAway, step);
  });
}

void WebSocketSession::ReadIfUserStaysAway() {
  if (!over_) RunAfter(away_timer_, kAway, &WebSocketSession::ReadForUser);
}

void WebSocketSession::ReadForUser() {
  if (helper_ || in_receive_) return;
  const CancelOn until_user_returns(helper_.emplace());
  const absl::Cleanup done = [this] { helper_.reset(); };
  while (ReadOn(InboxLimit()).ok() && !over_) {
    // The inbox is full. What is left from a peer that has hung up is bounded by the socket's
    // buffer.
    if (wire_.stream().StateOfPeer() != PeerState::kOpen) return ReadOn(SIZE_MAX).IgnoreError();
    if (!Sleep(kWhileFull).ok()) return;
  }
}

// Reading stops while the inbox is full, and pings and closes then go unseen. A function that has
// never called Receive may be one that only sends, so it gets more room for a peer's heartbeats.
size_t WebSocketSession::InboxLimit() const {
  return user_receives_ ? kMaxInbox : std::max(kMaxInbox, options_.max_message_size);
}

void WebSocketSession::DiscardInput() {
  discards_input_ = true;
  EmptyInbox();
  if (over_) HurryUser();
}

void WebSocketSession::EmptyInbox() {
  inbox_.clear();
  if (inbox_.capacity() > 4) inbox_.shrink_to_fit();
  taken_ = 0;
  inbox_size_ = 0;
}

// A cancellation comes first, so that the loser of a Race does not repeat the winner's error.
absl::Status WebSocketSession::Explain(const absl::Status& failure) {
  if (!stop_user_.cancelled()) WEFT_RETURN_IF_ERROR(BeginWait());
  return error_.ok() ? failure : error_;
}

absl::Status WebSocketSession::Send(Opcode opcode, std::string_view payload) {
  absl::Status status = BeginWait();
  // The peer has closed, so this message is thrown away. Failing at once would keep a function that
  // greets or acknowledges from the messages that still wait for it.
  if (status.ok() && !inbox_.empty() && sends_to_discard_ > 0) {
    --sends_to_discard_;
    return status;
  }
  status.Update(error_);
  // A new sender queues behind those that are waiting, or the backlog might never empty for them.
  if (status.ok() && !close_sent_ && (wire_.backlog() >= kMaxBacklog || blocked_senders_ > 0)) {
    ++blocked_senders_;
    const absl::Cleanup leave = [this] { --blocked_senders_; };
    status = wire_.Flush();
  }
  status.Update(wire_.write_error());
  if (!status.ok()) return Explain(status);
  if (close_sent_) return Closed();
  Queue(opcode, payload);
  return wire_.FlushSoon(home.scope()) ? absl::OkStatus() : wire_.Flush();
}

void WebSocketSession::Queue(Opcode opcode, std::string_view payload) {
  if (close_sent_) return;
  AppendFrame(wire_.output(), opcode, payload,
              is_server_ ? std::nullopt : std::optional<uint32_t>(loop_.host().Random()));
  wire_.FlushSoon(home.scope());
}

void WebSocketSession::Close(uint16_t code, std::string_view reason) {
  if (close_sent_) return;
  Queue(Opcode::kClose, ClosePayload(code, reason));
  close_sent_ = true;
  closed_normally_ = code == 1000 || code == close_code;
  if (!over_) code_sent_first_ = code;
  if (!over_) StopUserAfter(options_.close_timeout);
}

void WebSocketSession::SetOver(absl::Status error) {
  if (std::exchange(over_, true)) return;
  error_ = std::move(error);
  HurryUser();
}

// A function that calls Receive learns of the end there. It gets time to finish with the message
// that it has, and longer while more are waiting for it, even if it has yet to take the first.
void WebSocketSession::HurryUser() {
  if (discards_input_ || (!user_receives_ && inbox_.empty())) return stop_user_.Cancel();
  const bool behind = over_ && !inbox_.empty();
  StopUserAfter(behind ? kBetweenLastMessages : options_.close_timeout);
  // A function gets `close_timeout` from its start to begin receiving, and so to reply in time.
  if (behind && !user_receives_ && error_.ok())
    RunAfter(away_timer_, opened_ + options_.close_timeout - loop_.Now(),
             &WebSocketSession::AnswerClose);
}

// The function may be one that only sends. The peer should not wait for that function's end, and
// the function learns of the close when its sends begin to fail.
void WebSocketSession::AnswerClose() {
  answered_close_early_ = !close_sent_;
  if (answered_close_early_) sends_to_discard_ = kRepliesPerMessage;
  Close(close_code, {});
}

void WebSocketSession::StopUserAfter(absl::Duration delay) {
  stop_timer_.Start(loop_, delay, [this] { stop_user_.Cancel(); });
}

void WebSocketSession::KeepAlive() {
  if (draining_) {
    Close(1001, "the server is shutting down");
    return HurryUser();
  }
  if (over_) return;
  const bool silent = !std::exchange(heard_, false);
  // No pong can be read while the inbox is full, and no ping sent while a write is under way.
  const bool can_answer = inbox_size_ < InboxLimit() && !wire_.writing();
  if ((silent && pinged_ && can_answer) || !wire_.write_error().ok()) {
    SetOver(wire_.write_error().ok() ? ErrnoStatus(ETIMEDOUT, "WebSocket ping")
                                     : wire_.write_error());
    if (inbox_.empty()) stop_user_.Cancel();
    return;
  }
  pinged_ = silent && can_answer;
  if (silent) Queue(Opcode::kPing, {});
  RunAfter(keep_alive_timer_, options_.ping_interval, &WebSocketSession::KeepAlive);
}

}  // namespace weft::http::internal
