// What the in-process benchmarks share. Each is named for its side and its work, as "Weft/yield",
// and one iteration is one unit of that work.

#ifndef WEFT_TOOLS_BENCH_MICRO_TIMING_H_
#define WEFT_TOOLS_BENCH_MICRO_TIMING_H_

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "benchmark/benchmark.h"

// Times the wall clock, and the CPU of every thread.
#define WEFT_BENCHMARK(name, function) \
  BENCHMARK(function)->Name(name)->UseRealTime()->MeasureProcessCPUTime()

namespace weft::bench {

inline constexpr size_t kReadSize = 4096;
// How far a poster may run ahead of its loop.
inline constexpr int64_t kPostWindow = 1024;

// The file that "file_read" reads. It is set before that runs.
inline std::string file_to_read;

// The same arbitrary timers and delays for every side.
struct Rearm {
  static constexpr size_t kCount = size_t{1} << 20;

  static std::vector<Rearm> Plan(uint32_t timers) {
    std::minstd_rand random(1);
    auto below = [&](uint32_t limit) -> uint32_t { return random() % limit; };
    std::vector<Rearm> plan(kCount);
    for (Rearm& step : plan) step = {below(timers), 1000 + below(60000)};
    return plan;
  }

  uint32_t timer;
  uint32_t milliseconds;
};

// For a poster that is a window ahead: waits until half of it has run, and returns how much has.
inline int64_t WaitForProgress(const std::atomic<int64_t>& ran, int64_t posted) {
  while (posted - ran.load(std::memory_order_acquire) > kPostWindow / 2) std::this_thread::yield();
  return ran.load(std::memory_order_acquire);
}

// What a pool job does.
enum class Job : uint8_t { kNothing, kCompute, kBlock };

inline void DoJob(Job job) {
  if (job == Job::kBlock) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  // A fixed amount of work, of about 50 µs. Watching the clock would count time spent preempted.
  for (uint64_t step = 0, bits = 1; job == Job::kCompute && step < 40'000; ++step) {
    bits = bits * 6364136223846793005 + 1;
    benchmark::DoNotOptimize(bits);
  }
}

// Times `work(count)`, for work that is driven by callbacks or several fibers.
template <typename Work>
void TimeAll(benchmark::State& state, Work work) {
  while (state.KeepRunningBatch(state.max_iterations)) work(state.max_iterations);
}

template <typename Yield>
[[gnu::noinline]] void YieldOften(int64_t count) {
  while (count-- > 0) Yield()();
}

// The caller is one of the fibers, so starting and ending the others is not timed.
template <typename Yield, typename Spawn>
void TimeYields(benchmark::State& state, Yield yield, Spawn spawn) {
  const int64_t each = state.max_iterations / state.range() + 1;
  for (int64_t i = 1; i < state.range(); ++i) spawn([each] { YieldOften<Yield>(each + 1); });
  yield();
  while (state.KeepRunningBatch(each * state.range())) YieldOften<Yield>(each);
}

}  // namespace weft::bench

#endif  // WEFT_TOOLS_BENCH_MICRO_TIMING_H_
