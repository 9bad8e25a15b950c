// What a server does around a handler, in any version of HTTP: the trace, the limits, shedding, the
// error's reply, the log, the metrics and the hooks.

#ifndef WEFT_NET_HTTP_INTERNAL_SERVER_PIPELINE_H_
#define WEFT_NET_HTTP_INTERNAL_SERVER_PIPELINE_H_

#include <cstddef>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "weft/coro/spreader.h"
#include "weft/net/http/handler.h"
#include "weft/net/http/internal/exchange/exchange.h"
#include "weft/net/http/request.h"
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
  // The kind of work that a request's path stands for, where no route says more.
  static size_t KindOf(const Request& request);
  // As InTime, for the whole of a request's middleware and handler. If work of that `kind` is
  // costly, `function` may run on another loop.
  template <typename F>
  static absl::Status RunHandler(const Request& request, size_t kind, const F& function) {
    // The handler's time begins when it does, as with one loop, and not while it waits for a loop.
    auto in_time = [&] { return InTime(request, function); };
    Spreader* const spreader = request.exchange_.spreader;
    return spreader != nullptr ? spreader->Run(kind, in_time, request.target()) : in_time();
  }
  // Calls `function` under the handler's timeout.
  template <typename F>
  static absl::Status InTime(const Request& request, const F& function) {
    const absl::Duration limit = request.exchange_.limits.handler_timeout;
    return limit == absl::InfiniteDuration() ? function() : Within(limit, function);
  }

 private:
  static absl::Status Within(absl::Duration limit, absl::FunctionRef<absl::Status()> function);
  static void AnswerInTrace(ServerExchange& exchange, Handler handler,
                            const ServerOptions& options);
};

}  // namespace weft::http::internal

#endif  // WEFT_NET_HTTP_INTERNAL_SERVER_PIPELINE_H_
