#include "weft/loop/timer.h"

#include <memory>
#include <thread>
#include <vector>

#include "absl/time/clock.h"
#include "gtest/gtest.h"
#include "weft/loop/testing/backends.h"

namespace weft {
namespace {

using TimerTest = testing::LoopTest;
WEFT_ON_EACH_BACKEND_AND_SIM(TimerTest);

TEST_P(TimerTest, NeverFiresEarlyAndDoesNotSpin) {
  // On a new thread, as the kernel interrupts a thread's sleep once for each ring that it has
  // closed.
  std::thread([] {
    const std::unique_ptr<Loop> own = NewLoop();
    for (const int micros : {1, 30, 400, 999, 2500}) {
      own->RunNoWait();
      absl::SleepFor(absl::Milliseconds(3));  // Would make a cached clock stale.
      const Instant start = own->Now();
      const uint64_t turns = own->turns();
      Instant fired;
      Timer timer;
      timer.Start(*own, absl::Microseconds(micros), [&] { fired = own->Now(); });
      own->Run();
      EXPECT_GE(fired - start, absl::Microseconds(micros));
      EXPECT_LE(own->turns() - turns, 3U);
    }
  }).join();
}

TEST_P(TimerTest, ExtremeDelaysSaturate) {
  std::vector<int> fired;
  Timer past, zero, hour, huge, never;
  never.Start(loop(), absl::InfiniteDuration(), [&] { fired.push_back(5); });
  huge.Start(loop(), absl::Hours(24 * 365 * 1000), [&] { fired.push_back(4); });
  hour.Start(loop(), absl::Hours(1), [&] { fired.push_back(3); });
  zero.Start(loop(), absl::ZeroDuration(), [&] { fired.push_back(2); });
  past.Start(loop(), -absl::InfiniteDuration(), [&] { fired.push_back(1); });
  Settle();
  EXPECT_EQ(fired, (std::vector{1, 2}));
  EXPECT_EQ(huge.deadline(), Instant::Never());
}

TEST_P(TimerTest, AnEarlierTimerShortensTheSleep) {
  Timer late, soon;
  late.Start(loop(), absl::Hours(1), [] {});
  for (int round = 0; round < 3; ++round) {
    soon.Start(loop(), absl::Milliseconds(1), [&] { loop().Stop(); });
    loop().Run();
    EXPECT_FALSE(soon.active());
  }
}

TEST_P(TimerTest, ADueTimerThatIsDestroyedDoesNotFire) {
  Timer first;
  auto second = std::make_unique<Timer>();
  first.StartAt(loop(), Instant::Past(), [&] { second.reset(); });
  second->StartAt(loop(), Instant::Past(), [] { ADD_FAILURE(); });
  loop().Run();
  EXPECT_EQ(second, nullptr);
}

TEST_P(TimerTest, ATimerThatRearmsAtOnceFiresOnceATurn) {
  struct Rearming {
    void Arm() {
      timer.StartAt(loop, Instant::Past(), [this] { ++count, Arm(); });
    }
    Loop& loop;
    Timer timer;
    int count = 0;
  } rearming{loop()};
  rearming.Arm();
  for (int turn = 1; turn <= 3; ++turn) {
    loop().RunOnce();
    EXPECT_EQ(rearming.count, turn);
  }

  if (simulated()) return;  // Its time stands still meanwhile.
  testing::Connection connection = Connect();
  char byte = 0;
  Operation read;
  loop().Start(read, IoRequest::Read(connection.near, {&byte, 1}),
               [this](IoResult) { loop().Stop(); });
  SendBehindTheLoop(connection.far, "x");
  loop().Run();
  EXPECT_EQ(byte, 'x');
}

// A back end with nothing but a clock, which jumps instead of sleeping.
class FakeClock : public Backend {
 public:
  std::string_view name() const override { return "fake"; }
  Host& host() override { return Host::Kernel(); }
  Instant Now() override { return now; }
  IoResult Start(Operation&) override { return Errno{ENOSYS}; }
  void Cancel(Operation&) override {}
  void Wait(Instant deadline) override { now = std::max(now, deadline); }
  void Wake() override {}

  Instant now;
};

TEST(RepeatingTimer, DoesNotDriftAndMergesMissedTicks) {
  auto backend = std::make_unique<FakeClock>();
  FakeClock& clock = *backend;
  Loop loop(std::move(backend));
  std::vector<int64_t> ticks;
  Timer timer;
  timer.StartRepeating(loop, absl::Nanoseconds(10), [&] {
    ticks.push_back(clock.now.nanos());
    clock.now = clock.now + absl::Nanoseconds(ticks.size() == 3 ? 55 : 3);
    if (ticks.size() == 6) timer.Stop();
  });
  loop.Run();
  EXPECT_EQ(ticks, (std::vector<int64_t>{10, 20, 30, 85, 90, 100}));
}

TEST_P(TimerTest, ANewLoopsFirstTurnSleepsUntilIt) {
  // On a new thread, as the end of a ring interrupts the one that made it some time later.
  std::thread([] {
    const std::unique_ptr<Loop> loop = NewLoop();
    bool fired = false;
    Timer timer;
    timer.Start(*loop, absl::Milliseconds(5), [&] { fired = true; });
    loop->RunOnce();
    EXPECT_TRUE(fired);
  }).join();
}

}  // namespace
}  // namespace weft
