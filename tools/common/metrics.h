// The --metrics_port flag: Prometheus counters at /metrics.

#ifndef WEFT_TOOLS_COMMON_METRICS_H_
#define WEFT_TOOLS_COMMON_METRICS_H_

#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "weft/net/tcp.h"

namespace weft::tools {

// Listens, prints the start-up line and calls `serve`. Until that has drained, the metrics port
// serves the runtime's counters and the program's metrics.
absl::Status ServeWithMetrics(std::string_view url_scheme,
                              absl::FunctionRef<absl::Status(net::TcpListener&)> serve);

}  // namespace weft::tools

#endif  // WEFT_TOOLS_COMMON_METRICS_H_
