#include "weft/coro/runtime.h"

#include <sys/syscall.h>

#include <csignal>
#include <cstdlib>
#include <stdexcept>
#include <string>
#include <thread>

#include "gtest/gtest.h"
#include "weft/coro/cancel.h"
#include "weft/coro/combine.h"
#include "weft/coro/offload.h"
#include "weft/coro/run_main.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/loop/testing/process_state.h"
#include "weft/threadpool/cores.h"

namespace weft {
namespace {

using ::testing::ExitedWithCode;

WEFT_FIBER_SUITE(RuntimeTest);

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
  EXPECT_EXIT(run([] { return raise(SIGTERM), testing::Forever(); }), ExitedWithCode(0), "^$");
  EXPECT_EXIT(run([] { return absl::NotFoundError("no such thing"); }), ExitedWithCode(1),
              "^coro_test: no such thing\n$");
  EXPECT_EXIT(run([] { return raise(SIGINT), raise(SIGINT), testing::Forever(); }),
              ::testing::KilledBySignal(SIGINT), "");
}

int Recurse(int depth) {
  volatile char frame[512] = {};
  return depth < 0 ? 0 : Recurse(depth + 1) + frame[1];
}

TEST_P(RuntimeTest, AnOverflowStopsAtTheGuard) {
  EXPECT_DEATH(testing::RunInFiber([] { Recurse(0); }, Options()), "");
}

}  // namespace
}  // namespace weft
