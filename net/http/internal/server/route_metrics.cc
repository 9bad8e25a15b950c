#include "weft/net/http/internal/server/route_metrics.h"

#include "absl/strings/str_cat.h"
#include "weft/coro/fiber.h"

namespace weft::http::internal {

std::string_view KnownMethod(std::string_view method) {
  for (const std::string_view known :
       {"GET", "POST", "PUT", "DELETE", "HEAD", "PATCH", "OPTIONS"}) {
    if (method == known) return known;
  }
  return "other";
}

void RouteMetrics::Record(std::string_view method, std::string_view route, int status,
                          Instant arrival) {
  if (!last_ || last_->status != status || last_->method != method || last_->route != route) {
    static const metrics::Family<metrics::Counter> requests("weft_http_requests_total",
                                                            "HTTP requests that have ended.",
                                                            {"method", "route", "status"});
    static const metrics::Family<metrics::Histogram> durations(
        "weft_http_request_duration_seconds",
        "From the end of a request's header until its handler returned.", {"method", "route"});
    method = KnownMethod(method);
    last_ = {method, std::string(route), status,
             requests.With({method, route, absl::StrCat(status)}), durations.With({method, route})};
  }
  last_->requests.Add();
  last_->duration.Observe(1e-9 * static_cast<double>(Now().nanos() - arrival.nanos()));
}

}  // namespace weft::http::internal
