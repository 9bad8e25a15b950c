#include "weft/coro/internal/scheduler/brief_mutex.h"

#include <sys/syscall.h>

#include <mutex>
#include <thread>

#include "gtest/gtest.h"
#include "weft/loop/testing/system_calls.h"

namespace weft {
namespace {

TEST(BriefMutexTest, ExcludesAlsoWhenItsHolderIsSlow) {
  internal::BriefMutex mutex;
  int count = 0;
  auto add = [&] {
    for (int i = 0; i < 20'000; ++i) {
      const std::lock_guard lock(mutex);
      const int seen = count;
      if (i % 1000 == 0) std::this_thread::sleep_for(std::chrono::microseconds(300));
      count = seen + 1;
    }
  };
  {
    const std::jthread first(add), second(add), third(add);
  }
  EXPECT_EQ(count, 60'000);
}

TEST(BriefMutexTest, AWaiterSleepsOnceHoweverLongItIsHeld) {
  testing::CountSystemCalls([](const testing::SystemCalls& calls) {
    internal::BriefMutex mutex;
    std::unique_lock held(mutex);
    const std::jthread waiter([&] { const std::lock_guard lock(mutex); });
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    EXPECT_LE(calls.of(SYS_futex), 2U);
    held.unlock();
  });
}

}  // namespace
}  // namespace weft
