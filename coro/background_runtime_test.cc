#include "weft/coro/background_runtime.h"

#include <atomic>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "gtest/gtest.h"
#include "weft/coro/cancel.h"
#include "weft/coro/combine.h"
#include "weft/coro/event.h"
#include "weft/coro/testing/each_backend.h"

namespace weft {
namespace {

WEFT_FIBER_SUITE(BackgroundTest);

TEST_P(BackgroundTest, BackgroundRuntimesTakeCallsFromThreadsAndFromEachOther) {
  const auto first = *BackgroundRuntime::Start(Options());
  const auto second = *BackgroundRuntime::Start(Options());
  std::atomic<int> sum = 0;
  auto use = [&] {
    for (int i = 0; i < 100; ++i)
      sum += **first->Call([&] { return second->Call([] { return std::make_unique<int>(1); }); });
  };
  {
    const std::jthread a(use), b(use);
  }
  EXPECT_EQ(sum, 200);
  EXPECT_THROW(first->Call([] { throw std::range_error(""); }).IgnoreError(), std::range_error);
  EXPECT_TRUE(absl::IsDeadlineExceeded(first->Call([&] {
    const Timeout timeout(absl::Milliseconds(1));
    return second->Call(testing::Forever);
  })));
  EXPECT_TRUE(absl::IsInvalidArgument(BackgroundRuntime::Start({.loops = kMaxLoops + 1}).status()));
}

TEST_P(BackgroundTest, StopCancelsAndWaitsForEverything) {
  const auto runtime = *BackgroundRuntime::Start(Options());
  bool cleaned_up = false;
  EXPECT_OK(runtime->Spawn([] { return absl::DataLossError("affects no other"); }));
  EXPECT_OK(runtime->Spawn([&] { cleaned_up = !testing::Forever().ok(); }));
  Event calling;
  const std::jthread caller([&] {
    EXPECT_TRUE(
        absl::IsCancelled(runtime->Call([&] { return calling.Set(), testing::Forever(); })));
  });
  EXPECT_OK(calling.Wait());
  const std::jthread other_stopper([&] { runtime->Stop(); });
  runtime->Stop();
  EXPECT_TRUE(cleaned_up);
  EXPECT_TRUE(absl::IsFailedPrecondition(runtime->Call([] {})));
}

}  // namespace
}  // namespace weft
