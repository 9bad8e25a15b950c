#include "weft/coro/runtime.h"

#include <sys/syscall.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "absl/time/clock.h"
#include "gtest/gtest.h"
#include "weft/coro/background_runtime.h"
#include "weft/coro/cancel.h"
#include "weft/coro/combine.h"
#include "weft/coro/event.h"
#include "weft/coro/fiber_local.h"
#include "weft/coro/offload.h"
#include "weft/coro/per_loop.h"
#include "weft/coro/run_main.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/loop/testing/process_state.h"
#include "weft/threadpool/cores.h"

namespace weft {
namespace {

using ::testing::ExitedWithCode;

WEFT_FIBER_SUITE(RuntimeTest);

TEST_P(RuntimeTest, DaemonsOutliveTheirSpawnersAndEndAfterMain) {
  static constinit FiberLocal<int> local;
  std::atomic<bool> main_ended = false;
  std::atomic<int> ended = 0;
  auto daemon = [&] {
    EXPECT_EQ(local.Get(), nullptr);
    EXPECT_TRUE(absl::IsCancelled(testing::Forever()));
    EXPECT_TRUE(main_ended);
    const Shield shield;
    EXPECT_OK(Sleep(absl::Milliseconds(1)));
    ++ended;
  };
  auto spawn = [&] {
    const Timeout timeout(absl::ZeroDuration());
    const auto binding = local.Bind(1);
    EXPECT_OK(
        Runtime::Current().SpawnDaemon("thrower", [] { throw std::runtime_error("only logged"); }));
    EXPECT_OK(Runtime::Current().SpawnDaemon("waiter", daemon));
    EXPECT_EQ(*local.Get(), 1);
  };
  testing::RunInFiber(
      [&] {
        for (const size_t loop : {0, 1}) EXPECT_OK(CallOn(loop, spawn));
        EXPECT_OK(Sleep(absl::Milliseconds(5)));
        main_ended = true;
      },
      Options());
  EXPECT_EQ(ended, 2);
}

TEST_P(RuntimeTest, HasALoopForEachCoreAndLeavesNoDescriptors) {
  const size_t baseline = testing::OpenDescriptors();
  testing::RunInFiber(
      [] {
        EXPECT_EQ(Runtime::Current().loop_count(), AvailableCores());
        EXPECT_EQ(CurrentLoop().backend_name(), AbslUnparseFlag(GetParam()));
        return Offload([] {});
      },
      Options({}));
  EXPECT_EQ(testing::OpenDescriptors(), baseline);
}

TEST_P(RuntimeTest, PassesOnMainsErrorOrException) {
  EXPECT_EQ(Runtime::Run(Options(), [] { return absl::DataLossError("x"); }),
            absl::DataLossError("x"));
  auto throws = []() -> absl::Status { throw std::range_error("x"); };
  EXPECT_THROW(Runtime::Run(Options(), throws).IgnoreError(), std::range_error);
}

TEST_P(RuntimeTest, FailsToStartWithTheCause) {
  EXPECT_TRUE(absl::IsInvalidArgument(Runtime::Run({.loops = kMaxLoops + 1}, absl::OkStatus)));
  std::thread([] {
    testing::FailSystemCall(SYS_eventfd2, EMFILE);
    EXPECT_EQ(ErrnoOf(Runtime::Run(Options(), absl::OkStatus)), EMFILE);
  }).join();
}

TEST_P(RuntimeTest, TheOrderOfReadyFibersCanBeReplaced) {
  struct NewestFirst : ReadyOrder {
    size_t Pick(size_t ready) override { return ready - 1; }
  } newest_first;
  const std::unique_ptr<Loop> loop = NewLoop();
  ThreadPool pool;
  Runtime runtime({}, {loop.get()}, pool, &newest_first);
  std::string order;
  EXPECT_OK(runtime.RunOnFirstLoop(
      [&] { return All([&] { order += 'a'; }, [&] { order += 'b'; }, [&] { order += 'c'; }); }));
  EXPECT_EQ(order, "cba");
}

TEST_P(RuntimeTest, RunMainTurnsSignalsAndErrorsIntoExitCodes) {
  auto run = [](absl::FunctionRef<absl::Status()> main) { std::exit(RunMain(main, Options())); };
  auto interrupted = [](int signal) { return raise(signal), testing::Forever(); };
  EXPECT_EXIT(run([&] { return interrupted(SIGTERM).IgnoreError(), absl::OkStatus(); }),
              ExitedWithCode(0), "^$");
  for (const int signal : {SIGINT, SIGTERM}) {
    EXPECT_EXIT(run([&] { return interrupted(signal); }), ::testing::KilledBySignal(signal), "^$");
  }
  auto with_stdin_locked = [&] {  // As by an abandoned job that reads a line.
    std::thread([] { flockfile(stdin), raise(SIGTERM), pause(); }).detach();
    return testing::Forever();
  };
  EXPECT_EXIT(run(with_stdin_locked), ::testing::KilledBySignal(SIGTERM), "");
  auto fails_too = [&] {
    std::setvbuf(stderr, nullptr, _IOFBF, BUFSIZ);
    return interrupted(SIGTERM).IgnoreError(), absl::DataLossError("half done");
  };
  EXPECT_EXIT(run(fails_too), ::testing::KilledBySignal(SIGTERM), "^fiber_test: half done\n$");
  EXPECT_EXIT(run([] { return absl::NotFoundError("no such thing"); }), ExitedWithCode(1),
              "^fiber_test: no such thing\n$");
  EXPECT_EXIT(run([] { return raise(SIGINT), raise(SIGINT), testing::Forever(); }),
              ::testing::KilledBySignal(SIGINT), "");
}

WEFT_FIBER_TEST(RuntimeTest, SpawnsOnTheLeastLoadedLoop) {
  std::array<std::atomic<int>, 2> counts{};
  EXPECT_OK(WithScope([&](Scope& scope) {
    for (int i = 0; i < 9; ++i) {
      EXPECT_OK(scope.Spawn({.loop = kLeastLoadedLoop},
                            [&] { return ++counts[CurrentLoopIndex()], testing::Forever(); }));
    }
    scope.Cancel();
  }));
  EXPECT_EQ(counts[0], 4);  // And the main fiber.
  EXPECT_EQ(counts[1], 5);
}

WEFT_FIBER_TEST(RuntimeTest, PerLoopValuesAreReachedThroughTheirLoops) {
  PerLoop<std::vector<size_t>> shards([](size_t loop) { return std::vector{loop}; });
  EXPECT_EQ(*CallOn(1, [&] { return shards.local().push_back(7), shards.local().front(); }), 1U);
  std::vector<size_t> all;
  EXPECT_OK(shards.Visit([&](auto& shard) { all.insert(all.end(), shard.begin(), shard.end()); }));
  EXPECT_EQ(all, (std::vector<size_t>{0, 1, 7}));
  EXPECT_TRUE(absl::IsInvalidArgument(CallOn(2, [] {})));
  EXPECT_THROW(CallOn(1, [] { throw std::range_error(""); }).IgnoreError(), std::range_error);
}

WEFT_FIBER_TEST(RuntimeTest, QuickCallOnNeedsNoFiberAndCallOnAllRunsEverywhereAtOnce) {
  PerLoop<size_t> shards([](size_t loop) { return 10 + loop; });
  for (const size_t loop : {0, 1})
    EXPECT_EQ(QuickCallOn(loop, [&] { return InFiber() ? 0 : shards.local(); }).value(), 10 + loop);
  EXPECT_TRUE(absl::IsInvalidArgument(QuickCallOn(2, [] {})));
  EXPECT_THROW(QuickCallOn(1, [] { throw std::range_error(""); }).IgnoreError(), std::range_error);

  std::atomic<int> arrived = 0;
  auto meet = [&] {
    ++arrived;
    testing::WaitUntil([&] { return arrived == 2; });
    return shards.local();
  };
  EXPECT_EQ(CallOnAll(meet).value(), (std::vector<size_t>{10, 11}));
  EXPECT_TRUE(absl::IsAborted(CallOnAll(
      [] { return CurrentLoopIndex() == 1 ? absl::AbortedError("") : testing::Forever(); })));
}

WEFT_FIBER_TEST(RuntimeTest, CallOnReportsWhatHappenedHoweverItRacesWithATimeout) {
  for (int i = 0; i < 2000; ++i) {
    bool finished = false;
    const Timeout timeout(absl::Microseconds(i % 40));
    const absl::Status status = CallOn(1, [&] {
      WEFT_RETURN_IF_ERROR(Sleep(absl::Microseconds(i % 7)));
      finished = true;
      return absl::OkStatus();
    });
    ASSERT_TRUE(finished ? status.ok() : absl::IsDeadlineExceeded(status)) << status;
  }
}

WEFT_FIBER_TEST(RuntimeTest, CallOnIsAwaitedEvenWhenCancelled) {
  const CancelHandle handle;
  const CancelOn block(handle);
  EXPECT_EQ(*CallOn(1, [&] { return handle.Cancel(), testing::ErrnoIn(testing::Forever()); }),
            ECANCELED);
  EXPECT_TRUE(absl::IsCancelled(CallOn(1, [] { ADD_FAILURE(); })));
}

TEST_P(RuntimeTest, PinsLoopsButNotThePoolAndRestoresTheCaller) {
  const size_t cores = CoreSet::OfThisThread().size();
  auto allowed = [] { return CoreSet::OfThisThread().size(); };
  testing::RunInFiber(
      [&] {
        EXPECT_EQ(allowed(), 1U);
        EXPECT_EQ(*CallOn(1, allowed), 1U);
        EXPECT_EQ(*CallOn(1, sched_getcpu) != sched_getcpu(), cores > 1);
        EXPECT_EQ(*Offload(allowed), cores);
      },
      Options({.loops = 2, .pin_loops = true}));
  EXPECT_EQ(allowed(), cores);
}

TEST_P(RuntimeTest, AnIdleRuntimeDoesNotTurn) {
  const auto runtime =
      *BackgroundRuntime::Start(Options({.loops = 2, .stall_threshold = absl::Milliseconds(4)}));
  const Runtime& inside = **runtime->Call([] { return &Runtime::Current(); });
  auto turns = [&] { return inside.loop(0).turns() + inside.loop(1).turns(); };
  const uint64_t before = turns();
  absl::SleepFor(absl::Milliseconds(100));
  EXPECT_LE(turns() - before, 8U);  // Settling down. A tick would give 25 or more on each.
}

}  // namespace
}  // namespace weft
