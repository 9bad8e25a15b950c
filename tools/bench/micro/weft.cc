// Weft's side of the in-process rows, through the public API and with default settings.

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <thread>
#include <vector>

#include "weft/coro/channel.h"
#include "weft/coro/fiber.h"
#include "weft/coro/file.h"
#include "weft/coro/offload.h"
#include "weft/coro/runtime.h"
#include "weft/coro/scope.h"
#include "weft/coro/status.h"
#include "weft/loop/loop.h"
#include "weft/loop/timer.h"
#include "weft/threadpool/thread_pool.h"
#include "weft/tools/bench/micro/weft_timing.h"

namespace weft::bench {
namespace {

void Yields(benchmark::State& state) {
  auto body = [&](Scope& scope) {
    absl::Status status;
    TimeYields(state, [] { Yield(); }, [&](auto run) { status.Update(scope.Spawn(run)); });
    return status;
  };
  InRuntime(state, [&] { return WithScope(body); });
}
WEFT_BENCHMARK("Weft/yield", Yields)->Arg(10)->Arg(100)->Arg(1000)->Arg(10'000);

void Spawns(benchmark::State& state) {
  TimeFibers(state, state.range(), state.range(), [](int64_t, int64_t count) {
    for (int64_t ran = 0; ran < count;) {
      WEFT_RETURN_IF_ERROR(WithScope([&](Scope& scope) { return scope.Spawn([&] { ++ran; }); }));
    }
    return absl::OkStatus();
  });
}
WEFT_BENCHMARK("Weft/spawn", Spawns)->Arg(1)->Arg(2);

void SpawnsAtOnce(benchmark::State& state) {
  auto burst = [&] {
    int64_t ran = 0;
    WEFT_RETURN_IF_ERROR(WithScope([&](Scope& scope) {
      for (int64_t i = 0; i < state.range(); ++i) WEFT_RETURN_IF_ERROR(scope.Spawn([&] { ++ran; }));
      return absl::OkStatus();
    }));
    return ran == state.range() ? absl::OkStatus() : absl::DataLossError("a fiber did not run");
  };
  InRuntime(state, [&] {
    // The first two map the stacks and touch them. The peer's warm-up is not timed either.
    WEFT_RETURN_IF_ERROR(burst());
    WEFT_RETURN_IF_ERROR(burst());
    while (state.KeepRunningBatch(state.range())) WEFT_RETURN_IF_ERROR(burst());
    return absl::OkStatus();
  });
}
WEFT_BENCHMARK("Weft/spawn_at_once", SpawnsAtOnce)->Arg(1000)->Arg(10'000)->Arg(100'000);

void PingPong(benchmark::State& state) {
  Channel<int64_t> ping;
  Channel<int64_t> pong;
  TimeFibers(state, 2, 1, [&](int64_t side, int64_t) {
    for (int64_t i = 0; i < state.max_iterations; ++i) {
      if (side == 0) WEFT_RETURN_IF_ERROR(ping.Send(i));
      WEFT_ASSIGN_OR_RETURN(const auto value, (side == 0 ? pong : ping).Receive());
      if (value != i) return absl::DataLossError("the wrong value");
      if (side == 1) WEFT_RETURN_IF_ERROR(pong.Send(i));
    }
    return absl::OkStatus();
  });
}
WEFT_BENCHMARK("Weft/channel", PingPong);

void Rearms(benchmark::State& state) {
  const std::unique_ptr<Loop> loop = *Loop::Create();
  const std::vector<Rearm> plan = Rearm::Plan(state.range());
  std::vector<Timer> timers(state.range());
  size_t step = 0;
  auto arm = [&](Timer& timer) {
    timer.Start(*loop, absl::Milliseconds(plan[step++ % Rearm::kCount].milliseconds), [] {});
  };
  for (Timer& timer : timers) arm(timer);
  while (state.KeepRunning()) arm(timers[plan[step % Rearm::kCount].timer]);
}
WEFT_BENCHMARK("Weft/timer", Rearms)->Arg(100'000)->Arg(1'000'000);

// With an argument of 0 the poster owns the tasks. With 1 the loop allocates them.
void Posts(benchmark::State& state) {
  const std::unique_ptr<Loop> loop = *Loop::Create();
  const Loop::Hold hold(*loop);
  std::vector<Task> tasks(kPostWindow);
  alignas(64) std::atomic<int64_t> ran = 0;
  TimeAll(state, [&](int64_t count) {
    auto run = [&loop = *loop, &ran, count] {
      ran.store(ran.load(std::memory_order_relaxed) + 1, std::memory_order_release);
      if (ran.load(std::memory_order_relaxed) == count) loop.Stop();
    };
    const std::jthread poster([&, &loop = *loop, allocates = state.range() == 1] {
      for (int64_t i = 0, seen = 0; i < count; ++i) {
        while (i - seen >= kPostWindow) seen = WaitForProgress(ran, i);
        allocates ? loop.Post(run) : loop.Post(tasks[i % kPostWindow], run);
      }
    });
    loop->Run();
  });
}
WEFT_BENCHMARK("Weft/post", Posts)->Arg(0)->Arg(1);

struct Jobs {
  void Submit(Work& work) {
    if (left-- <= 0) return;
    pool.Submit(
        *loop, work, Lane::kFast, [job = job](const std::stop_token&) { DoJob(job); },
        [this, &work](int error) {
          failed = failed || error != 0;
          Submit(work);
        });
  }

  const Job job;
  const std::unique_ptr<Loop> loop = *Loop::Create();
  ThreadPool pool{ThreadPoolOptions()};
  int64_t left = 0;
  bool failed = false;
};

template <Job kJob>
void PoolJobs(benchmark::State& state) {
  Jobs jobs{kJob};
  std::vector<Work> in_flight(state.range());
  TimeAll(state, [&](int64_t count) {
    jobs.left = count;
    for (Work& work : in_flight) jobs.Submit(work);
    jobs.loop->Run();
  });
  if (jobs.failed) state.SkipWithError("a job was refused");
}
WEFT_BENCHMARK("Weft/pool", PoolJobs<Job::kNothing>)->Arg(1)->Arg(64);
WEFT_BENCHMARK("Weft/pool_computing", PoolJobs<Job::kCompute>)->Arg(1)->Arg(64);
WEFT_BENCHMARK("Weft/pool_blocking", PoolJobs<Job::kBlock>)->Arg(1)->Arg(4);

void Offloads(benchmark::State& state) {
  TimeFibers(state, state.range(), 1, [](int64_t, int64_t count) {
    while (count-- > 0) WEFT_RETURN_IF_ERROR(Offload([] {}));
    return absl::OkStatus();
  });
}
WEFT_BENCHMARK("Weft/offload", Offloads)->Arg(1)->Arg(64);

void FileReads(benchmark::State& state) {
  InRuntime(state, [&]() -> absl::Status {
    WEFT_ASSIGN_OR_RETURN(const File file, File::Open(file_to_read));
    std::array<char, kReadSize> buffer;
    while (state.KeepRunning()) {
      WEFT_ASSIGN_OR_RETURN(const size_t size, file.Read(buffer, 0));
      if (size != kReadSize) return absl::DataLossError("a short read");
    }
    return absl::OkStatus();
  });
}
WEFT_BENCHMARK("Weft/file_read", FileReads);

}  // namespace
}  // namespace weft::bench
