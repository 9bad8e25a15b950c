// The system calls of the hot paths.

#include <sys/eventfd.h>
#include <sys/syscall.h>

#include "gtest/gtest.h"
#include "weft/coro/cancel.h"
#include "weft/coro/channel.h"
#include "weft/coro/combine.h"
#include "weft/coro/file.h"
#include "weft/coro/io.h"
#include "weft/coro/mutex.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/loop/testing/process_state.h"
#include "weft/loop/testing/system_calls.h"
#include "weft/loop/unique_fd.h"

namespace weft {
namespace {

class CostTest : public testing::FiberTest {
 protected:
  static void Count(const std::function<void(const testing::SystemCalls&)>& body) {
    testing::CountSystemCalls([&](const testing::SystemCalls& calls) {
      testing::RunInFiber([&] { body(calls); },
                          Options({.loops = 1,
                                   .deadlock_threshold = absl::InfiniteDuration(),
                                   .release_idle_stacks = false}));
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

TEST_P(CostTest, AWaitOnAForeignDescriptorIsOneCall) {
  Count([](const testing::SystemCalls& calls) {
    const UniqueFd ready(eventfd(1, EFD_CLOEXEC));
    EXPECT_OK(WaitReadable(ready.get()));
    auto others = [&] {
      return calls.total() - calls.of(SYS_epoll_wait) - calls.of(SYS_epoll_pwait) -
             calls.of(SYS_io_uring_enter);
    };
    const size_t before = others();
    for (int i = 0; i < 100; ++i) EXPECT_OK(WaitReadable(ready.get()));
    EXPECT_EQ(others() - before, 100U);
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

}  // namespace
}  // namespace weft
