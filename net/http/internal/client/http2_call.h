// Sends a Client's call as a stream of an HTTP/2 connection.
//
// Threads: the connection's loop.

#ifndef WEFT_NET_HTTP_INTERNAL_CLIENT_HTTP2_CALL_H_
#define WEFT_NET_HTTP_INTERNAL_CLIENT_HTTP2_CALL_H_

#include <cstddef>
#include <optional>
#include <span>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "weft/coro/cancel.h"
#include "weft/coro/event.h"
#include "weft/coro/status.h"
#include "weft/coro/stream.h"
#include "weft/loop/instant.h"
#include "weft/net/http/call.h"
#include "weft/net/http/internal/exchange/exchange.h"
#include "weft/net/http/internal/http2/client.h"
#include "weft/net/http/url.h"

namespace weft::http::internal {

class Http2Call final : private Exchange, private Http2Request {
 public:
  Http2Call(const Call& call, absl::Duration io_timeout);
  ~Http2Call() override { Reset(Http2Error::kCancel); }

  // Once. It calls `receive` when the head of the final reply is here.
  absl::Status Run(net::pool::Lease lease, const Url& url,
                   absl::FunctionRef<absl::Status(Exchange&)> receive);

  // These tell, after a failure, whether the call can be sent again.
  using Http2Request::connection_stayed_open;
  using Http2Request::connection_was_stale;
  using Http2Request::unprocessed;
  bool repeatable() const { return !source_used_; }

 private:
  absl::StatusOr<size_t> Read(std::span<char> buffer) override;
  absl::Status Write(std::string_view bytes, bool) override {
    return Send(bytes, limits.write_timeout);
  }
  absl::Status End(const Headers& trailers) override;
  absl::StatusOr<Stream*> TakeOver() override {
    return FromDependency(absl::UnimplementedError("HTTP/2 has no upgrades"));
  }
  void Abort() override { Reset(Http2Error::kCancel); }
  void OnClose() override;

  absl::Status Upload();
  absl::Status ReadHead();
  template <typename Wait>
  auto Patiently(Wait wait);
  absl::Status Malformed() const;

  const Call& call_;
  std::optional<CancelHandle> upload_;  // Set while one runs.
  Event decided_;                       // "100 Continue" has come, or the reply.
  Event uploaded_;
  Instant sent_at_;
  bool source_used_ = false;
};

}  // namespace weft::http::internal

#endif  // WEFT_NET_HTTP_INTERNAL_CLIENT_HTTP2_CALL_H_
