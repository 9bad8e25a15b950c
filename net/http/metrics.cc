#include "weft/net/http/metrics.h"

#include "weft/coro/runtime.h"
#include "weft/coro/stats.h"

namespace weft::http {

absl::Status SendMetrics(Request&, Response& response) {
  response.AddHeader("Content-Type", kPrometheusContentType);
  return response.Send(ToPrometheus(StatsOf(Runtime::Current())));
}

}  // namespace weft::http
