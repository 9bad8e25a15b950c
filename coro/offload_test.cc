#include "weft/coro/offload.h"

#include <atomic>
#include <latch>
#include <memory>
#include <stdexcept>
#include <thread>

#include "gtest/gtest.h"
#include "weft/coro/cancel.h"
#include "weft/coro/combine.h"
#include "weft/coro/testing/each_backend.h"

namespace weft {
namespace {

using testing::ErrnoIn;

WEFT_FIBER_SUITE(OffloadTest);

WEFT_FIBER_TEST(OffloadTest, ReturnsValuesErrorsAndExceptions) {
  EXPECT_FALSE(*Offload(InFiber));
  EXPECT_EQ(**Offload([] { return std::make_unique<int>(4); }), 4);
  EXPECT_EQ(**OffloadOwned([kept = std::make_unique<int>(5)]() mutable { return std::move(kept); }),
            5);
  EXPECT_EQ(Offload([] { return absl::DataLossError("x"); }), absl::DataLossError("x"));
  EXPECT_EQ(Offload([]() -> absl::StatusOr<int> { return absl::DataLossError("x"); }).status(),
            absl::DataLossError("x"));
  auto throws = [] { throw std::range_error("x"); };
  EXPECT_THROW(Offload(throws).IgnoreError(), std::range_error);
  EXPECT_THROW(OffloadOwned(throws).IgnoreError(), std::range_error);
}

WEFT_FIBER_TEST(OffloadTest, RunningWorkIsAskedToStopAndAwaited) {
  const CancelHandle handle;
  const CancelOn block(handle);
  EXPECT_EQ(*Offload([&](const std::stop_token& stop) {
    handle.Cancel();
    while (!stop.stop_requested()) std::this_thread::yield();
    return 7;
  }),
            7);
  EXPECT_EQ(ErrnoIn(Offload([] { ADD_FAILURE(); })), ECANCELED);
  EXPECT_OK(Offload([] {}, Lane::kCleanup));
}

TEST_P(OffloadTest, QueuedWorkIsCancelledAndAFullQueueSaysSo) {
  std::latch gate(1);
  std::atomic<bool> started = false;
  auto occupy = [&] { return Offload([&] { started = true, gate.wait(); }, Lane::kSlow); };
  auto unwanted = [] { return Offload([] { ADD_FAILURE(); }, Lane::kSlow); };
  auto refused = [&] {
    const absl::Status status = unwanted();
    EXPECT_EQ(ErrnoOf(status), kOverloaded);
    EXPECT_EQ(status.message(), "the thread pool is overloaded");
    return status;
  };
  auto probe = [&] {
    testing::WaitUntil([&] { return started.load(); });
    EXPECT_TRUE(absl::IsResourceExhausted(Race(unwanted, refused)));
    gate.count_down();
  };
  testing::RunInFiber([&] { return All(occupy, probe); },
                      Options({.loops = 1, .pool = {.max_threads = 2, .max_queued = 1}}));
}

TEST_P(OffloadTest, ADeadlineWinsOverAHungOwnedCall) {
  const auto gate = std::make_shared<std::latch>(1);
  testing::RunInFiber(
      [&] {
        const CancelHandle handle;
        const CancelOn block(handle);
        EXPECT_EQ(ErrnoIn(OffloadOwned([gate, handle] { handle.Cancel(), gate->wait(); })),
                  ECANCELED);
      },
      Options());
  EXPECT_EQ(gate.use_count(), 2);
  gate->count_down();
  while (gate.use_count() > 1) std::this_thread::yield();
}

WEFT_FIBER_TEST(OffloadTest, OwnedWorkIsFreedWheneverTheDeadlineFalls) {
  const auto token = std::make_shared<int>(3);
  for (int round = 0; round < 500; ++round) {
    const Timeout timeout(absl::Microseconds(round % 50));
    const absl::StatusOr<std::shared_ptr<int>> result = OffloadOwned([token] { return token; });
    ASSERT_TRUE(result.ok() ? *result == token : ErrnoIn(result) == ETIMEDOUT);
  }
  testing::WaitUntil([&] { return token.use_count() == 1; });
}

}  // namespace
}  // namespace weft
