// What Weft's in-process benchmarks share.

#ifndef WEFT_TOOLS_BENCH_MICRO_WEFT_TIMING_H_
#define WEFT_TOOLS_BENCH_MICRO_WEFT_TIMING_H_

#include <algorithm>
#include <atomic>
#include <cstddef>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "weft/coro/event.h"
#include "weft/coro/fiber.h"
#include "weft/coro/runtime.h"
#include "weft/coro/scope.h"
#include "weft/coro/status.h"
#include "weft/tools/bench/micro/timing.h"

namespace weft::bench {

inline void InRuntime(benchmark::State& state, absl::FunctionRef<absl::Status()> body,
                      size_t loops = 1) {
  const absl::Status status = Runtime::Run({.loops = loops}, body);
  if (!status.ok()) state.SkipWithError(status.ToString());
}

// Times `work(index, count)` in each of `fibers`, which share the iterations. They start untimed.
// The runtime has `all_loops`, if that is more than they run on.
template <typename Work>
void TimeFibers(benchmark::State& state, int64_t fibers, size_t loops, Work work,
                size_t all_loops = 0) {
  auto main = [&] {
    Event go;
    Event done;
    std::atomic<int64_t> running = 0;
    return WithScope([&](Scope& scope) {
      for (int64_t i = 0; i < fibers; ++i) {
        WEFT_RETURN_IF_ERROR(scope.Spawn({.loop = i % loops}, [&, i] {
          ++running;
          WEFT_RETURN_IF_ERROR(go.Wait());
          WEFT_RETURN_IF_ERROR(work(i, (state.max_iterations + i) / fibers));
          if (--running == 0) done.Set();
          return absl::OkStatus();
        }));
      }
      while (running < fibers) Yield();
      absl::Status status;
      TimeAll(state, [&](int64_t) {
        go.Set();
        status = done.Wait();
      });
      return status;
    });
  };
  InRuntime(state, main, std::max(loops, all_loops));
}

}  // namespace weft::bench

#endif  // WEFT_TOOLS_BENCH_MICRO_WEFT_TIMING_H_
