// What a server does around a handler, in any version of HTTP: the trace, the limits, shedding, the
// error's reply, the log, the metrics and the hooks.

#ifndef WEFT_NET_HTTP_INTERNAL_SERVER_PIPELINE_H_
#define WEFT_NET_HTTP_INTERNAL_SERVER_PIPELINE_H_

#include <cstddef>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "weft/net/http/handler.h"
#include "weft/net/http/internal/exchange/exchange.h"
#include "weft/net/http/server_options.h"

namespace weft::http::internal {

class Pipeline {
 public:
  // Answers the exchange's request, and tells the hooks.
  static void Answer(ServerExchange& exchange, Handler handler, const ServerOptions& options);

  // The steps that depend on the route's limits, which a Router therefore takes itself.
  // Refuses a request whose declared length is over the limit.
  static absl::Status CheckLength(const Request& request);
  // Calls `function`, unless an overload makes the answer 503.
  static absl::Status RunOrShed(std::string_view route, const Request& request, Response& response,
                                absl::FunctionRef<absl::Status()> function);
  // Unlike Request::trailers, this may be asked before the body has been read.
  static absl::StatusOr<bool> HasTrailersYet(const Request& request);
  // The kind of work that a path stands for, where no route says more.
  static size_t KindOf(std::string_view path);
  // As InTime, for the whole of a request's middleware and handler. If work of that `kind` is
  // costly, `function` may run on another loop.
  static absl::Status RunHandler(const Request& request, size_t kind,
                                 absl::FunctionRef<absl::Status()> function);
  // Calls `function` under the handler's timeout.
  static absl::Status InTime(const Request& request, absl::FunctionRef<absl::Status()> function);

 private:
  static void AnswerInTrace(ServerExchange& exchange, Handler handler,
                            const ServerOptions& options);
};

}  // namespace weft::http::internal

#endif  // WEFT_NET_HTTP_INTERNAL_SERVER_PIPELINE_H_
