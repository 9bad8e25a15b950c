#include "weft/net/http/internal/server/http2_exchange.h"

#include <charconv>
#include <iterator>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "weft/coro/fiber.h"
#include "weft/coro/status.h"
#include "weft/net/http/error.h"
#include "weft/net/http/internal/exchange/checks.h"
#include "weft/net/http/internal/server/http2_server.h"
#include "weft/net/http/internal/server/pipeline.h"
#include "weft/net/serve.h"

namespace weft::http::internal {
namespace {

// Quicker than absl::AlphaNum for the small numbers of a reply's head.
class Decimal {
 public:
  explicit Decimal(uint64_t number) : end_(std::to_chars(digits_, std::end(digits_), number).ptr) {}

  std::string_view text() const { return {digits_, end_}; }

 private:
  char digits_[20];
  const char* const end_;
};

}  // namespace

const Stream& Http2Exchange::stream() const { return server_->socket_; }
const SocketAddress& Http2Exchange::peer() const { return server_->peer_; }

void Http2Exchange::Begin(Http2Server& server) {
  server_ = &server;
  Recycle();
  progress_ = {};
  aborted = false;
  dismissed = false;
}

void Http2Exchange::OnHead(bool ends_stream) {
  message.head_done = true;
  if (ends_stream && !message.content_length) message.content_length = 0;
  progress_.owes_continue = message.expects_continue;
  if (!server_->Enqueue(*this)) return Reset(Http2Error::kRefused);
  progress_.phase = Phase::kQueued;
}

void Http2Exchange::OnClose() {
  if (progress_.phase == Phase::kQueued) server_->Withdraw(*this);
  if (progress_.phase != Phase::kAnswering) return Retire();
  // A handler whose reply is whole may have more to do.
  if (finished() || (finishing() && ended_by_peer())) return;
  aborted = true;
  if (scope_ != nullptr) scope_->Cancel();
}

void Http2Exchange::Retire() {
  ForgetRequest();
  timer_.Stop();
  server_->TakeBack(*this);
}

void Http2Exchange::RefuseAsOverload() { Refuse(503, kOverloaded); }

// gRPC's clients take this code for ResourceExhausted.
void Http2Exchange::ResetAsOverload() { Reset(Http2Error::kCalm); }

void Http2Exchange::Answer(Handler handler) {
  progress_.phase = Phase::kAnswering;
  bool left_behind = false;
  const absl::Status status = CatchExceptions([&] {
    Pipeline::Answer(*this, handler, server_->options_);
    // This fiber need not wait for the end of a reply if little of it is left to send.
    left_behind = finishing() && ended_by_peer() && backlog() <= kTimedSlice;
    if (finishing() && !left_behind) AwaitFinished(limits.write_timeout).IgnoreError();
    return absl::OkStatus();
  });
  if (!status.ok()) net::ReportError(status);
  if (!left_behind && !finished() && !BeginWait().ok()) server_->cut_short_ = true;
  Discard();
  if (!left_behind && finished()) Reset(Http2Error::kNone);  // The client need send no more.
  if (!left_behind) ResetUnfinished();
  progress_.phase = Phase::kAnswered;
  if (!open()) return Retire();
  // Most replies leave at once, so the write timeout begins only if this one is still here later.
  Loop& loop = CurrentLoop();
  timer_.StartAt(loop, arrival + kPrompt, [this, &loop] {
    timer_.Start(loop, limits.write_timeout, [this] { ResetUnfinished(); });
  });
}

void Http2Exchange::Run(absl::FunctionRef<void()> answer) {
  WithScope([&](Scope& scope) {
    home.Enter(scope);
    scope_ = &scope;
    const absl::Cleanup leave = [this] { scope_ = nullptr; };
    answer();
  }).IgnoreError();
}

absl::StatusOr<size_t> Http2Exchange::Read(std::span<char> buffer) {
  if (buffer.empty()) return InvalidInput("read: the buffer is empty");
  WEFT_RETURN_IF_ERROR(BeginWait());
  size_t size = Take(buffer);
  if (size == 0 && !message.done && !message.refusal) {
    InviteBody();
    const uint64_t expected =
        message.content_length ? *message.content_length - progress_.body_read : buffer.size();
    const auto more = progress_.body_timeout.Run(limits.body_timeout, progress_.body_read,
                                                 [&] { return Await(buffer, expected); });
    if (!more) {
      Refuse(408, "the body took too long");
    } else if (more->ok()) {
      size = **more;
    } else if (!aborted && !ClosedWith(more->status())) {
      return more->status();
    } else {
      // The client has left, perhaps after a whole reply. As with HTTP/1.1, a read that finds so
      // cancels the handler, and its error is then no news for the log.
      Dismiss();
      return Ended();
    }
  }
  progress_.body_read += size;
  if (progress_.body_read > limits.max_body_size) Refuse(413, TooLarge(limits.max_body_size));
  if (message.refusal) return Error(message.refusal->status, message.refusal->reason);
  return size;
}

void Http2Exchange::InviteBody() {
  if (std::exchange(progress_.owes_continue, false)) server_->SendInterim(*this, 100, {});
}

void Http2Exchange::Refuse(int status, std::string reason) {
  if (!message.refusal) message.refusal = {status, std::move(reason)};
  Discard();
}

absl::Status Http2Exchange::WriteInterim(int status, const Headers& headers) {
  if (aborted) return Ended();
  WEFT_RETURN_IF_ERROR(CheckHeadSize(headers));
  server_->SendInterim(*this, status, headers);
  return server_->Flush();
}

void Http2Exchange::WriteHead(int status, const Headers& headers, std::optional<uint64_t> length,
                              bool close) {
  if (const absl::Status fits = CheckHeadSize(headers); !fits.ok()) {
    net::ReportError(fits);
    Reset(Http2Error::kInternal);
    return;
  }
  const bool is_head = message.method == "HEAD";
  if (!HasBody(status)) length.reset();
  progress_.owes_continue = false;
  progress_.sends_body = HasBody(status) && !is_head;
  progress_.has_length = length.has_value();
  const Decimal code(status);
  const Decimal size(length.value_or(0));
  const Header first[] = {{":status", code.text()},
                          {length ? "content-length" : "", size.text()},
                          headers.Get("Date") ? Header() : Header{"date", server_->Date()}};
  server_->SendReply(*this, first, headers, !progress_.sends_body || length == 0U);
  if (is_head && is_streamed) timer_.Start(CurrentLoop(), kPrompt, [this] { Dismiss(); });
  if (close) server_->Drain();
}

absl::Status Http2Exchange::CheckRoom(size_t size) {
  absl::Status status = server_->holdings_.CheckRoomForLoan(size);
  if (!status.ok()) progress_.lacked_room = true;
  return status;
}

absl::Status Http2Exchange::Write(std::string_view bytes, bool last) {
  if (!progress_.sends_body) {
    if (progress_.dropped.Add(std::exchange(bytes, {}).size())) Dismiss();
    if (last) timer_.Stop();
  }
  if (aborted || dismissed) return Ended();
  if (absl::Status late = BeginWait(); !late.ok()) {
    if (!last && !progress_.late_writes.Allow(late, backlog())) {
      if (!finishing()) Abort();
      return late;
    }
    Queue(bytes);
  } else if (!bytes.empty()) {
    progress_.late_writes.Reset();
    if (backlog() + bytes.size() > kMaxQueued) server_->WatchMemory();
    if (absl::Status status = Send(bytes, limits.write_timeout, output_is_claimed); !status.ok()) {
      if (aborted) return Ended();
      Abort();
      return status;
    }
  }
  if (server_->holdings_.output_is_charged()) server_->WatchMemory();
  if (last && progress_.has_length) Finish({});
  return absl::OkStatus();
}

absl::Status Http2Exchange::End(const Headers& trailers) {
  if (aborted) return Ended();
  WEFT_RETURN_IF_ERROR(CheckHeadSize(trailers));
  timer_.Stop();
  Finish(trailers);
  return absl::OkStatus();
}

bool Http2Exchange::AwaitSent() {
  if (finishing() && AwaitFinished(limits.write_timeout).ok()) return server_->Flush().ok();
  ResetUnfinished();
  return false;
}

absl::StatusOr<Stream*> Http2Exchange::TakeOver() { return Error(400, "HTTP/2 has no upgrades"); }

void Http2Exchange::ResetUnfinished() {
  Reset(progress_.lacked_room ? Http2Error::kCalm : Http2Error::kInternal);
}

void Http2Exchange::Dismiss() {
  dismissed = true;
  if (scope_ != nullptr) scope_->Cancel();
}

}  // namespace weft::http::internal
