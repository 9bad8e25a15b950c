// A fiber that blocks its loop on a lock is reported.

#include <poll.h>
#include <semaphore.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <future>
#include <mutex>
#include <string>
#include <thread>

#include "absl/base/config.h"
#include "absl/time/clock.h"
#include "gtest/gtest.h"
#include "weft/coro/scope.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/loop/support/block_signals.h"
#include "weft/loop/testing/system_calls.h"

namespace weft {
namespace {

class DeadlockTest : public testing::FiberTest {
 protected:
  static RuntimeOptions Watchful() {
    return Options({.loops = 2, .deadlock_threshold = absl::Milliseconds(20)});
  }

  // For a death test: runs `use` in two fibers of loop 1, and exits once standard error has `last`.
  static void RunTwice(void (*use)(), std::string_view last) {
    int ends[2];
    ASSERT_EQ(pipe(ends), 0);
    std::thread([&ends, last, real = dup(STDERR_FILENO)] {
      std::string seen;
      for (char byte = 0; seen.find(last) == seen.npos && read(ends[0], &byte, 1) == 1;)
        seen += byte;
      _exit(write(real, seen.data(), seen.size()) < 0 ? 1 : 0);
    }).detach();
    dup2(ends[1], STDERR_FILENO);
    auto spawn = [use](Scope& scope) {
      for (const char* name : {"first", "second"})
        EXPECT_OK(scope.Spawn({.name = name, .loop = 1}, use));
    };
    testing::RunInFiber([&] { return WithScope(spawn); }, Watchful());
  }
};
WEFT_ON_EACH_BACKEND(DeadlockTest);

[[gnu::noinline]] void WaitsInAStatic() {
  static const absl::Status status = testing::Forever();
  EXPECT_OK(status);
}

[[gnu::noinline, maybe_unused]] void WaitsUnderAStdMutex() {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  testing::Forever().IgnoreError();
}

[[gnu::noinline, maybe_unused]] void WaitsInCallOnce() {
  static std::once_flag flag;
  std::call_once(flag, [] { testing::Forever().IgnoreError(); });
}

[[gnu::noinline]] void WaitsForAFuture() {
  std::promise<void> never;
  never.get_future().wait();
}

TEST_P(DeadlockTest, IsReportedWithTheFiberItsBacktraceAndTheCause) {
  const ::testing::ExitedWithCode reported(0);
#ifdef ABSL_HAVE_THREAD_SANITIZER
  // TSan has locks of its own, and holds signals back from a thread that waits for them.
  EXPECT_EXIT(RunTwice(WaitsInAStatic, "weft::Lazy"), reported, "loop 1 is blocked on a lock");
#else
  const std::string second =
      "^weft: loop 1 is blocked on a lock, in fiber \"second\" .spawned at [^\n]*deadlock_test.cc:"
      "[0-9]+.\n    likely cause: [^\n]*";
  EXPECT_EXIT(RunTwice(WaitsInAStatic, "WaitsInAStatic"), reported, second + "use weft::Lazy\n");
  EXPECT_EXIT(RunTwice(WaitsUnderAStdMutex, "WaitsUnder"), reported, second + "use weft::Mutex\n");
  EXPECT_EXIT(RunTwice(WaitsInCallOnce, "WaitsInCallOnce"), reported, second + "use weft::Once\n");
#endif
  EXPECT_EXIT(RunTwice(WaitsForAFuture, "likely cause"), reported, "loop 1 is blocked on a lock");
}

TEST_P(DeadlockTest, OtherBlockingCallsAreNeitherInterruptedNorReported) {
  ::testing::internal::CaptureStderr();
  testing::RunInFiber(
      [] {
        EXPECT_EQ(poll(nullptr, 0, 100), 0);
        EXPECT_EQ(usleep(100'000), 0);
        sem_t never;
        sem_init(&never, 0, 0);
        const timespec limit = absl::ToTimespec(absl::Now() + absl::Milliseconds(100));
        EXPECT_EQ(ErrorOf(sem_timedwait(&never, &limit)), ETIMEDOUT);
      },
      Watchful());
  EXPECT_EQ(::testing::internal::GetCapturedStderr(), "");
}

TEST_P(DeadlockTest, ALockThatAnotherThreadGivesUpIsReportedOnceAndThenTaken) {
  std::mutex mutex;
  std::unique_lock held(mutex);
  int ends[2];
  ASSERT_EQ(pipe(ends), 0);
  const UniqueFd in(ends[0]), real(dup(STDERR_FILENO));
  dup2(UniqueFd(ends[1]).get(), STDERR_FILENO);
  std::thread runtime(
      [&] { testing::RunInFiber([&] { const std::lock_guard lock(mutex); }, Watchful()); });
  std::string seen;
  char byte = 0;
  while (!seen.ends_with("likely cause") && read(in.get(), &byte, 1) == 1) seen += byte;
  absl::SleepFor(absl::Milliseconds(100));
  held.unlock();
  runtime.join();
  dup2(real.get(), STDERR_FILENO);
  while (read(in.get(), &byte, 1) == 1) seen += byte;
  EXPECT_EQ(seen.rfind("is blocked on a lock, in"), seen.find("is blocked on a lock, in")) << seen;
}

TEST_P(DeadlockTest, TheWatchdogSleepsWhileTheLoopsDo) {
  testing::CountSystemCalls([](const testing::SystemCalls& calls) {
    auto main = [&] {
      // Awake, the watchdog would wait 40 times in each round. A slow machine may spoil a few.
      size_t fewest = SIZE_MAX;
      for (int round = 0; round < 20 && fewest > 5; ++round) {
        const size_t before = calls.of(SYS_futex);
        EXPECT_OK(Sleep(absl::Milliseconds(200)));
        fewest = calls.of(SYS_futex) - before;
      }
      EXPECT_LE(fewest, 5U);
    };
    testing::RunInFiber(main, Watchful());
  });
}

TEST_P(DeadlockTest, ABlockedSigurgIsUnblockedOnlyWhileReportsNeedIt) {
  auto blocked = [] {
    sigset_t mask;
    pthread_sigmask(SIG_BLOCK, nullptr, &mask);
    return sigismember(&mask, SIGURG) == 1;
  };
  const support::BlockSignals all;
  testing::RunInFiber([&] { EXPECT_FALSE(blocked()); }, Watchful());
  EXPECT_TRUE(blocked());
  testing::RunInFiber([&] { EXPECT_TRUE(blocked()); },
                      Options({.loops = 1, .deadlock_threshold = absl::InfiniteDuration()}));
}

}  // namespace
}  // namespace weft
