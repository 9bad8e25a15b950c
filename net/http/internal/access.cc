#include "weft/net/http/internal/access.h"

#include <cerrno>
#include <cstdint>
#include <tuple>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "weft/coro/cancel.h"
#include "weft/coro/fiber.h"
#include "weft/coro/status.h"
#include "weft/net/http/error.h"
#include "weft/net/serve.h"

namespace weft::http::internal {
namespace {

constexpr int kClientLeft = 499;  // As nginx logs it.

// Whether the error is what a cancellation or a lost connection gives.
bool EchoesTheEnd(const absl::Status& status) {
  const int error = ErrnoOf(status);
  return IsCancellation(status) || error == EPIPE || error == ECONNRESET || error == EPROTO;
}

}  // namespace

void Access::Answer(ServerExchange& exchange, Handler handler, const ServerOptions& options) {
  Request request(exchange);
  Response response(request, options.render_error);
  exchange.Run([&] {
    absl::Status status;
    if (!exchange.incoming().refusal) {
      status = CatchExceptions([&] {
        if (handler.is_router()) return handler(request, response);
        request.limits_applied_ = true;
        WEFT_RETURN_IF_ERROR(CheckLength(request));
        return InTime(request, [&] { return handler(request, response); });
      });
    }
    // The server is stopping, or the client has left.
    if (!status.ok() && !exchange.dismissed && !BeginWait().ok() && !response.ended_)
      exchange.Abort();
    status = response.Conclude(std::move(status));
    if (status.ok() || exchange.incoming().refusal) return;
    if (!BeginWait().ok() && EchoesTheEnd(status)) return;
    if (absl::IsCancelled(status) && net::Draining()) return;
    if ((response.answered_error_ || !response.head_sent_) && Failure::Of(status).status < 500)
      return;
    net::ReportError({status.code(),
                      absl::StrCat(request.method(), " ", request.path(), ": ", status.message())});
  });
  if (!options.on_response || request.method().empty()) return;
  response.whole_ = exchange.AwaitSent();
  if (!response.head_sent_) response.status_ = kClientLeft;
  options.on_response(request, response);
}

absl::Status Access::Filter(Request& request, Response& response, Handler next,
                            ResponseFilter& filter) {
  filter.response_ = &response;
  filter.outer_ = std::exchange(response.filter_, &filter);
  const absl::Cleanup remove = [&] { response.filter_ = filter.outer_; };
  return response.Conclude(CatchExceptions([&] { return next(request, response); }));
}

absl::Status Access::Decode(Request& request, Response& response, Handler next,
                            const Headers& headers, Stream& body) {
  const absl::Cleanup restore = [&request, before = std::pair(request.headers_, request.decoded_)] {
    std::tie(request.headers_, request.decoded_) = before;
  };
  request.headers_ = &headers;
  request.decoded_ = &body;
  return next(request, response);
}

absl::Status Access::CheckLength(const Request& request) {
  ServerExchange& exchange = request.exchange_;
  const uint64_t limit = exchange.limits.max_body_size;
  if (exchange.incoming().content_length.value_or(0) <= limit) return absl::OkStatus();
  return exchange.home.Run([&] {
    exchange.Refuse(413, TooLarge(limit));
    return Error(413, TooLarge(limit));
  });
}

absl::Status Access::InTime(const Request& request, absl::FunctionRef<absl::Status()> function) {
  const absl::Duration limit = request.exchange_.limits.handler_timeout;
  if (limit == absl::InfiniteDuration()) return function();
  const Timeout timeout(limit);
  return function();
}

}  // namespace weft::http::internal
