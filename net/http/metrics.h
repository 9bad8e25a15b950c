// A handler for Prometheus: the runtime's counters, and every metric of "weft/coro/metrics.h".
//
//   router.Add("GET", "/metrics", weft::http::SendMetrics);
//
// Threads: fibers only.

#ifndef WEFT_NET_HTTP_METRICS_H_
#define WEFT_NET_HTTP_METRICS_H_

#include "absl/status/status.h"
#include "weft/net/http/request.h"
#include "weft/net/http/response.h"

namespace weft::http {

absl::Status SendMetrics(Request& request, Response& response);

}  // namespace weft::http

#endif  // WEFT_NET_HTTP_METRICS_H_
