// Dumps, stall and overflow reports, counters, and what the sanitizers make of fibers.

#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <latch>
#include <memory>
#include <string>
#include <thread>

#include "absl/base/config.h"
#include "absl/time/clock.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "weft/coro/cancel.h"
#include "weft/coro/combine.h"
#include "weft/coro/dump.h"
#include "weft/coro/event.h"
#include "weft/coro/offload.h"
#include "weft/coro/overflow.h"
#include "weft/coro/per_loop.h"
#include "weft/coro/stats.h"
#include "weft/coro/status.h"
#include "weft/coro/testing/each_backend.h"

namespace weft {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using testing::RunInFiber;

WEFT_FIBER_SUITE(DebuggingTest);

// Any number of backtrace lines, and the start of one more.
std::string Frames() { return "\n( +(\\| )?(0x|.the last)[^\n]*\n)*[^\n]*"; }

[[gnu::noinline]] void ParksInAnEvent(Event& event) { event.Wait().IgnoreError(); }

WEFT_FIBER_TEST(DebuggingTest, ADumpShowsTheTreeWithWaitsAndBacktraces) {
  Event never;
  std::atomic<int> parked = 0;
  auto park = [&] { ++parked, ParksInAnEvent(never); };
  std::string dump;
  EXPECT_OK(WithScope([&](Scope& scope) {
    EXPECT_OK(
        scope.Spawn({.name = "far\naway", .loop = 1}, [&] { return All(park, park, [] {}); }));
    testing::WaitUntil([&] { return parked == 2; });
    EXPECT_OK(Sleep(absl::Milliseconds(20)));
    EXPECT_OK(scope.Spawn({.name = "new"}, [] {}));
    dump = DumpFibers({.patience = absl::Hours(1)});
    scope.Cancel();
  }));
  EXPECT_THAT(
      dump,
      ContainsRegex("^5 fibers on 2 loops\nfiber 0x[0-9a-f]+ \"main\" [^\n]* on loop 0: running" +
                    Frames() + "DumpFibers"));
  EXPECT_THAT(dump, ContainsRegex("\n  fiber 0x[0-9a-f]+ \"new\" [^\n]*: ready\n"));
  EXPECT_THAT(dump,
              ContainsRegex("\n  fiber 0x[0-9a-f]+ \"far\\?away\" .spawned at "
                            "[./]*coro/debugging_test.cc:[0-9]+. on loop 1: waiting for children"));
  EXPECT_THAT(dump, ContainsRegex("\n    fiber [^\n]* on loop 1: waiting for event, [0-9.]+ s" +
                                  Frames() + "ParksInAnEvent"));
  EXPECT_GE(std::stod(dump.substr(dump.find("event, ") + 7)), 0.02);
}

WEFT_FIBER_TEST(DebuggingTest, ADumpAndTheCountersSurviveAStuckLoop) {
  std::latch release(1);
  Event stuck;
  EXPECT_OK(All([&] { return CallOn(1, [&] { stuck.Set(), release.wait(); }); },
                [&] {
                  EXPECT_OK(stuck.Wait());
                  EXPECT_THAT(DumpFibers({.patience = absl::Milliseconds(5)}),
                              HasSubstr("loop 1 is stuck"));
                  EXPECT_EQ(StatsOf(Runtime::Current()).loops[1].fibers.alive, 1U);
                  release.count_down();
                }));
}

// It returns only after the report, which is therefore made while the loop is still held.
[[gnu::noinline]] void HoldsTheLoop(bool blocking) {
  const Runtime& runtime = Runtime::Current();
  const uint64_t before = StatsOf(runtime).loops[1].fibers.stalls;
  // A stall is reported once. If a slow machine has caused one already, this begins another.
  if (before > 0) EXPECT_OK(Sleep(absl::Milliseconds(1)));
  while (StatsOf(runtime).loops[1].fibers.stalls == before) {
    if (blocking) absl::SleepFor(absl::Milliseconds(1));
  }
}

TEST_P(DebuggingTest, AStallIsReportedWhileItLastsSpinningOrBlocked) {
  for (const bool blocking : {false, true}) {
    ::testing::internal::CaptureStderr();
    auto hog = [&](Scope& scope) {
      return scope.Spawn({.name = "hog", .loop = 1}, [&] { HoldsTheLoop(blocking); });
    };
    RunInFiber([&] { return WithScope(hog); },
               Options({.loops = 2, .stall_threshold = absl::Milliseconds(100)}));
    EXPECT_THAT(
        ::testing::internal::GetCapturedStderr(),
        ContainsRegex("weft: loop 1 has been held for [0-9]+ ms, and is running fiber \"hog\" "
                      ".spawned at [./]*coro/debugging_test.cc:[0-9]+." +
                      Frames() + "HoldsTheLoop"));
  }
}

void CheckCounters() {
  EXPECT_OK(All([] { return Sleep(absl::Microseconds(1)); },
                [] { return Offload([] {}, Lane::kSlow); }, [] {}));
  const RuntimeStats stats = StatsOf(Runtime::Current());
  EXPECT_GE(stats.loops[0].fibers.switches, 6U);
  EXPECT_GT(stats.loops[0].loop.turns, 1U);
  const std::string text = ToPrometheus(stats);
  for (const char* line :
       {"# TYPE weft_fibers gauge\nweft_fibers{loop=\"0\"} 1\nweft_fibers{loop=\"1\"} 0\n",
        "# TYPE weft_fibers_started_total counter\nweft_fibers_started_total{loop=\"0\"} 3\n",
        "\nweft_loop_timers_total{loop=\"0\"} 1\n", "\nweft_pool_threads 1\n",
        "\nweft_pool_started_total{lane=\"slow\"} 1\n"}) {
    EXPECT_THAT(text, HasSubstr(line));
  }
}

TEST_P(DebuggingTest, CountersAddUpAndPrintForPrometheus) {
  testing::RunInFiber(CheckCounters, Options({.loops = 2, .release_idle_stacks = false}));
}

int Recurse(int depth) {
  volatile char frame[512] = {};
  return depth < 0 ? 0 : Recurse(depth + 1) + frame[1];
}

// Larger than the stack and its guard together.
void OneHugeFrame() {
  volatile char frame[600'000];
  asm volatile("" : : "r"(frame) : "memory");  // Or an optimiser keeps only the byte in use.
  frame[0] = 1;
  std::exit(frame[0]);
}

void RunOnSmallStack(void (*function)(), const RuntimeOptions& options, void (*prepare)() = [] {}) {
  auto spawn = [&](Scope& scope) {
    prepare();
    return scope.Spawn({.name = "deep", .loop = 1, .stack_size = 64 << 10}, function);
  };
  RunInFiber([&] { return WithScope(spawn); }, options);
}

constexpr char kOverflowReport[] =
    "fiber \"deep\" .spawned at [./]*coro/debugging_test.cc:[0-9]+. overflowed its stack of 64 KiB";

TEST_P(DebuggingTest, AnOverflowNamesTheFiber) {
  EXPECT_DEATH(RunOnSmallStack([] { Recurse(0); }, Options()),
               kOverflowReport + ("[^\n]*" + Frames()) + "Recurse");
  EXPECT_DEATH(RunOnSmallStack(OneHugeFrame, Options()), kOverflowReport);
}

void Install(void (*handler)(int, siginfo_t*, void*)) {
  struct sigaction action = {};
  action.sa_sigaction = handler;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  sigaction(SIGSEGV, &action, nullptr);
}

TEST_P(DebuggingTest, TheProgramsOwnCrashHandlerStillRuns) {
  auto after = [&](void (*crash)()) {
    Install([](int, siginfo_t*, void*) { _exit(7); });
    RunInFiber([] {}, Options());  // Comes and goes.
    RunOnSmallStack(crash, Options());
  };
  EXPECT_EXIT(after([] { Recurse(0); }), ::testing::ExitedWithCode(7), kOverflowReport);
  EXPECT_EXIT(after([] { raise(SIGSEGV); }), ::testing::ExitedWithCode(7), "^$");
  auto replace = [] {
    Install([](int, siginfo_t* info, void*) { _exit(ReportStackOverflow(*info) ? 8 : 9); });
  };
  EXPECT_EXIT(RunOnSmallStack([] { Recurse(0); }, Options(), replace), ::testing::ExitedWithCode(8),
              kOverflowReport);
}

TEST_P(DebuggingTest, ExitingWithParkedFibersReportsNoLeak) {
  auto holds_memory = [] {
    const auto only_reference = std::make_unique<std::string>(1000, 'x');
    testing::Forever().IgnoreError();
  };
  auto exits = [&] {
    const auto on_the_threads_stack = std::make_unique<int>();
    RunInFiber([&] { return All(holds_memory, [] { std::exit(0); }); }, Options({.loops = 1}));
  };
  EXPECT_EXIT(exits(), ::testing::ExitedWithCode(0), "^$");
}

#ifdef ABSL_HAVE_ADDRESS_SANITIZER

int ReadsAfterFree(const int* freed) {
  Yield();
  return *freed;
}

TEST_P(DebuggingTest, AsanReportsAUseAfterFreeWithTheFibersFrames) {
  auto plant = [] {
    auto value = std::make_unique<int>(1);
    return All([&] { return ReadsAfterFree(value.get()); }, [&] { value.reset(); }).status();
  };
  EXPECT_DEATH(RunInFiber(plant, Options()),
               "heap-use-after-free.*#0 [^\n]*ReadsAfterFree.*RunFiber");
}

TEST_P(DebuggingTest, AsanReportsAChildThatBorrowsFromTheBody) {
  auto plant = [](Scope& scope) {
    const int local = 1;
    return scope.Spawn([&local] { ReadsAfterFree(&local); });
  };
  EXPECT_DEATH(RunInFiber([&] { return WithScope(plant); }, Options()),
               "stack-use-after-return.*ReadsAfterFree");
}

#endif

#ifdef ABSL_HAVE_THREAD_SANITIZER

// TSan can miss two writes made at the same instant. So the fibers take turns, by relaxed atomics,
// which it does not count as an order.
void RacesOn(int64_t& shared, std::atomic<int>& writes, int turn) {
  while (writes.load(std::memory_order_relaxed) < turn) std::this_thread::yield();
  ++shared;
  writes.fetch_add(1, std::memory_order_relaxed);
  while (writes.load(std::memory_order_relaxed) < 2) std::this_thread::yield();
}

TEST_P(DebuggingTest, TsanReportsARaceBetweenLoopsWithBothFibersFrames) {
  // TSan keeps four accesses for every 8 bytes. A neighbour's would evict ours.
  int64_t shared = 0;
  std::atomic<int> writes = 0;
  auto plant = [&](Scope& scope) {
    WEFT_RETURN_IF_ERROR(scope.Spawn({.loop = 1}, [&] { RacesOn(shared, writes, 0); }));
    return scope.Spawn([&] { RacesOn(shared, writes, 1); });
  };
  setenv("TSAN_OPTIONS", "halt_on_error=1", 0);
  EXPECT_DEATH(RunInFiber([&] { return WithScope(plant); }, Options()),
               "data race.*RacesOn.*RunFiber.*Previous.*RacesOn.*RunFiber");
}

#endif

}  // namespace
}  // namespace weft
