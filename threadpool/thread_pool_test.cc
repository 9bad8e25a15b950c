#include "weft/threadpool/thread_pool.h"

#include <pthread.h>
#include <sys/syscall.h>

#include <atomic>
#include <csignal>
#include <ctime>
#include <deque>
#include <functional>
#include <latch>
#include <memory>
#include <semaphore>
#include <string>
#include <thread>
#include <vector>

#include "absl/time/clock.h"
#include "gtest/gtest.h"
#include "weft/loop/testing/backends.h"
#include "weft/loop/testing/process_state.h"

namespace weft {
namespace {

struct Probe {
  Work work;
  std::function<void(const std::stop_token&)> body;
  bool ran = false;
  int error = -1;
  int completions = 0;
};

class ThreadPoolTest : public testing::LoopTest {
 protected:
  Probe& Submit(ThreadPool& pool, Lane lane, const std::function<void()>& body = [] {}) {
    return SubmitStoppable(pool, lane, [body](const std::stop_token&) { body(); });
  }
  Probe& SubmitStoppable(ThreadPool& pool, Lane lane, decltype(Probe::body) body) {
    Probe& probe = probes_.emplace_back();
    probe.body = std::move(body);
    pool.Submit(
        loop(), probe.work, lane,
        [&probe](const std::stop_token& stop) { probe.ran = true, probe.body(stop); },
        [&probe](int error) { probe.error = error, ++probe.completions; });
    return probe;
  }

  // Holds `count` more threads until Open.
  void Occupy(ThreadPool& pool, size_t count, Lane lane = Lane::kFast) {
    auto running = [&] { return pool.stats().fast.running + pool.stats().slow.running; };
    for (size_t i = 0; i < count; ++i) {
      const size_t before = running();
      Submit(pool, lane, [this] { gate_.wait(); });
      while (running() == before) std::this_thread::yield();
    }
  }
  void Open() {
    gate_.count_down();
    loop().Run();
  }

  std::latch gate_{1};
  std::deque<Probe> probes_;
};
WEFT_ON_EACH_BACKEND(ThreadPoolTest);

TEST_P(ThreadPoolTest, RunsOnANamedThreadWithSignalsBlocked) {
  ThreadPool pool({.name = "a-very-long-pool-name"});
  EXPECT_EQ(pool.stats().threads, 0U);
  char name[16] = {};
  sigset_t mask;
  const Probe& probe = Submit(pool, Lane::kFast, [&] {
    pthread_getname_np(pthread_self(), name, sizeof name);
    pthread_sigmask(SIG_BLOCK, nullptr, &mask);
  });
  EXPECT_EQ(probe.completions, 0);
  loop().Run();
  EXPECT_EQ(probe.error, 0);
  EXPECT_STREQ(name, "a-very-long-poo");
  EXPECT_EQ(sigismember(&mask, SIGTERM), 1);
}

TEST_P(ThreadPoolTest, StartsThreadsOnDemandAndRetiresThem) {
  ThreadPool pool({.max_threads = 6, .idle_timeout = absl::Milliseconds(5)});
  for (int round = 0; round < 2; ++round) {
    std::latch together(6);
    for (int i = 0; i < 6; ++i) Submit(pool, Lane::kFast, [&] { together.arrive_and_wait(); });
    for (int i = 0; i < 20; ++i)
      Submit(pool, Lane::kFast, [&] { EXPECT_LE(pool.stats().threads, 6U); });
    loop().Run();
    while (pool.stats().threads > 0) absl::SleepFor(absl::Milliseconds(1));
  }
  EXPECT_EQ(pool.stats().fast.started, 52U);
}

TEST_P(ThreadPoolTest, WakesEveryIdleThreadThatIsNeeded) {
  ThreadPool pool({.max_threads = 4});
  for (int round = 0; round < 50; ++round) {
    std::latch together(4);
    for (int i = 0; i < 4; ++i) Submit(pool, Lane::kFast, [&] { together.arrive_and_wait(); });
    loop().Run();
  }
  EXPECT_EQ(pool.stats().threads, 4U);
}

TEST_P(ThreadPoolTest, OneJobAtATimeUsesOneThreadAndDoesNotAllocate) {
  ThreadPool pool;
  Work work;
  size_t before = 0;
  for (int round = 0; round < 500; ++round) {
    if (round == 5) before = testing::Allocations();
    pool.Submit(loop(), work, Lane::kFast, [](const std::stop_token&) {}, [](int) {});
    loop().Run();
  }
  EXPECT_EQ(testing::Allocations(), before);
  EXPECT_EQ(pool.stats().threads, 1U);
}

// After quick jobs the pool stops waking a thread for each, which must not strand any.
TEST_P(ThreadPoolTest, JobsThatBlockAfterManyQuickOnesEachGetAThread) {
  ThreadPool pool({.max_threads = 4});
  for (int round = 0; round < 30; ++round) {
    std::latch together(4);
    for (int i = 0; i < 4; ++i) {
      for (int quick = 0; quick < 50 * (round % 7); ++quick) Submit(pool, Lane::kFast);
      Submit(pool, i == round % 5 ? Lane::kSlow : Lane::kFast, [&] { together.arrive_and_wait(); });
      if (round % 2 == 0) absl::SleepFor(absl::Microseconds(10 * round));
    }
    loop().Run();
    for (const Probe& probe : probes_) ASSERT_TRUE(probe.ran && probe.completions == 1);
    probes_.clear();
  }
}

TEST_P(ThreadPoolTest, AJobThatArrivesJustAsAnotherIsTakenIsNotStranded) {
  // With this limit no thread watches the queue, and so none could make up for a lost call.
  ThreadPool pool({.max_threads = 2, .max_queued = 100});
  for (int round = 0; round < 5000; ++round) {
    std::latch together(2);
    Submit(pool, Lane::kFast, [&] { together.arrive_and_wait(); });
    const Instant then = loop().Now() + absl::Nanoseconds(round % 1000 * (1 << round % 7));
    while (loop().Now() < then) {
    }
    Submit(pool, Lane::kFast, [&] { together.arrive_and_wait(); });
    loop().Run();
    ASSERT_TRUE(probes_[0].ran && probes_[1].ran);
    probes_.clear();
  }
}

TEST_P(ThreadPoolTest, AQuickJobReportsBackThoughTheNextOneBlocks) {
  ThreadPool pool({.max_threads = 2});
  Occupy(pool, 1);
  const Probe& quick = Submit(pool, Lane::kFast);
  const Probe& blocked = Submit(pool, Lane::kFast, [this] { gate_.wait(); });
  RunUntil([&] { return quick.completions > 0; });
  EXPECT_EQ(blocked.completions, 0);
  Open();
}

TEST_P(ThreadPoolTest, AfterABurstEveryThreadSleepsUntilCalled) {
  ThreadPool pool;
  for (int i = 0; i < 5000; ++i) Submit(pool, Lane::kFast);
  loop().Run();
  // A thread that spun or watched for good would never let this end.
  auto cpu = [] { return std::clock(); };
  auto all_idle = [&] {
    const PoolStats stats = pool.stats();
    return stats.idle_threads == stats.threads;
  };
  for (std::clock_t before = 0; cpu() - before > CLOCKS_PER_SEC / 1000 || !all_idle();) {
    before = cpu();
    absl::SleepFor(absl::Milliseconds(100));
  }
  const Probe& called = Submit(pool, Lane::kFast);
  loop().Run();
  EXPECT_EQ(called.completions, 1);
}

TEST_P(ThreadPoolTest, SlowWorkHoldsAtMostHalfTheThreads) {
  for (const auto& [limit, cap] : {std::pair<size_t, size_t>{1, 1}, {2, 1}, {3, 2}, {8, 4}}) {
    ThreadPool pool({.max_threads = limit});
    std::latch gate(1);
    for (int i = 0; i < 100; ++i) Submit(pool, Lane::kSlow, [&] { gate.wait(); });
    while (pool.stats().slow.running < cap) std::this_thread::yield();
    const Probe& fast = Submit(pool, Lane::kFast);
    RunUntil([&] { return fast.completions > 0; });
    EXPECT_EQ(pool.stats().slow.running, cap);
    EXPECT_EQ(pool.stats().slow.queued, 100 - cap);
    gate.count_down();
    loop().Run();
  }
}

TEST_P(ThreadPoolTest, LanesTakeTurns) {
  ThreadPool pool({.max_threads = 2});
  Occupy(pool, 1);
  std::latch queued(1);
  Submit(pool, Lane::kFast, [&] { queued.wait(); });
  while (pool.stats().fast.running < 2) std::this_thread::yield();
  std::string order;
  for (int i = 0; i < 4; ++i) Submit(pool, Lane::kFast, [&] { order += 'f'; });
  for (int i = 0; i < 2; ++i) Submit(pool, Lane::kSlow, [&] { order += 's'; });
  queued.count_down();
  RunUntil([&] { return probes_[5].completions > 0; });
  EXPECT_EQ(order, "sfsfff");
  Open();
}

TEST_P(ThreadPoolTest, CancelledQueuedWorkReportsBackWithoutRunning) {
  ThreadPool pool({.max_threads = 2});
  Occupy(pool, 2);
  Probe& probe = Submit(pool, Lane::kFast);
  probe.work.Cancel();
  probe.work.Cancel();
  EXPECT_EQ(probe.completions, 0);
  RunUntil([&] { return probe.completions > 0; });
  Open();
  EXPECT_EQ(probe.error, ECANCELED);
  EXPECT_EQ(probe.completions, 1);
  EXPECT_FALSE(probe.ran);
  EXPECT_EQ(pool.stats().fast.cancelled, 1U);
}

TEST_P(ThreadPoolTest, CancelRacingPickUpRunsOrReportsNeverBoth) {
  ThreadPool pool({.max_threads = 2});
  for (int round = 0; round < 3000; ++round) {
    Probe& probe = Submit(pool, round % 2 == 0 ? Lane::kFast : Lane::kSlow);
    for (int spin = 0; spin < round % 40; ++spin) sched_yield();
    probe.work.Cancel();
    loop().Run();
    ASSERT_EQ(probe.completions, 1);
    ASSERT_EQ(probe.error, probe.ran ? 0 : ECANCELED);
  }
}

TEST_P(ThreadPoolTest, RunningWorkIsAskedToStopAndTheNextIsNot) {
  ThreadPool pool;
  std::latch started(1);
  Probe& probe = SubmitStoppable(pool, Lane::kFast, [&](const std::stop_token& stop) {
    std::binary_semaphore stopped(0);
    const std::stop_callback on_stop(stop, [&] { pool.stats(), stopped.release(); });
    started.count_down();
    stopped.acquire();
  });
  started.wait();
  probe.work.Cancel();
  loop().Run();
  EXPECT_EQ(probe.error, 0);
  SubmitStoppable(pool, Lane::kFast, [](const auto& stop) { EXPECT_FALSE(stop.stop_requested()); });
  loop().Run();
}

TEST_P(ThreadPoolTest, AFullLaneRefusesAllButCleanUp) {
  ThreadPool pool({.max_threads = 2, .max_queued = 2});
  Occupy(pool, 2);
  Submit(pool, Lane::kFast);
  const Probe& last = Submit(pool, Lane::kFast);
  const Probe& refused = Submit(pool, Lane::kFast);
  const Probe& slow = Submit(pool, Lane::kSlow);
  Probe& cleanup = Submit(pool, Lane::kCleanup);
  cleanup.work.Cancel();
  RunUntil([&] { return refused.completions > 0; });
  EXPECT_EQ(pool.stats().fast.queued, 3U);
  Open();
  EXPECT_EQ(refused.error, kOverloaded);
  EXPECT_FALSE(refused.ran);
  EXPECT_TRUE(last.ran && slow.ran && cleanup.ran);
  EXPECT_EQ(pool.stats().fast.overloaded, 1U);
}

TEST_P(ThreadPoolTest, ShedsByQueueDelay) {
  constexpr absl::Duration kDelay = absl::Milliseconds(20);
  ThreadPool pool({.max_threads = 2, .max_queue_delay = kDelay});
  Occupy(pool, 2, Lane::kCleanup);
  const Probe& stale = Submit(pool, Lane::kFast);
  const Probe& cleanup = Submit(pool, Lane::kCleanup);
  absl::SleepFor(kDelay * 1.5);
  EXPECT_GT(pool.stats().fast.oldest_wait, kDelay);
  const Probe& refused = Submit(pool, Lane::kFast);
  RunUntil([&] { return refused.completions > 0; });
  Open();
  EXPECT_EQ(refused.error, kOverloaded);
  EXPECT_EQ(stale.error, kOverloaded);
  EXPECT_FALSE(stale.ran || refused.ran);
  EXPECT_TRUE(cleanup.ran);
  EXPECT_GT(pool.stats().fast.total_wait, kDelay);
}

TEST_P(ThreadPoolTest, WithoutAnyThreadWorkIsRefusedButCleanUpRuns) {
  std::thread([&] {
    const std::unique_ptr<Loop> own = NewLoop();
    ThreadPool pool;
    testing::FailSystemCall(SYS_clone3, EAGAIN);
    testing::FailSystemCall(SYS_clone, EAGAIN);
    for (const Lane lane : {Lane::kFast, Lane::kCleanup}) {
      Probe probe;
      pool.Submit(
          *own, probe.work, lane, [&](const std::stop_token&) { probe.ran = true; },
          [&](int error) { probe.error = error; });
      own->Run();
      EXPECT_EQ(probe.ran, lane == Lane::kCleanup);
      EXPECT_EQ(probe.error, probe.ran ? 0 : kOverloaded);
    }
  }).join();
}

TEST_P(ThreadPoolTest, WithoutAnyThreadNoJobIsStrandedByOtherCallers) {
  ThreadPool pool;
  auto forbid_threads = [] {
    testing::FailSystemCall(SYS_clone3, EAGAIN);
    testing::FailSystemCall(SYS_clone, EAGAIN);
  };
  auto submit = [&] {
    const std::unique_ptr<Loop> own = NewLoop();
    forbid_threads();
    for (int round = 0; round < 300; ++round) {
      Work work;
      bool ran = false;
      pool.Submit(
          *own, work, round % 2 == 0 ? Lane::kFast : Lane::kCleanup,
          [&](const std::stop_token&) { ran = true; },
          [&](int error) { EXPECT_EQ(error, ran ? 0 : kOverloaded); });
      own->Run();
      EXPECT_EQ(ran, round % 2 == 1);
      EXPECT_EQ(pool.stats().threads, 0U);
    }
  };
  const std::jthread first(submit), second(submit);
}

TEST_P(ThreadPoolTest, EachLoopGetsItsOwnCompletions) {
  ThreadPool pool({.max_threads = 3});
  std::atomic<int> completed = 0;
  auto use = [&] {
    const std::unique_ptr<Loop> own = NewLoop();
    std::deque<Work> works(500);
    for (Work& work : works) {
      pool.Submit(
          *own, work, Lane::kFast, [](const std::stop_token&) {},
          [&](int error) { completed += error == 0 && Loop::Current() == own.get() ? 1 : 0; });
    }
    own->Run();
  };
  {
    const std::jthread first(use), second(use), third(use);
  }
  EXPECT_EQ(completed, 1500);
}

TEST_P(ThreadPoolTest, AStuckAbandonedJobHoldsUpNeitherLoopNorPool) {
  std::latch started(1);
  std::atomic<bool> disposed = false;
  auto* work = new Work;
  {
    ThreadPool pool;
    const std::unique_ptr<Loop> own = NewLoop();
    pool.Submit(
        *own, *work, Lane::kSlow,
        [&](const std::stop_token&) { started.count_down(), gate_.wait(); },
        [](int) { ADD_FAILURE(); });
    started.wait();
    work->Abandon([&disposed, work] { delete work, disposed = true; });
    own->Run();
  }
  EXPECT_FALSE(disposed);
  gate_.count_down();
  while (!disposed) std::this_thread::yield();
}

TEST_P(ThreadPoolTest, AbandonDisposesOnceAtAnyStage) {
  std::atomic<int> disposed = 0;
  std::atomic<int> cleaned = 0;
  constexpr int kRounds = 2000;
  {
    ThreadPool pool({.max_threads = 2});
    for (int round = 0; round < kRounds; ++round) {
      const bool cleanup = round % 2 == 0;
      auto* work = new Work;
      pool.Submit(
          loop(), *work, cleanup ? Lane::kCleanup : Lane::kFast,
          [&cleaned, cleanup](const std::stop_token&) { cleaned += cleanup ? 1 : 0; },
          [](int) { ADD_FAILURE(); });
      for (int spin = 0; spin < round % 41; ++spin) sched_yield();
      if (round % 3 == 0) work->Cancel();
      work->Abandon([&disposed, work] { delete work, ++disposed; });
    }
    EXPECT_FALSE(loop().RunNoWait());
  }
  while (disposed < kRounds) std::this_thread::yield();
  EXPECT_EQ(cleaned, kRounds / 2);
}

TEST_P(ThreadPoolTest, MisuseNamesTheRule) {
  auto with_pending_work = [&](const std::function<void(ThreadPool&)>& misuse) {
    ThreadPool pool;
    Occupy(pool, 1);
    misuse(pool);
  };
  EXPECT_DEATH(with_pending_work([](ThreadPool&) {}), "must outlive work");
  EXPECT_DEATH(with_pending_work([&](ThreadPool&) { probes_[0].work.~Work(); }),
               "before it completes");
}

}  // namespace
}  // namespace weft
