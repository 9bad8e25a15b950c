#include "weft/coro/stack.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <thread>
#include <vector>

#include "gtest/gtest.h"
#include "weft/loop/testing/process_state.h"

namespace weft {
namespace {

// The kernel says EFAULT where the program would crash.
bool Readable(const char* address) {
  return syscall(SYS_faccessat, AT_FDCWD, address, F_OK) == 0 || errno != EFAULT;
}

bool Mapped(char* page) {
  unsigned char resident = 0;
  return mincore(page, 1, &resident) == 0;
}

void ExpectGuards() {
  StackPool pool;
  std::vector<Stack> stacks;
  for (int i = 0; i < 150; ++i) {
    const Stack stack = stacks.emplace_back(*pool.Acquire(i % 2 == 0 ? kDefaultStackSize : 1));
    ASSERT_EQ(stack.memory.size(), i % 2 == 0 ? kDefaultStackSize : StackPool::RoundUp(1));
    ASSERT_TRUE(Readable(&stack.memory.front()) && Readable(&stack.memory.back()));
    ASSERT_FALSE(Readable(stack.memory.data() - 1));
    ASSERT_FALSE(Readable(stack.memory.data() - kStackGuardSize));
  }
  for (const Stack stack : stacks) pool.Release(stack);
}

TEST(StackPool, EveryStackHasAGuard) { ExpectGuards(); }

TEST(StackPool, EveryStackHasAGuardOnOlderKernels) {
  std::thread([] {
    testing::FailSystemCall(SYS_madvise, EINVAL);
    ExpectGuards();
  }).join();
}

TEST(StackPool, EveryStackHasAGuardWhereAdviceIsIgnoredAsInQemu) {
  std::thread([] {
    testing::FailSystemCall(SYS_madvise, 0);
    ExpectGuards();
  }).join();
}

TEST(StackPool, ReusesAReleasedStack) {
  StackPool pool;
  const Stack first = *pool.Acquire(kDefaultStackSize);
  pool.Release(first);
  const Stack second = *pool.Acquire(kDefaultStackSize);
  EXPECT_EQ(first.memory.data(), second.memory.data());
  pool.Release(second);
}

TEST(StackPool, UnmapsMostOfABurst) {
  StackPool pool;
  std::vector<Stack> stacks(3000);
  for (Stack& stack : stacks) stack = *pool.Acquire(kMinStackSize);
  for (const Stack stack : stacks) pool.Release(stack);
  EXPECT_LT(std::ranges::count_if(stacks, [](Stack stack) { return Mapped(stack.memory.data()); }),
            1200);
}

TEST(StackPool, CanKeepAWholeBurstUntilItHasLainUnused) {
  StackPool pool;
  pool.KeepAllReady();
  std::vector<Stack> stacks(3000);
  {
    StackCache cache(pool, kMinStackSize);
    for (int burst = 0; burst < 2; ++burst) {
      for (Stack& stack : stacks) stack = *cache.Acquire(kMinStackSize);
      EXPECT_EQ(pool.ready(), 0U);
      for (const Stack& stack : stacks) cache.Release(stack);
    }
  }
  EXPECT_FALSE(pool.TrimUnused(1'000'000'000));
  EXPECT_EQ(pool.ready(), stacks.size());
  while (pool.TrimUnused(2'000'000'000)) {
  }
  EXPECT_TRUE(
      std::ranges::none_of(stacks, [](Stack stack) { return Mapped(stack.memory.data()); }));
}

TEST(StackPool, TrimKeepsOnlyWhatIsInUse) {
  StackPool pool;
  const Stack held = *pool.Acquire(kDefaultStackSize);
  held.memory.back() = 'x';
  std::vector<Stack> stacks(3000);
  for (Stack& stack : stacks) stack = *pool.Acquire(kMinStackSize);
  for (size_t i = 0; i < stacks.size(); ++i) pool.Release(stacks[i * 67 % stacks.size()]);
  auto mapped = [&] {
    return std::ranges::count_if(stacks, [](Stack stack) { return Mapped(stack.memory.data()); });
  };
  EXPECT_GE(mapped(), 1024);
  pool.Trim();
  EXPECT_EQ(mapped(), 0);
  EXPECT_EQ(held.memory.back(), 'x');
  pool.Release(held);
}

TEST(StackPool, RefusesAnAbsurdSize) {
  StackPool pool;
  EXPECT_TRUE(absl::IsInvalidArgument(pool.Acquire(static_cast<size_t>(-1)).status()));
}

}  // namespace
}  // namespace weft
