// The --metrics_port flag: Prometheus counters at /metrics.

#ifndef WEFT_TOOLS_COMMON_METRICS_H_
#define WEFT_TOOLS_COMMON_METRICS_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "weft/net/tcp.h"

namespace weft::tools {

// Listens, prints the start-up line and calls `serve`. Until that has drained, the metrics port
// serves the runtime's counters and `own_metrics`, which may be called on any loop.
absl::Status ServeWithMetrics(std::string_view url_scheme,
                              absl::FunctionRef<std::string()> own_metrics,
                              absl::FunctionRef<absl::Status(net::TcpListener&)> serve);

// The lines that introduce a metric. It is a counter if its name ends with "_total".
std::string DeclareMetric(std::string_view name, std::string_view help);
// Those, and its one value.
std::string Metric(std::string_view name, std::string_view help, uint64_t value);

}  // namespace weft::tools

#endif  // WEFT_TOOLS_COMMON_METRICS_H_
