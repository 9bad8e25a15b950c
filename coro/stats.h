// A runtime's counters. Reading them never waits for a loop, so it works while one is stuck.
//
//   response.AddHeader("Content-Type", weft::kPrometheusContentType);
//   return response.Send(weft::ToPrometheus(weft::StatsOf(weft::Runtime::Current())));
//
// Threads: any.

#ifndef WEFT_CORO_STATS_H_
#define WEFT_CORO_STATS_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "weft/coro/runtime.h"
#include "weft/loop/loop.h"
#include "weft/threadpool/executor.h"

namespace weft {

struct FiberStats {
  size_t alive = 0;
  // Since the runtime started.
  uint64_t started = 0;
  uint64_t switches = 0;
  uint64_t stalls = 0;
  absl::Duration run_time;  // How long fibers have had the loop's thread.
};

struct RuntimeStats {
  struct OfLoop {
    LoopStats loop;
    FiberStats fibers;
  };

  std::vector<OfLoop> loops;
  PoolStats pool;
};

RuntimeStats StatsOf(const Runtime& runtime);

// Prometheus's text format. It includes every metric of "weft/coro/metrics.h". The names of
// Weft's own start with "weft_".
std::string ToPrometheus(const RuntimeStats& stats);
inline constexpr std::string_view kPrometheusContentType =
    "text/plain; version=0.0.4; charset=utf-8";

}  // namespace weft

#endif  // WEFT_CORO_STATS_H_
