#include <algorithm>
#include <atomic>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "gtest/gtest.h"
#include "weft/coro/cancel.h"
#include "weft/coro/combine.h"
#include "weft/coro/event.h"
#include "weft/coro/mutex.h"
#include "weft/coro/offload.h"
#include "weft/coro/per_loop.h"
#include "weft/coro/semaphore.h"
#include "weft/coro/testing/each_backend.h"

namespace weft {
namespace {

using testing::ErrnoIn;

WEFT_FIBER_SUITE(SynchronizationTest);

// On both loops and on a plain thread, at once.
template <typename F>
void Everywhere(F function) {
  EXPECT_OK(All(function, [&] { return CallOn(1, function); }, [&] { return Offload(function); }));
}

WEFT_FIBER_TEST(SynchronizationTest, AMutexExcludesAcrossWaitsLoopsAndThreads) {
  struct {
    Mutex mutex;
    int count ABSL_GUARDED_BY(mutex) = 0;
  } shared;
  Everywhere([&] {
    for (int i = 0; i < 500; ++i) {
      const MutexLock lock(shared.mutex);
      const int seen = shared.count;
      if (InFiber()) Yield();
      shared.count = seen + 1;
    }
  });
  const MutexLock lock(shared.mutex);
  EXPECT_EQ(shared.count, 1500);
}

WEFT_FIBER_TEST(SynchronizationTest, AMutexIsFairAndIgnoresCancellation) {
  Mutex mutex;
  std::string order;
  auto twice = [&](char name) {
    return [&, name] {
      const Timeout expired(absl::ZeroDuration());
      for (int i = 0; i < 2; ++i) {
        const MutexLock lock(mutex);
        order += name;
        Yield();
      }
    };
  };
  EXPECT_OK(All(twice('a'), twice('b'), twice('c'),
                [&]() ABSL_NO_THREAD_SAFETY_ANALYSIS { EXPECT_FALSE(mutex.TryLock()); }));
  EXPECT_EQ(order, "abcabc");
}

// Those of loop 0 never stop, so the rest get it only if no loop can keep it.
WEFT_FIBER_TEST(SynchronizationTest, ABusyMutexStarvesNoLoopOrThreadAndKeepsEachLoopsOrder) {
  Mutex mutex;
  std::atomic<int> unfinished = 5;
  std::vector<size_t> order;
  size_t tickets = 0;
  auto visit_often = [&](bool on_loop_1) {
    for (int i = 0; i < 300; ++i) {
      const size_t ticket = on_loop_1 ? tickets++ : 0;
      const MutexLock lock(mutex);
      if (on_loop_1) order.push_back(ticket);
    }
    --unfinished;
  };
  EXPECT_OK(WithScope([&](Scope& scope) {
    for (int i = 0; i < 4; ++i) {
      EXPECT_OK(scope.Spawn([&] {
        while (unfinished > 0) {
          const MutexLock lock(mutex);
          Yield();
        }
      }));
      EXPECT_OK(scope.Spawn({.loop = 1}, [&] { visit_often(true); }));
    }
    return Offload([&] { visit_often(false); });
  }));
  EXPECT_EQ(order.size(), 1200U);
  EXPECT_TRUE(std::ranges::is_sorted(order));
}

TEST(MutexDeathTest, MisuseNamesTheRule) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  Mutex mutex;
  EXPECT_DEATH([&]() ABSL_NO_THREAD_SAFETY_ANALYSIS { mutex.Unlock(); }(), "must hold this mutex");
  auto lock_twice = [&]() ABSL_NO_THREAD_SAFETY_ANALYSIS { mutex.Lock(), mutex.Lock(); };
  EXPECT_DEATH(lock_twice(), "locked twice");
}

WEFT_FIBER_TEST(SynchronizationTest, AConditionVariablePassesTurnsAround) {
  Mutex mutex;
  ConditionVariable changed;
  int turn = 0;
  std::atomic<int> players = 0;
  Everywhere([&] {
    const int own = players++;
    for (int i = 0; i < 200; ++i) {
      const MutexLock lock(mutex);
      EXPECT_OK(changed.Wait(mutex, [&] { return turn % 3 == own; }));
      ++turn;
      changed.NotifyAll();
    }
  });
  EXPECT_EQ(turn, 600);
}

WEFT_FIBER_TEST(SynchronizationTest, ACancelledWaitRelocksAndLeavesTheNotification) {
  Mutex mutex;
  ConditionVariable changed;
  const CancelHandle handle;
  auto wait = [&] {
    const MutexLock lock(mutex);
    return changed.Wait(mutex);
  };
  auto cancelled = [&] {
    const CancelOn block(handle);
    EXPECT_EQ(ErrnoIn(wait()), ECANCELED);
  };
  EXPECT_OK(All(cancelled, wait, [&] { handle.Cancel(), changed.NotifyOne(); }));
}

WEFT_FIBER_TEST(SynchronizationTest, ASemaphoreServesInOrderAndPassesOverTheCancelled) {
  Semaphore semaphore(2);
  const CancelHandle handle;
  bool small_got_one = false;
  auto large = [&] {
    const CancelOn block(handle);
    EXPECT_EQ(ErrnoIn(semaphore.Acquire(3)), ECANCELED);
  };
  EXPECT_OK(All(
      large, [&] { small_got_one = semaphore.Acquire().ok(); },
      [&] {
        EXPECT_FALSE(small_got_one || semaphore.TryAcquire());
        handle.Cancel();
      }));
  EXPECT_TRUE(small_got_one);
  EXPECT_EQ(semaphore.available(), 1U);
}

WEFT_FIBER_TEST(SynchronizationTest, NoPermitIsLostUnderCancellation) {
  Semaphore semaphore(3);
  std::atomic<size_t> held = 0;
  Everywhere([&] {
    for (size_t round = 0; round < 2000; ++round) {
      const size_t count = 1 + round % 3;
      std::optional<Timeout> timeout;
      if (InFiber()) timeout.emplace(absl::Microseconds(round % 29));
      if (!semaphore.Acquire(count).ok()) continue;
      EXPECT_LE(held += count, 3U);
      std::this_thread::yield();
      held -= count;
      semaphore.Release(count);
    }
  });
  EXPECT_EQ(semaphore.available(), 3U);
}

WEFT_FIBER_TEST(SynchronizationTest, AnEventWakesEveryoneAndCanBeReset) {
  Event event;
  EXPECT_OK(All([&] { Everywhere([&] { return event.Wait(); }); },
                [&] { return Sleep(absl::Milliseconds(2)).IgnoreError(), event.Set(); }));
  EXPECT_OK(event.Wait());
  event.Reset();
  EXPECT_OK(All([&] { return event.Wait(); }, [&] { event.Set(), event.Reset(); }));
  const Timeout timeout(absl::Milliseconds(1));
  EXPECT_EQ(ErrnoIn(event.Wait()), ETIMEDOUT);
}

WEFT_FIBER_TEST(SynchronizationTest, ASpentBudgetDoesNotLoseAWaiterItsPlace) {
  Semaphore plenty(100'000);
  for (int spent = 0; spent < 140; ++spent) {
    Event ready, pulse;
    auto wait = [&] {
      for (int i = 0; i < spent; ++i) plenty.Acquire().IgnoreError();
      ready.Set();
      return pulse.Wait();
    };
    EXPECT_OK(All([&] { ready.Wait().IgnoreError(), pulse.Set(), pulse.Reset(); }, wait));
  }
}

WEFT_FIBER_TEST(SynchronizationTest, OneFiberWakesThousandsWithoutYielding) {
  constexpr int kWaiters = testing::kSanitized ? 500 : 20'000;
  Event event;
  int waiting = 0;
  EXPECT_OK(WithScope([&](Scope& scope) {
    for (int i = 0; i < kWaiters; ++i)
      ASSERT_OK(scope.Spawn([&] { ++waiting, event.Wait().IgnoreError(), --waiting; }));
    while (waiting < kWaiters) Yield();
    event.Set();
  }));
  EXPECT_EQ(waiting, 0);
}

WEFT_FIBER_TEST(SynchronizationTest, AWokenWaiterMayDestroyTheEvent) {
  for (int round = 0; round < 300; ++round) {
    auto event = std::make_unique<Event>();
    const std::jthread setter([&raw = *event] { raw.Set(); });
    EXPECT_OK(event->Wait());
    event.reset();
  }
}

WEFT_FIBER_TEST(SynchronizationTest, AMutexWorksWithTheStandardGuards) {
  Mutex a;
  int inside = 0;
  auto visit = [&] {
    EXPECT_EQ(++inside, 1);
    EXPECT_OK(Sleep(absl::Milliseconds(1)));
    --inside;
  };
  EXPECT_OK(All(
      [&] {
        const std::lock_guard lock(a);
        visit();
      },
      [&] {
        const std::scoped_lock lock(a);
        visit();
      },
      [&] {
        const std::lock_guard lock(a);
        visit();
      },
      [&] {
        const std::unique_lock lock(a);
        visit();
      }));
}

}  // namespace
}  // namespace weft
