// How an HTTP server behaves.
//
// Threads: a plain value. Its hooks are called concurrently, on several threads.

#ifndef WEFT_NET_HTTP_SERVER_OPTIONS_H_
#define WEFT_NET_HTTP_SERVER_OPTIONS_H_

#include <functional>

#include "weft/net/http/limits.h"
#include "weft/net/http/request.h"
#include "weft/net/http/response.h"
#include "weft/net/serve.h"

namespace weft::http {

struct ServerOptions {
  Limits limits;
  net::ServeOptions serve;
  // Is told of each response once it has ended, for logs and counters; Response::whole says whether
  // it was cut short. Requests that were too malformed to have a method are left out. It must not
  // wait or throw. With it, replies to pipelined requests are sent one by one.
  std::function<void(const Request&, const Response&)> on_response;
  // Sends the reply for an error that a handler returned, a request that was refused, or SendError
  // with 400 or more. The status is set already. If it sends nothing, the reply is plain text.
  ErrorRenderer render_error;
  // Keeps weft_http_requests_total and weft_http_request_duration_seconds, by method and by the
  // Router's pattern. SendMetrics, in "weft/net/http/metrics.h", shows them.
  bool record_metrics = true;
  // False leaves only HTTP/1.1.
  bool http2 = true;
};

}  // namespace weft::http

#endif  // WEFT_NET_HTTP_SERVER_OPTIONS_H_
