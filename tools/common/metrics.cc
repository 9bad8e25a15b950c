#include "weft/tools/common/metrics.h"

#include <optional>

#include "absl/flags/flag.h"
#include "absl/strings/str_cat.h"
#include "weft/coro/patterns.h"
#include "weft/coro/status.h"
#include "weft/net/http/metrics.h"
#include "weft/net/http/router.h"
#include "weft/net/http/server.h"
#include "weft/tools/common/server_main.h"

ABSL_FLAG(std::optional<int>, metrics_port, std::nullopt,
          "Serves Prometheus counters at /metrics on this port of --host. 0 picks a free one.");

namespace weft::tools {

absl::Status ServeWithMetrics(std::string_view url_scheme,
                              absl::FunctionRef<absl::Status(net::TcpListener&)> serve) {
  std::optional<net::TcpListener> metrics;
  if (const std::optional<int> port = absl::GetFlag(FLAGS_metrics_port)) {
    WEFT_ASSIGN_OR_RETURN(metrics, ListenOn("metrics_port", *port));
  }
  WEFT_ASSIGN_OR_RETURN(
      net::TcpListener listener,
      ListenAndAnnounce(
          url_scheme,
          metrics ? absl::StrCat(", metrics at http://", metrics->address(), "/metrics") : ""));
  if (!metrics) return serve(listener);

  http::Router router;
  router.Add("GET", "/metrics", http::SendMetrics);
  const http::ServerOptions options{
      .serve = {.grace_period = absl::Seconds(1), .max_connections = 64}, .record_metrics = false};
  return WithService([&] { return http::Serve(*metrics, router, options); },
                     [&] { return serve(listener); });
}

}  // namespace weft::tools
