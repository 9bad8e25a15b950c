#include "weft/coro/trim.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <latch>
#include <vector>

#include "gtest/gtest.h"
#include "weft/coro/cancel.h"
#include "weft/coro/event.h"
#include "weft/coro/runtime.h"
#include "weft/coro/scope.h"
#include "weft/coro/stats.h"
#include "weft/coro/testing/each_backend.h"

namespace weft {
namespace {

bool Resident(char* address) {
  unsigned char flags = 0;
  char* const page = address - reinterpret_cast<uintptr_t>(address) % getpagesize();
  return mincore(page, 1, &flags) == 0 && (flags & 1) != 0;
}

// Runs fibers all at once, spread from `first_loop` on, and returns an address in each one's stack.
std::vector<char*> LeaveIdleStacks(size_t count, size_t first_loop) {
  const size_t loops = Runtime::Current().loop_count() - first_loop;
  std::vector<char*> frames(count);
  std::atomic<size_t> parked = 0;
  Event go;
  EXPECT_OK(WithScope([&](Scope& scope) {
    for (size_t i = 0; i < count; ++i) {
      EXPECT_OK(scope.Spawn({.loop = first_loop + i % loops}, [&, i] {
        frames[i] = static_cast<char*>(__builtin_frame_address(0));
        if (++parked == count) go.Set();
        return go.Wait();
      }));
    }
  }));
  EXPECT_TRUE(std::ranges::all_of(frames, Resident));
  return frames;
}

WEFT_FIBER_SUITE(TrimTest);

WEFT_FIBER_TEST(TrimTest, FreesTheIdleStacksOfEveryLoop) {
  const std::vector<char*> frames = LeaveIdleStacks(300, 0);
  EXPECT_OK(TrimMemory());
  // Each loop's last fiber, and the one that trims there, may keep theirs.
  EXPECT_LE(std::ranges::count_if(frames, Resident), 4);
}

TEST_P(TrimTest, GoesOnPastALoopThatIsFull) {
  auto trim = [](Scope& scope) {
    while (scope.Spawn(testing::Forever).ok()) continue;
    const std::vector<char*> frames = LeaveIdleStacks(90, 1);
    EXPECT_TRUE(absl::IsResourceExhausted(TrimMemory()));
    EXPECT_LE(std::ranges::count_if(frames, Resident), 2);
    scope.Cancel();
  };
  testing::RunInFiber([&] { return WithScope(trim); },
                      Options({.loops = 2, .max_fibers_per_loop = 100}));
}

WEFT_FIBER_TEST(TrimTest, CancelledMidwayItSkipsTheRest) {
  std::latch release(1);
  Event stuck;
  absl::Status trimmed;
  EXPECT_OK(WithScope([&](Scope& scope) {
    ASSERT_OK(scope.Spawn({.loop = 1}, [&] { stuck.Set(), release.wait(); }));
    EXPECT_OK(stuck.Wait());
    EXPECT_OK(scope.Spawn([&] { trimmed = TrimMemory(); }));
    // This fiber, the one that trims, and its call on loop 0. It cannot get past loop 1.
    testing::WaitUntil([] { return StatsOf(Runtime::Current()).loops[0].fibers.started == 3; });
    scope.Cancel();
    release.count_down();
  }));
  EXPECT_TRUE(absl::IsCancelled(trimmed)) << trimmed;
  EXPECT_EQ(StatsOf(Runtime::Current()).pool.threads, 0U);
}

WEFT_FIBER_TEST(TrimTest, ObeysATimeout) {
  const Timeout timeout(absl::ZeroDuration());
  EXPECT_TRUE(absl::IsDeadlineExceeded(TrimMemory()));
}

}  // namespace
}  // namespace weft
