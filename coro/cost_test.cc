// The system calls of the hot paths, and the structures that make them cheap.

#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <deque>
#include <mutex>
#include <random>
#include <thread>
#include <vector>

#include "gtest/gtest.h"
#include "weft/coro/cancel.h"
#include "weft/coro/channel.h"
#include "weft/coro/combine.h"
#include "weft/coro/file.h"
#include "weft/coro/internal/brief_mutex.h"
#include "weft/coro/internal/ready_queue.h"
#include "weft/coro/mutex.h"
#include "weft/coro/offload.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/loop/testing/process_state.h"
#include "weft/loop/testing/system_calls.h"

namespace weft {
namespace {

class CostTest : public testing::FiberTest {
 protected:
  static void Count(const std::function<void(const testing::SystemCalls&)>& body) {
    testing::CountSystemCalls([&](const testing::SystemCalls& calls) {
      testing::RunInFiber([&] { body(calls); },
                          Options({.loops = 1, .deadlock_threshold = absl::InfiniteDuration()}));
    });
  }
};
WEFT_ON_EACH_BACKEND(CostTest);

TEST_P(CostTest, FibersWorkTogetherWithoutTheKernel) {
  Count([](const testing::SystemCalls& calls) {
    Channel<int> channel;
    Mutex mutex;
    size_t before = 0;
    for (int round = 0; round < 10'000; ++round) {
      if (round == 10) before = calls.total();
      const Timeout timeout(absl::Hours(1));
      const MutexLock lock(mutex);
      Yield();
      ASSERT_OK(
          All([&] { return channel.Send(round); }, [&] { return channel.Receive().status(); }));
    }
    EXPECT_EQ(calls.total(), before);
  });
}

TEST_P(CostTest, AReadFromMemoryIsOneCallOnTheLoop) {
  const testing::TempDirectory directory("/dev/shm");
  const std::string path = directory.Write("file", testing::Pattern(8192));
  Count([&](const testing::SystemCalls& calls) {
    const File file = *File::Open(path);
    if (file.handle().storage != Storage::kMemory) GTEST_SKIP() << "/dev/shm is not a tmpfs";
    const uint64_t jobs = Runtime::Current().pool().stats().fast.started;
    std::string buffer(4096, '\0');
    for (int i = 0; i < 100; ++i) EXPECT_EQ(*file.Read(buffer, 4096), 4096U);
    EXPECT_EQ(buffer, testing::Pattern(8192).substr(4096));
    EXPECT_EQ(calls.of(SYS_preadv2), 100U);
    EXPECT_EQ(Runtime::Current().pool().stats().fast.started, jobs);
  });
}

WEFT_FIBER_SUITE(StorageTest);

WEFT_FIBER_TEST(StorageTest, ADeviceIsNotTakenForMemory) {
  EXPECT_NE(File::Open("/dev/zero")->handle().storage, Storage::kMemory);
  EXPECT_EQ(File::Open("/proc/self/status")->handle().storage, Storage::kUnknown);
}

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

WEFT_FIBER_SUITE(ReadyQueueTest);

WEFT_FIBER_TEST(ReadyQueueTest, AgreesWithADeque) {
  std::vector<char> frames(4096);  // Never run, so they can share it.
  std::deque<internal::Fiber> fibers;
  std::deque<internal::Fiber*> outside;
  for (int i = 0; i < 6; ++i) {
    outside.push_back(&fibers.emplace_back(internal::CurrentFiber().scheduler, Stack{}, frames,
                                           [](void*) noexcept -> Context& { std::abort(); }));
  }
  internal::ReadyQueue queue;
  std::deque<internal::Fiber*> model;
  std::minstd_rand random(1);
  for (int step = 0; step < 10'000; ++step) {
    const bool pushes = !outside.empty() && (model.empty() || random() % 2 == 0);
    const bool pops = !model.empty() && (!pushes || random() % 2 == 0);
    const size_t index = pops && !pushes ? random() % model.size() : 0;
    internal::Fiber* taken = nullptr;
    if (pushes) {
      model.push_back(outside.back());
      outside.pop_back();
      pops ? void(taken = &queue.Exchange(*model.back())) : queue.Push(*model.back());
    } else {
      taken = &queue.Take(index);
    }
    if (pops) {
      ASSERT_EQ(taken, model[index]);
      model.erase(model.begin() + index);
      outside.insert(outside.begin(), taken);
    }
    ASSERT_EQ(queue.size(), model.size());
  }
}

}  // namespace
}  // namespace weft
