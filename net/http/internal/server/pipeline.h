// Runs a handler on an exchange, and lets the other parts of HTTP reach into a request.

#ifndef WEFT_NET_HTTP_INTERNAL_SERVER_PIPELINE_H_
#define WEFT_NET_HTTP_INTERNAL_SERVER_PIPELINE_H_

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "weft/coro/stream.h"
#include "weft/net/http/handler.h"
#include "weft/net/http/headers.h"
#include "weft/net/http/internal/exchange/exchange.h"
#include "weft/net/http/server_options.h"

namespace weft::http::internal {

struct Access {
  // Answers the exchange's request, and tells the hooks.
  static void Answer(ServerExchange& exchange, Handler handler, const ServerOptions& options);

  static void AnswerInTrace(ServerExchange& exchange, Handler handler,
                            const ServerOptions& options);

  static absl::Status Filter(Request& request, Response& response, Handler next,
                             ResponseFilter& filter);
  // Calls `next`, for which the request has these headers and this body.
  static absl::Status Decode(Request& request, Response& response, Handler next,
                             const Headers& headers, Stream& body);
  static ServerExchange& ExchangeOf(const Request& request) { return request.exchange_; }

  // Refuses a request whose declared length is over the limit.
  static absl::Status CheckLength(const Request& request);
  // Calls `function`, unless an overload makes the answer 503.
  static absl::Status RunOrShed(std::string_view route, const Request& request, Response& response,
                                absl::FunctionRef<absl::Status()> function);
  // Calls `function` under the handler's timeout.
  static absl::Status InTime(const Request& request, absl::FunctionRef<absl::Status()> function);
};

}  // namespace weft::http::internal

#endif  // WEFT_NET_HTTP_INTERNAL_SERVER_PIPELINE_H_
