#include "weft/queue/inbox.h"

#include <array>
#include <random>
#include <semaphore>
#include <thread>
#include <tuple>
#include <vector>

#include "gtest/gtest.h"

namespace weft {
namespace {

struct Letter : InboxNode {
  int producer = 0;
  int number = 0;
};

TEST(Inbox, MatchesAModel) {
  std::mt19937 random(1);
  std::vector<Letter> items(8);
  Inbox<Letter> inbox;
  std::vector<Letter*> model;
  bool sleeping = false;
  for (int step = 0; step < 20'000; ++step) {
    const unsigned action = random() % 3;
    if (action == 0 && model.size() < items.size()) {
      Letter& item = items[model.size()];
      ASSERT_EQ(inbox.Push(item), sleeping && model.empty());
      model.push_back(&item);
    } else if (sleeping) {
      ASSERT_EQ(inbox.EndSleep(), !model.empty());
      sleeping = false;
    } else if (action == 1) {
      sleeping = inbox.TrySleep();
      ASSERT_EQ(sleeping, model.empty());
    } else {
      std::vector<Letter*> drained;
      auto keep = [&](Letter& item) { drained.push_back(&item); };
      sleeping = random() % 2 == 0;
      sleeping ? inbox.DrainAndSleep(keep) : inbox.Drain(keep);
      ASSERT_EQ(drained, model);
      model.clear();
    }
    ASSERT_EQ(inbox.empty(), model.empty());
  }
  inbox.Drain([](Letter&) {});
}

TEST(Inbox, KeepsEachProducersOrderAndLosesNoWakeUp) {
  constexpr int kProducers = 4;
  constexpr int kEach = 20'000;
  std::vector<Letter> items(size_t{kProducers} * kEach);
  Inbox<Letter> inbox;
  std::counting_semaphore<> wake(0);
  std::array<std::jthread, kProducers> producers;
  for (int producer = 0; producer < kProducers; ++producer) {
    producers[producer] = std::jthread([&, producer] {
      for (int number = 0; number < kEach; ++number) {
        Letter& item = items[producer * kEach + number];
        item.producer = producer;
        item.number = number;
        if (inbox.Push(item)) wake.release();
      }
    });
  }
  std::array<int, kProducers> expected{};
  for (size_t received = 0; received < items.size();) {
    if (inbox.TrySleep()) {
      wake.acquire();
      EXPECT_TRUE(inbox.EndSleep());
    }
    inbox.Drain([&](Letter& item) {
      EXPECT_EQ(item.number, expected[item.producer]++);
      ++received;
    });
  }
  EXPECT_FALSE(wake.try_acquire());
}

TEST(Inbox, AnItemPushedWhileDrainingWaitsForTheNextDrain) {
  Inbox<Letter> inbox;
  Letter item;
  std::ignore = inbox.Push(item);
  inbox.Drain([&](Letter& again) {
    ++again.number;
    std::ignore = inbox.Push(again);
  });
  EXPECT_EQ(item.number, 1);
  EXPECT_FALSE(inbox.empty());
  inbox.Drain([](Letter&) {});
}

}  // namespace
}  // namespace weft
