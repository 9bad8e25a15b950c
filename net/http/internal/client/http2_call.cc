#include "weft/net/http/internal/client/http2_call.h"

#include <cerrno>
#include <cstdint>
#include <string>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "weft/coro/fiber.h"
#include "weft/coro/scope.h"
#include "weft/coro/status.h"
#include "weft/net/http/internal/client/request_body.h"

namespace weft::http::internal {

Http2Call::Http2Call(const Call& call, absl::Duration io_timeout) : call_(call) {
  incoming_ = &message;
  limits.body_timeout = limits.write_timeout = io_timeout;
}

// The server's time runs from when it has the whole request.
template <typename Wait>
auto Http2Call::Patiently(Wait wait) {
  for (Instant since = Now();; since = upload_ ? Now() : sent_at_) {
    const Timeout timeout(since + limits.body_timeout);
    auto result = wait();
    if (result.ok() || !timeout.expired() || (!upload_ && sent_at_ <= since)) return result;
  }
}

absl::Status Http2Call::Run(net::pool::Lease lease, const Url& url,
                            absl::FunctionRef<absl::Status(Exchange&)> receive) {
  WEFT_RETURN_IF_ERROR(CheckHeadSize(call_.headers, url.target.size()));
  const std::optional<uint64_t> length = DeclaredLength(call_);
  const absl::AlphaNum size(length.value_or(0));
  const std::string authority = url.Authority();
  const Header first[] = {{":method", call_.method},
                          {":scheme", url.secure ? "https" : "http"},
                          {":authority", call_.headers.Get("Host").value_or(authority)},
                          {":path", url.target},
                          {length ? "content-length" : "", size.Piece()}};
  Open(std::move(lease), first, call_.headers, !HasRequestBody(call_));
  if (!open()) return AwaitInput();

  absl::Status received;
  WEFT_RETURN_IF_ERROR(WithScope([&](Scope& scope) {
    home.Enter(scope);
    if (call_.body_source || call_.body.size() > kSmallBody || AwaitsContinue(call_)) {
      WEFT_RETURN_IF_ERROR(scope.Spawn({.name = "upload"}, [this, stop = upload_.emplace()] {
        const absl::Cleanup end = [this] {
          upload_.reset();
          sent_at_ = Now();
          uploaded_.Set();
        };
        const CancelOn block(stop);
        const absl::Status status = Upload();
        // If the server stops taking the request, its reply says more than the failed write does.
        return !open() && (IsCancellation(status) || ErrnoOf(status) != 0) ? absl::OkStatus()
                                                                           : status;
      }));
    } else if (HasRequestBody(call_)) {
      bool in_source = false;
      WEFT_RETURN_IF_ERROR(SendRequestBody(call_, *this, in_source));
    }
    received = ReadHead();
    if (received.ok()) received = receive(*this);
    // A server may accept a request before it has all of the body.
    if (received.ok() && message.done && message.status < 300) {
      if (upload_) received = uploaded_.Wait();
      if (received.ok() && finishing()) {
        if (const absl::Status sent = AwaitFinished(limits.write_timeout); open()) received = sent;
      }
    }
    Reset(Http2Error::kCancel);
    return absl::OkStatus();
  }));
  return received;
}

void Http2Call::OnClose() {
  Http2Request::OnClose();
  if (upload_) upload_->Cancel();
}

absl::Status Http2Call::End(const Headers& trailers) {
  WEFT_RETURN_IF_ERROR(CheckHeadSize(trailers));
  Finish(trailers);
  return absl::OkStatus();
}

absl::Status Http2Call::Upload() {
  if (AwaitsContinue(call_)) {
    const Timeout timeout(kContinueTimeout);
    decided_.Wait().IgnoreError();
    if (message.head_done && (message.status >= 300 || ended_by_peer())) return absl::OkStatus();
  }
  // Until then the call can still go to another connection.
  WEFT_RETURN_IF_ERROR(AwaitHeadSent());
  source_used_ = static_cast<bool>(call_.body_source);
  bool in_source = false;
  WEFT_RETURN_IF_ERROR(SendRequestBody(call_, *this, in_source));
  return AwaitFinished(limits.write_timeout);
}

absl::Status Http2Call::ReadHead() {
  while (!message.head_done || !interim.empty()) {
    if (interim.empty()) WEFT_RETURN_IF_ERROR(Patiently([this] { return AwaitInput(); }));
    for (const auto& [status, headers] : std::exchange(interim, {})) {
      if (status == 100) decided_.Set();
      if (status != 100 && call_.on_interim) call_.on_interim(status, headers);
    }
  }
  decided_.Set();
  if (message.refusal) return Malformed();
  const bool bodiless = call_.method == "HEAD" || message.status == 304;
  if (message.done || bodiless) message.content_length = 0;
  if (message.done && !bodiless) message.declared_length = 0;
  return absl::OkStatus();
}

absl::StatusOr<size_t> Http2Call::Read(std::span<char> buffer) {
  if (buffer.empty()) return InvalidInput("read: the buffer is empty");
  WEFT_RETURN_IF_ERROR(BeginWait());
  absl::StatusOr<size_t> size = Take(buffer);
  if (*size == 0 && !message.done && !message.refusal)
    size = Patiently(
        [&] { return Await(buffer, message.content_length.value_or(received()) - received()); });
  if (message.refusal) return Malformed();
  return size;
}

absl::Status Http2Call::Malformed() const {
  return FromDependency(absl::DataLossError(
      absl::StrCat("malformed reply: ", message.refusal.value_or(Refusal{}).reason)));
}

}  // namespace weft::http::internal
