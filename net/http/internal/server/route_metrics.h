// Counts and times one connection's requests. It remembers the last one's series, which the next is
// likely to share.

#ifndef WEFT_NET_HTTP_INTERNAL_SERVER_ROUTE_METRICS_H_
#define WEFT_NET_HTTP_INTERNAL_SERVER_ROUTE_METRICS_H_

#include <optional>
#include <string>
#include <string_view>

#include "weft/coro/metrics.h"
#include "weft/loop/instant.h"

namespace weft::http::internal {

// "other" for an unusual one, so that a client cannot make up labels.
std::string_view KnownMethod(std::string_view method);

class RouteMetrics {
 public:
  void Record(std::string_view method, std::string_view route, int status, Instant arrival);

 private:
  struct Series {
    std::string_view method;
    std::string route;
    int status;
    metrics::Counter requests;
    metrics::Histogram duration;
  };

  std::optional<Series> last_;
};

}  // namespace weft::http::internal

#endif  // WEFT_NET_HTTP_INTERNAL_SERVER_ROUTE_METRICS_H_
