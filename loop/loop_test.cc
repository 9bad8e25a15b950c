#include "weft/loop/loop.h"

#include <atomic>
#include <memory>
#include <semaphore>
#include <string>
#include <thread>
#include <vector>

#include "absl/time/clock.h"
#include "gtest/gtest.h"
#include "weft/loop/testing/backends.h"
#include "weft/loop/testing/process_state.h"
#include "weft/loop/timer.h"

namespace weft {
namespace {

using testing::LoopTest;
WEFT_ON_EACH_BACKEND_AND_SIM(LoopTest);

TEST_P(LoopTest, ATurnRunsItsPhasesInOrder) {
  std::string order;
  Task deferred, posted;
  Timer timer;
  Operation operation;
  Descriptor closed;
  loop().Defer(deferred, [&] { order += "deferred"; });
  timer.StartAt(loop(), Instant::Past(), [&] { order += "timer "; });
  loop().Post(posted, [&] { order += "post "; });
  loop().Start(operation, IoRequest::Close(closed), [&](IoResult) {
    EXPECT_EQ(Loop::Current(), &loop());
    order += "completion ";
  });
  EXPECT_FALSE(loop().RunOnce());
  EXPECT_EQ(order, "completion post timer deferred");
  EXPECT_EQ(Loop::Current(), nullptr);
}

TEST_P(LoopTest, StopLeavesWorkForTheNextRun) {
  bool fired = false;
  Timer first, second;
  first.StartAt(loop(), Instant::Past(), [&] {
    loop().Stop();
    second.StartAt(loop(), Instant::Past(), [&] { fired = true; });
  });
  loop().Run();
  EXPECT_FALSE(fired);
  loop().Run();
  EXPECT_TRUE(fired);
}

TEST_P(LoopTest, RunningWithoutWorkOrWithoutWaitingReturns) {
  EXPECT_FALSE(loop().RunOnce());
  const Loop::Hold hold(loop());
  EXPECT_TRUE(loop().RunNoWait());
}

TEST_P(LoopTest, AWithdrawnTaskDoesNotRun) {
  Task first, second, third;
  int runs = 0;
  loop().Post(first, [&] { ++runs, loop().Withdraw(second); });
  loop().Post(second, [] { ADD_FAILURE(); });
  loop().Post(third, [] { ADD_FAILURE(); });
  loop().Withdraw(third);
  loop().Run();
  EXPECT_EQ(runs, 1);
}

TEST_P(LoopTest, NoWakeUpIsLost) {
  constexpr int kRounds = 10'000;
  const Loop::Hold hold(loop());
  // With one, no later post can make up for a lost wake-up.
  for (const int count : {1, 3}) {
    const uint64_t turns = loop().turns();
    int received = 0;
    std::vector<std::jthread> producers(count);
    for (std::jthread& producer : producers) {
      producer = std::jthread([&] {
        Task task;
        std::atomic<int> answered = 0;
        for (int round = 1; round <= kRounds; ++round) {
          loop().Post(task, [&] {
            ++received;
            answered.fetch_add(1, std::memory_order_release);
          });
          while (answered.load(std::memory_order_acquire) != round) std::this_thread::yield();
        }
      });
    }
    RunUntil([&] { return received == count * kRounds; });
    EXPECT_LE(loop().turns() - turns, 2U * count * kRounds + 2);
  }
}

TEST_P(LoopTest, ALoopMayBeDestroyedAsSoonAsAPostHasRun) {
  const size_t baseline = testing::OpenDescriptors();
  for (int round = 0; round < 200; ++round) {
    std::unique_ptr<Loop> brief = NewLoop(8);  // Leaves locked memory for other tests.
    std::jthread poster([target = brief.get()] { target->Post([target] { target->Stop(); }); });
    {
      const Loop::Hold hold(*brief);
      brief->Run();
    }
    brief.reset();
  }
  EXPECT_EQ(testing::OpenDescriptors(), baseline);
}

// Its poster stops between publishing and waking, while the loop wakes for another reason.
class SlowToWake : public Backend {
 public:
  explicit SlowToWake(std::atomic<bool>& woke) : woke_(woke) {}
  ~SlowToWake() override { EXPECT_TRUE(woke_); }

  std::string_view name() const override { return "slow"; }
  Host& host() override { return Host::Kernel(); }
  Instant Now() override { return Instant::FromNanos(1); }
  IoResult Start(Operation&) override { return Errno{ENOSYS}; }
  void Cancel(Operation&) override {}
  void Wait(Instant deadline) override {
    if (deadline == Instant::Past()) return;
    asleep.release();
    waking_.acquire();
  }
  void Wake() override {
    std::atomic<bool>& woke = woke_;
    waking_.release();
    absl::SleepFor(absl::Milliseconds(20));
    woke = true;
  }

  std::binary_semaphore asleep{0};

 private:
  std::atomic<bool>& woke_;
  std::binary_semaphore waking_{0};
};

TEST(LoopLifetime, DestructionWaitsForAPosterThatIsStillWakingIt) {
  std::atomic<bool> woke = false;
  auto backend = std::make_unique<SlowToWake>(woke);
  std::binary_semaphore& asleep = backend->asleep;
  auto loop = std::make_unique<Loop>(std::move(backend));
  bool ran = false;
  const std::jthread poster([&, target = loop.get()] {
    asleep.acquire();
    target->Post([&ran] { ran = true; });
  });
  {
    const Loop::Hold hold(*loop);
    while (!ran) loop->RunOnce();  // NOLINT(bugprone-infinite-loop): the post sets it.
  }
  loop.reset();
}

TEST_P(LoopTest, DestructionDropsTasksWithoutRunningOrLeakingThem) {
  auto token = std::make_shared<int>();
  Task task;
  std::unique_ptr<Loop> brief = NewLoop();
  brief->Post([token] { ADD_FAILURE(); });
  brief->Post(task, [] { ADD_FAILURE(); });
  brief.reset();
  EXPECT_EQ(token.use_count(), 1);
}

TEST_P(LoopTest, RunningFromACallbackNamesTheRule) {
  auto reenter = [&] {
    loop().Post([&] { loop().RunOnce(); });
    loop().Run();
  };
  EXPECT_DEATH(reenter(), "cannot be run from its own callback");
}

}  // namespace
}  // namespace weft
