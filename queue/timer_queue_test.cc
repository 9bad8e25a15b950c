#include "weft/queue/timer_queue.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <random>
#include <vector>

#include "gtest/gtest.h"

namespace weft {
namespace {

TEST(TimerQueue, MatchesAModel) {
  for (unsigned seed = 0; seed < 56; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random(seed);
    // Spans of every magnitude up to the seed's, so that all levels and many ties occur.
    auto span = [&] { return random() % (uint64_t{2} << random() % (seed + 1)); };
    std::vector<TimerNode> nodes(40);
    TimerQueue queue;
    std::multimap<uint64_t, TimerNode*> model;
    uint64_t now = span();
    for (int step = 0; step < 1000; ++step) {
      TimerNode& node = nodes[random() % nodes.size()];
      if (random() % 4 == 0) {
        now += span() / 8;
        queue.CollectDue(now);
        for (; !model.empty() && model.begin()->first <= now; model.erase(model.begin())) {
          ASSERT_EQ(queue.PopDue(), model.begin()->second);
        }
        ASSERT_EQ(queue.PopDue(), nullptr);
        ASSERT_GT(queue.NextDeadline(), now);
      } else if (node.queued()) {
        queue.Remove(node);
        std::erase_if(model, [&](const auto& entry) { return entry.second == &node; });
      } else {
        queue.Insert(node, now + span());
        model.emplace(node.deadline(), &node);
      }
      ASSERT_EQ(queue.empty(), model.empty());
      ASSERT_LE(queue.NextDeadline(), model.empty() ? TimerQueue::kNever : model.begin()->first);
    }
    for (TimerNode& node : nodes) queue.Remove(node);
  }
}

TEST(TimerQueue, NextDeadlineIsExactWithoutRemovals) {
  std::mt19937_64 random(1);
  std::vector<TimerNode> nodes(500);
  TimerQueue queue;
  std::vector<uint64_t> deadlines;
  for (TimerNode& node : nodes) queue.Insert(node, deadlines.emplace_back(random()));
  std::ranges::sort(deadlines);
  for (const uint64_t deadline : deadlines) {
    ASSERT_EQ(queue.NextDeadline(), deadline);
    queue.CollectDue(deadline);
    ASSERT_EQ(queue.PopDue()->deadline(), deadline);
  }
}

TEST(TimerQueue, ACollectedNodeCanBeRemoved) {
  TimerQueue queue;
  TimerNode first;
  TimerNode second;
  queue.Insert(first, 5);
  queue.Insert(second, 5);
  queue.CollectDue(5);
  EXPECT_EQ(queue.PopDue(), &first);
  queue.Remove(second);
  EXPECT_TRUE(queue.empty());
}

TEST(TimerQueue, APastDeadlineWaitsForTheNextCollection) {
  TimerQueue queue;
  TimerNode node;
  queue.Insert(node, 1000);
  queue.CollectDue(2000);
  queue.Insert(*queue.PopDue(), 3);
  EXPECT_EQ(queue.PopDue(), nullptr);
  queue.CollectDue(2000);
  EXPECT_EQ(queue.PopDue(), &node);
}

}  // namespace
}  // namespace weft
