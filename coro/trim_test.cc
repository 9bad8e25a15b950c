#include "weft/coro/trim.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <vector>

#include "gtest/gtest.h"
#include "weft/coro/cancel.h"
#include "weft/coro/event.h"
#include "weft/coro/runtime.h"
#include "weft/coro/scope.h"
#include "weft/coro/testing/each_backend.h"

namespace weft {
namespace {

bool Resident(char* address) {
  unsigned char flags = 0;
  char* const page = address - reinterpret_cast<uintptr_t>(address) % getpagesize();
  return mincore(page, 1, &flags) == 0 && (flags & 1) != 0;
}

WEFT_FIBER_SUITE(TrimTest);

WEFT_FIBER_TEST(TrimTest, FreesTheIdleStacksOfEveryLoop) {
  const size_t loops = Runtime::Current().loop_count();
  std::vector<char*> frames(300);
  std::atomic<size_t> parked = 0;
  Event go;
  EXPECT_OK(WithScope([&](Scope& scope) {
    for (size_t i = 0; i < frames.size(); ++i) {
      EXPECT_OK(scope.Spawn({.loop = i % loops}, [&, i] {
        frames[i] = static_cast<char*>(__builtin_frame_address(0));
        if (++parked == frames.size()) go.Set();
        return go.Wait();
      }));
    }
  }));
  EXPECT_EQ(std::ranges::count_if(frames, Resident), 300);
  EXPECT_OK(TrimMemory());
  // Each loop's last fiber, and the one that trims there, may keep theirs.
  EXPECT_LE(static_cast<size_t>(std::ranges::count_if(frames, Resident)), 2 * loops);
}

WEFT_FIBER_TEST(TrimTest, ObeysATimeout) {
  const Timeout timeout(absl::ZeroDuration());
  EXPECT_TRUE(absl::IsDeadlineExceeded(TrimMemory()));
}

}  // namespace
}  // namespace weft
