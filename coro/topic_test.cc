#include "weft/coro/topic.h"

#include <array>
#include <memory>
#include <ranges>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "gtest/gtest.h"
#include "weft/coro/cancel.h"
#include "weft/coro/combine.h"
#include "weft/coro/patterns.h"
#include "weft/coro/status.h"
#include "weft/coro/testing/each_backend.h"

namespace weft {
namespace {

WEFT_FIBER_SUITE(TopicTest);

WEFT_FIBER_TEST(TopicTest, InABurstEverySubscriberGetsEverythingInOneOrder) {
  Topic<int> topic({.capacity = 4, .patience = absl::Hours(1)});
  std::array<std::vector<int>, 6> seen;
  auto subscribe = [&](std::vector<int>& values) -> absl::Status {
    Subscription subscription(topic);
    while (values.size() < 1000) {
      WEFT_ASSIGN_OR_RETURN(const auto value, subscription.Receive());
      values.push_back(*value);
    }
    return absl::OkStatus();
  };
  auto publish = [&] {
    testing::WaitUntil([&] { return topic.subscribers() == seen.size(); });
    return ForEach(std::views::iota(0, 1000), {.limit = 4, .all_loops = true},
                   [&](int i) { return topic.Publish(i); });
  };
  EXPECT_OK(All(publish, [&] { return ForEach(seen, {.all_loops = true}, subscribe); }));
  for (const std::vector<int>& values : seen) EXPECT_EQ(values, seen[0]);
  EXPECT_EQ(std::set(seen[0].begin(), seen[0].end()).size(), 1000U);
}

WEFT_FIBER_TEST(TopicTest, AStuckSubscriberIsCancelledAndItsValuesFreed) {
  Topic<std::shared_ptr<int>> topic({.capacity = 2, .patience = absl::Milliseconds(1)});
  const auto value = std::make_shared<int>();
  auto stuck = [&] {
    Subscription subscription(topic);
    EXPECT_TRUE(absl::IsCancelled(testing::Forever()));
    EXPECT_TRUE(subscription.dropped());
    EXPECT_FALSE(subscription.Receive().ok());
  };
  auto publish = [&] {
    for (int i = 0; i < 10; ++i) EXPECT_OK(topic.Publish(value));
  };
  EXPECT_OK(All(stuck, publish));
  EXPECT_EQ(value.use_count(), 1);
  EXPECT_EQ(topic.subscribers(), 0U);
}

WEFT_FIBER_TEST(TopicTest, CancellingPublishesNothingAndLosesNothing) {
  Topic<int> topic({.capacity = 1, .patience = absl::Hours(1)});
  EXPECT_OK(topic.Publish(0));  // To nobody.
  Subscription subscription(topic);
  EXPECT_OK(topic.Publish(1));
  {
    const Timeout timeout(absl::Milliseconds(1));
    EXPECT_TRUE(absl::IsDeadlineExceeded(topic.Publish(2)));
    EXPECT_TRUE(absl::IsDeadlineExceeded(subscription.Receive().status()));
  }
  EXPECT_EQ(**subscription.Receive(), 1);
  EXPECT_OK(topic.Publish(3));
  EXPECT_EQ(**subscription.Receive(), 3);
}

}  // namespace
}  // namespace weft
