// What a runtime gives back by itself.

#include "weft/coro/idle.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "gtest/gtest.h"
#include "weft/coro/cancel.h"
#include "weft/coro/event.h"
#include "weft/coro/fiber.h"
#include "weft/coro/per_loop.h"
#include "weft/coro/scope.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/loop/instant.h"
#include "weft/loop/testing/process_state.h"

namespace weft {
namespace {

WEFT_FIBER_SUITE(IdleTest);

bool InMemory(uintptr_t address) {
  const size_t page = getpagesize();
  unsigned char resident = 0;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return mincore(reinterpret_cast<void*>(address / page * page), 1, &resident) == 0 &&
         resident != 0;
}

[[gnu::noinline]] uintptr_t TouchDeepPage() {
  std::array<volatile char, 100 << 10> frame;
  frame[0] = 1;
  const volatile uintptr_t address = reinterpret_cast<uintptr_t>(frame.data());
  return address;
}

// One test, since each part takes seconds.
WEFT_FIBER_TEST(IdleTest, StacksGoBackAndThenTheLoopSleeps) {
  std::atomic<uintptr_t> waiting = 0;
  std::atomic<uintptr_t> ended = 0;
  Event wake;
  EXPECT_OK(WithScope([&](Scope& scope) {
    EXPECT_OK(scope.Spawn({.loop = 1}, [&] {
      const std::string kept = "still here";
      waiting = TouchDeepPage();
      EXPECT_TRUE(InMemory(waiting));
      EXPECT_OK(wake.Wait());
      EXPECT_EQ(kept, "still here");
    }));
    EXPECT_OK(CallOn(1, [&] { ended = TouchDeepPage(); }));
    Loop& other = scope.runtime().loop(1);
    while (waiting == 0 || InMemory(waiting) || InMemory(ended))
      EXPECT_OK(Sleep(absl::Milliseconds(50)));
    for (uint64_t turns = 0; std::exchange(turns, other.turns()) != other.turns();)
      EXPECT_OK(Sleep(absl::Milliseconds(1200)));
    wake.Set();
  }));
}

WEFT_FIBER_TEST(IdleTest, AnIdleTimeoutKnowsItsOwnCancellation) {
  {
    const IdleTimeout idle(absl::ZeroDuration());
    EXPECT_EQ(TimeLeft(), absl::InfiniteDuration());
    EXPECT_TRUE(idle.Caused(testing::Forever()));
  }
  EXPECT_OK(CheckCancelled());
  const IdleTimeout idle(absl::Hours(1));
  EXPECT_FALSE(idle.Caused(absl::CancelledError()));
}

TEST_P(IdleTest, BuffersAreSharedWithoutAllocating) {
  auto main = [] {
    std::array<std::string, 2> buffers;
    size_t before = 0;
    for (size_t round = 0; round < 10; ++round) {
      if (round == 1) before = testing::Allocations();
      BorrowBuffer(buffers[round % 2]).append(5000, 'x');
      ReturnBuffer(buffers[round % 2]);
    }
    EXPECT_EQ(testing::Allocations(), before);
    EXPECT_EQ(buffers[0].capacity(), std::string().capacity());
  };
  testing::RunInFiber(main, Options({.loops = 1}));
}

WEFT_FIBER_TEST(IdleTest, LargeSparesAreFoundByKindAndSizeAndSoonFreed) {
  const char kinds[2] = {};
  const auto object = std::make_shared<int>();
  KeepSpare(&kinds[0], 100, object);
  EXPECT_EQ(TakeSpare(&kinds[1]), nullptr);
  EXPECT_EQ(TakeSpare(&kinds[0], 101), nullptr);
  EXPECT_EQ(TakeSpare(&kinds[0], 50, 100), object);
  for (int i = 0; i < 5; ++i) KeepSpare(&kinds[0], size_t{10} << 20, object);
  EXPECT_EQ(object.use_count(), 1 + 3);
  while (object.use_count() > 1) EXPECT_OK(Sleep(absl::Milliseconds(50)));
}

WEFT_FIBER_TEST(IdleTest, ALoopSharesAnObjectWhileItIsHeld) {
  std::shared_ptr<int> held = SharedOnLoop<int>();
  *held = 7;
  EXPECT_EQ(SharedOnLoop<int>(), held);
  EXPECT_EQ(*SharedOnLoop<long>(), 0);
  held = nullptr;
  EXPECT_EQ(*SharedOnLoop<int>(), 0);
}

WEFT_FIBER_TEST(IdleTest, PacedStepsLeaveTheLoopItsTurnsAndKeepTheirOrder) {
  std::vector<uint64_t> turns;
  EXPECT_OK(WithScope([&](Scope& scope) {
    for (size_t i = 0; i < 200; ++i) {
      auto step = [&, i] {
        EXPECT_EQ(turns.size(), i);
        turns.push_back(CurrentLoop().turns());
        for (const Instant end = Now() + absl::Microseconds(210); Now() < end;) {
        }
      };
      EXPECT_OK(scope.Spawn([step] { return RunPaced(step); }));
    }
  }));
  for (const uint64_t turn : turns) EXPECT_LE(std::ranges::count(turns, turn), 65);
  const Timeout expired(absl::ZeroDuration());
  EXPECT_FALSE(RunPaced([] { ADD_FAILURE(); }).ok());
}

}  // namespace
}  // namespace weft
