#include <poll.h>
#include <unistd.h>

#include <array>
#include <thread>
#include <vector>

#include "gtest/gtest.h"
#include "weft/loop/testing/backends.h"
#include "weft/loop/timer.h"

namespace weft {
namespace {

using testing::Recorded;

class EmbeddingTest : public testing::LoopTest {
 protected:
  bool Ready(int timeout_ms) {
    pollfd entry{.fd = *loop().EmbeddingFd(), .events = POLLIN};
    return TEMP_FAILURE_RETRY(poll(&entry, 1, timeout_ms)) == 1;
  }
  // The foreign loop: it turns Weft's only when told to.
  template <typename Condition>
  void Drive(Condition done) {
    while (!done() && Ready(-1)) loop().RunNoWait();
  }
  // The descriptor must not stay ready. Besides a few turns of leftover work, it may be ready once
  // or twice for nothing: the kernel can put off a ring's eventfd signal for an RCU grace period,
  // and so deliver it milliseconds after the completion was reaped.
  void ExpectQuiet() {
    constexpr int kMaxTurns = 5;
    int turns = 0;
    for (; turns <= kMaxTurns && Ready(2); ++turns) loop().RunNoWait();
    EXPECT_LE(turns, kMaxTurns);
  }
};
WEFT_ON_EACH_BACKEND(EmbeddingTest);

TEST_P(EmbeddingTest, BecomesReadyForATimerStartedBetweenTurns) {
  ExpectQuiet();
  Timer late, soon;
  late.Start(loop(), absl::Hours(1), [] {});
  ExpectQuiet();
  for (const int millis : {2, 0, 1}) {
    const uint64_t turns = loop().turns();
    soon.Start(loop(), absl::Milliseconds(millis), [] {});
    Drive([&] { return !soon.active(); });
    EXPECT_LE(loop().turns() - turns, 2U);
    ExpectQuiet();
  }
}

TEST_P(EmbeddingTest, BecomesReadyForPostsAndDeferredTasks) {
  int runs = 0;
  Task task;
  for (int round = 1; round <= 300; ++round) {
    std::jthread poster;
    if (round % 3 == 0) loop().Post(task, [&] { ++runs; });
    if (round % 3 == 1) loop().Defer(task, [&] { ++runs; });
    if (round % 3 == 2) poster = std::jthread([&] { loop().Post(task, [&] { ++runs; }); });
    Drive([&] { return runs == round; });
  }
  ExpectQuiet();
}

TEST_P(EmbeddingTest, BecomesReadyForIoAndItsCancellation) {
  testing::Connection connection = Connect();
  std::array<char, 8> buffer;
  ExpectQuiet();
  Recorded read;
  for (int round = 1; round <= 4; ++round) {
    // Started inside a turn, and outside.
    auto start = [&] { read.Start(loop(), IoRequest::Read(connection.near, buffer)); };
    if (round % 2 == 0) loop().Post(start);
    if (round % 2 == 1) start();
    ExpectQuiet();
    if (round <= 2) ASSERT_EQ(write(connection.far.fd(), "x", 1), 1);
    if (round > 2) loop().Cancel(read.operation);
    Drive([&] { return read.completions == round; });
    EXPECT_EQ(read.result.error(), round <= 2 ? 0 : ECANCELED);
  }
  ExpectQuiet();
}

TEST_P(EmbeddingTest, StaysReadyUntilABurstIsAllDelivered) {
  ReplaceLoop(2);
  std::vector<testing::Connection> connections(100);
  for (testing::Connection& connection : connections) connection = Connect();
  std::vector<Recorded> reads(connections.size());
  char byte = 0;
  for (size_t i = 0; i < reads.size(); ++i) {
    reads[i].Start(loop(), i % 2 == 0 ? IoRequest::Read(connections[i].near, {&byte, 1})
                                      : IoRequest::Poll(connections[i].near.fd(), POLLIN));
  }
  ExpectQuiet();
  for (testing::Connection& connection : connections)
    ASSERT_EQ(write(connection.far.fd(), "x", 1), 1);
  for (Recorded& read : reads) Drive([&] { return read.completions == 1; });
  ExpectQuiet();
}

TEST_P(EmbeddingTest, CanStillBeRunDirectly) {
  ExpectQuiet();
  Timer timer;
  timer.Start(loop(), absl::Milliseconds(1), [] {});
  loop().Run();
  EXPECT_FALSE(timer.active());
  std::thread([&] { loop().Post([] {}); }).join();
  EXPECT_TRUE(Ready(-1));
}

}  // namespace
}  // namespace weft
