// The half of Http1Server that writes a reply.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "weft/coro/fiber.h"
#include "weft/coro/status.h"
#include "weft/coro/stream.h"
#include "weft/net/http/headers.h"
#include "weft/net/http/internal/server/http1_server.h"
#include "weft/net/http/text.h"
#include "weft/net/serve.h"

namespace weft::http::internal {
namespace {

// Replies to pipelined requests gather until there are this many bytes.
constexpr size_t kMaxGathered = size_t{32} << 10;

}  // namespace

absl::Status Http1Server::WriteInterim(int status, const Headers& headers) {
  if (aborted) return Ended();
  if (request_.minor_version == 0) return absl::OkStatus();
  absl::StrAppend(&wire_.output(), "HTTP/1.1 ", status, " ", ReasonPhrase(status), "\r\n",
                  headers.text(), "\r\n");
  absl::Status flushed = wire_.Flush();
  if (!wire_.write_error().ok()) Abort();
  return flushed;
}

void Http1Server::WriteHead(int status, const Headers& headers, std::optional<uint64_t> length,
                            bool close) {
  const bool http11 = request_.minor_version == 1;
  const bool is_head = request_.method == "HEAD";
  state_.upgraded = status == 101;
  state_.sends_body = HasBody(status) && !is_head;
  state_.whole = !state_.upgraded && !state_.sends_body;
  state_.chunked = HasBody(status) && !length && http11;
  // To HTTP/1.0, the end of the connection is what ends a body of unknown length.
  state_.keep_alive = request_.keep_alive && !close && !state_.upgraded && CanSkipBody() &&
                      !net::Draining() && (http11 || length || !state_.sends_body);
  state_.owes_continue = false;
  if (is_head && is_streamed) timer_.Start(loop_, kPrompt, [this] { Dismiss(); });

  std::string& out = wire_.output();
  if (status == 200) {
    Append(out, "HTTP/1.1 200 OK\r\n", headers.text());
  } else {
    absl::StrAppend(&out, "HTTP/1.1 ", status, " ", ReasonPhrase(status),
                    state_.upgraded ? "\r\nConnection: Upgrade\r\n" : "\r\n", headers.text());
  }
  if (!state_.upgraded && !headers.Get("Date")) Append(out, "Date: ", CurrentDate(), "\r\n");
  // Unlike after the other statuses that have no body, a client would wait for one after 205.
  if (!HasBody(status)) length = status == 205 ? std::optional<uint64_t>(0) : std::nullopt;
  http_.AppendFraming(length, state_.chunked);
  if (!state_.keep_alive && !state_.upgraded) out += "Connection: close\r\n";
  if (state_.keep_alive && !http11) out += "Connection: keep-alive\r\n";
  out += "\r\n";
}

absl::Status Http1Server::Write(std::string_view bytes, bool last) {
  WEFT_RETURN_IF_ERROR(WriteOrQueue(bytes, last));
  if (last && !state_.chunked) state_.whole = true;
  return absl::OkStatus();
}

absl::Status Http1Server::WriteOrQueue(std::string_view bytes, bool last) {
  if (!state_.sends_body) {
    if (state_.dropped.Add(std::exchange(bytes, {}).size())) Dismiss();
    if (last && state_.whole) timer_.Stop();
  }
  if (aborted || dismissed) return Ended();

  // With another request already here, a finished reply can leave along with the next.
  if (last && request_.done && !wire_.input().empty() && bytes.size() <= Http1::kMaxCopied &&
      wire_.backlog() < kMaxGathered) {
    http_.AppendBody(bytes);
    FlushIfHandlerWaits();
    return absl::OkStatus();
  }
  if (std::exchange(flush_deferred_, false)) loop_.Withdraw(flush_task_);
  if (absl::Status status = BeginWait(); !status.ok())
    return WriteLate(bytes, last, std::move(status));
  absl::Status status = http_.WriteBody(bytes);
  if (status.ok()) {
    state_.late_writes.Reset();
    return status;
  }
  // Cancelled with the rest in the backlog, so the reply can still arrive whole. But a timeout
  // around one piece of a stream is there to drop a slow client.
  if ((last || !state_.sends_body || absl::IsCancelled(status)) && wire_.write_error().ok())
    return WriteLate({}, last, std::move(status));
  wire_.Fail(status).IgnoreError();
  Abort();
  return status;
}

absl::Status Http1Server::WriteLate(std::string_view bytes, bool last, absl::Status cancelled) {
  if (aborted || dismissed) return Ended();
  if (!last && !state_.late_writes.Allow(cancelled, wire_.backlog())) {
    if (!state_.whole) Abort();
    return cancelled;
  }
  http_.AppendBody(bytes);
  wire_.FlushSoon(*scope_);
  return absl::OkStatus();
}

absl::Status Http1Server::Splice(FileRange& range) {
  if (aborted || state_.chunked) return absl::OkStatus();
  absl::Status status = wire_.Splice(range);
  if (!status.ok()) Abort();
  return status;
}

absl::Status Http1Server::End(const Headers& trailers) {
  if (aborted) return Ended();
  if (state_.sends_body) http_.AppendEnd(trailers);
  state_.whole = true;
  StopWatching();
  FlushIfHandlerWaits();
  return absl::OkStatus();
}

absl::StatusOr<Stream*> Http1Server::TakeOver() {
  if (aborted) return Ended();
  StopWatching();
  return http_.TakeOver();
}

bool Http1Server::AwaitSent() { return !aborted && state_.whole && wire_.Flush().ok(); }

// A deferred task runs only if the loop gets a turn, so a handler that does not wait pays little.
void Http1Server::FlushIfHandlerWaits() {
  if (wire_.backlog() == 0 || std::exchange(flush_deferred_, true)) return;
  loop_.Defer(flush_task_, [this] {
    flush_deferred_ = false;
    wire_.FlushSoon(*scope_);
  });
}

void Http1Server::Dismiss() {
  dismissed = true;
  scope_->Cancel();
}

}  // namespace weft::http::internal
