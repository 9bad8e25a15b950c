#include "weft/coro/channel.h"

#include <array>
#include <atomic>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <random>
#include <string>
#include <thread>
#include <tuple>
#include <utility>
#include <vector>

#include "gtest/gtest.h"
#include "weft/coro/cancel.h"
#include "weft/coro/combine.h"
#include "weft/coro/offload.h"
#include "weft/coro/per_loop.h"
#include "weft/coro/stats.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/loop/testing/process_state.h"

namespace weft {
namespace {

using testing::ErrnoIn;

WEFT_FIBER_SUITE(ChannelTest);

TEST(Channel, TryCallsMatchAModel) {
  std::minstd_rand random(1);
  for (size_t capacity = 0; capacity < 5; ++capacity) {
    Channel<int> channel(capacity);
    std::deque<int> model;
    for (int step = 0; step < 500; ++step) {
      const bool closed = step >= 480;
      if (closed) channel.Close();
      if (random() % 2 == 0) {
        const bool fits = !closed && model.size() < capacity;
        ASSERT_EQ(channel.TrySend(step), fits     ? TryResult::kDone
                                         : closed ? TryResult::kClosed
                                                  : TryResult::kWouldWait);
        if (fits) model.push_back(step);
      } else if (std::optional<int> value; model.empty()) {
        ASSERT_EQ(channel.TryReceive(value), closed ? TryResult::kClosed : TryResult::kWouldWait);
      } else {
        ASSERT_EQ(channel.TryReceive(value), TryResult::kDone);
        ASSERT_EQ(value, model.front());
        model.pop_front();
      }
      ASSERT_EQ(channel.size(), model.size());
    }
  }
}

WEFT_FIBER_TEST(ChannelTest, WaitingSendersKeepTheirOrder) {
  for (const size_t capacity : {0, 1}) {
    Channel<char> channel(capacity);
    std::string order;
    auto send = [&](char value) { return [&channel, value] { return channel.Send(value); }; };
    EXPECT_OK(All(send('a'), send('b'), send('c'), [&] {
      EXPECT_EQ(channel.TrySend('x'), TryResult::kWouldWait);
      while (order.size() < 3) order += channel.Receive()->value();
    }));
    EXPECT_EQ(order, "abc");
  }
}

WEFT_FIBER_TEST(ChannelTest, CloseFailsSendersAndLetsReceiversDrain) {
  Channel<std::unique_ptr<int>> full(1), empty;
  EXPECT_OK(full.Send(std::make_unique<int>(1)));
  auto kept = std::make_unique<int>(2);
  EXPECT_OK(All([&] { EXPECT_EQ(ErrnoIn(full.Send(std::move(kept))), EPIPE); },
                [&] { EXPECT_EQ(*empty.Receive(), std::nullopt); },
                [&] { full.Close(), empty.Close(); }));
  EXPECT_NE(kept, nullptr);
  EXPECT_EQ(*full.Receive()->value(), 1);
  EXPECT_EQ(*full.Receive(), std::nullopt);
}

WEFT_FIBER_TEST(ChannelTest, SelectParksAndTakesExactlyOne) {
  Channel<int> a(1), b(1), out;
  std::optional<int> from_a, from_b;
  int value = 9;
  auto select = [&] {
    return Select(a.Receiving(from_a), b.Receiving(from_b), out.Sending(value));
  };
  EXPECT_EQ(*TrySelect(a.Receiving(from_a), out.Sending(value)), std::nullopt);
  EXPECT_OK(All([&] { EXPECT_EQ(*select(), 1U); },
                [&] {
                  const uint64_t switches = StatsOf(Runtime::Current()).loops[0].fibers.switches;
                  EXPECT_OK(Sleep(absl::Milliseconds(5)));
                  EXPECT_LE(StatsOf(Runtime::Current()).loops[0].fibers.switches - switches, 2U);
                  EXPECT_OK(b.Send(2));
                  EXPECT_OK(a.Send(1));
                  EXPECT_EQ(out.TryReceive(from_a), TryResult::kWouldWait);
                }));
  EXPECT_EQ(from_b, 2);
  EXPECT_EQ(a.size(), 1U);
  EXPECT_EQ(*TrySelect(out.Sending(value), a.Receiving(from_a)), 1U);

  out.Close();
  EXPECT_EQ(ErrnoIn(select()), EPIPE);
  EXPECT_EQ(*Select(a.Receiving(from_a), out.Receiving(from_b)), 1U);
  EXPECT_EQ(from_b, std::nullopt);
}

WEFT_FIBER_TEST(ChannelTest, SelectDoesNotPairWithItself) {
  Channel<int> channel;
  std::optional<int> received;
  int value = 1;
  const Timeout timeout(absl::Milliseconds(1));
  EXPECT_EQ(ErrnoIn(Select(channel.Sending(value), channel.Receiving(received))), ETIMEDOUT);
}

WEFT_FIBER_TEST(ChannelTest, ReadyChannelsStarveNeitherEachOtherNorTimers) {
  Channel<int> a, b, c;
  for (Channel<int>* channel : {&a, &b, &c}) channel->Close();
  std::array<int, 3> counts{};
  std::optional<int> value;
  auto choose = [&] { return Select(a.Receiving(value), b.Receiving(value), c.Receiving(value)); };
  for (int i = 0; i < 3000; ++i) ++counts[*choose()];
  for (const int count : counts) EXPECT_GT(count, 800);
  auto hog = [&] {
    while (choose().ok()) {
    }
  };
  EXPECT_OK(Race(hog, [] { return Sleep(absl::Milliseconds(1)); }));
}

// Senders and receivers on both loops and on plain threads, with timeouts that fall all over.
WEFT_FIBER_TEST(ChannelTest, NoValueIsLostOrRepeatedUnderCancellation) {
  using Box = std::unique_ptr<size_t>;
  constexpr size_t kEach = 1500;
  Channel<Box> rendezvous, buffered(2);
  std::vector<std::atomic<int>> received(3 * kEach);
  auto limit = [](size_t round) { return absl::Microseconds(round % 37); };
  auto send = [&](size_t first) {
    for (size_t i = first, round = 0; i < first + kEach; ++i) {
      for (Box box = std::make_unique<size_t>(i); box != nullptr; ++round) {
        std::optional<Timeout> timeout;
        if (InFiber()) timeout.emplace(limit(round));
        const bool sent = round % 2 == 0
                              ? Select(rendezvous.Sending(box), buffered.Sending(box)).ok()
                              : buffered.Send(std::move(box)).ok();
        ASSERT_EQ(sent, box == nullptr);  // NOLINT(bugprone-use-after-move): only on success.
      }
    }
  };
  auto receive = [&] {
    for (size_t round = 0;; ++round) {
      std::optional<Timeout> timeout;
      if (InFiber()) timeout.emplace(limit(round));
      std::optional<Box> first, second;
      const bool chose = Select(buffered.Receiving(first), rendezvous.Receiving(second)).ok();
      ASSERT_LE(first.has_value() + second.has_value(), chose ? 1 : 0);
      if (chose && !first && !second) return;
      if (chose) ++received[first ? **first : **second];
    }
  };
  {
    const std::jthread plain_receiver(receive);
    EXPECT_OK(WithScope([&](Scope& receivers) {
      for (const size_t loop : {0, 1}) EXPECT_OK(receivers.Spawn({.loop = loop}, receive));
      EXPECT_OK(WithScope([&](Scope& senders) {
        for (const size_t loop : {0, 1})
          EXPECT_OK(senders.Spawn({.loop = loop}, [&, loop] { send(loop * kEach); }));
        return Offload([&] { send(2 * kEach); });
      }));
      buffered.Close();
    }));
  }
  for (const std::atomic<int>& count : received) ASSERT_EQ(count, 1);
}

WEFT_FIBER_TEST(ChannelTest, AWokenReceiverMayDestroyTheChannel) {
  for (int round = 0; round < 300; ++round) {
    auto channel = std::make_unique<Channel<int>>(round % 3);
    const std::jthread sender([&raw = *channel] {
      for (int i = 0; i < 3; ++i) EXPECT_OK(raw.Send(i));
    });
    for (int i = 0; i < 3; ++i) EXPECT_EQ(*channel->Receive(), i);
    channel.reset();
  }
}

// Both ends are busy at once, so they pass between one lock, spinning and both locks.
WEFT_FIBER_TEST(ChannelTest, StreamsBetweenLoopsKeepEachSendersOrder) {
  constexpr int kEach = 4000;
  for (const size_t capacity : {0, 1, 7, 128}) {
    Channel<std::pair<int, std::unique_ptr<int>>> channel(capacity);
    auto send = [&](int sender) {
      for (int i = 0; i < kEach; ++i) EXPECT_OK(channel.Send({sender, std::make_unique<int>(i)}));
    };
    std::array<int, 2> next{};
    auto receive = [&] {
      for (int i = 0; i < 2 * kEach; ++i) {
        const auto [sender, value] = channel.Receive().value().value();
        ASSERT_EQ(*value, next.at(sender)++);
        ASSERT_LE(channel.size(), capacity);
      }
    };
    EXPECT_OK(All([&] { return CallOn(1, [&] { send(0); }); },
                  [&] { return Offload([&] { send(1); }); }, receive));
  }
}

TEST(ChannelBuffer, AlignsItsValuesAndDestroysThoseThatAreLeft) {
  struct alignas(256) Wide {
    explicit Wide(std::shared_ptr<int> its_count) : count(std::move(its_count)) {}
    Wide(Wide&& other) noexcept : count(std::move(other.count)) {
      EXPECT_EQ(reinterpret_cast<uintptr_t>(this) % alignof(Wide), 0U);
    }
    std::shared_ptr<int> count;
  };
  const auto count = std::make_shared<int>();
  {
    Channel<Wide> channel(6);
    std::optional<Wide> value;
    for (int i = 0; i < 9; ++i) {
      ASSERT_EQ(channel.TrySend(Wide(count)), TryResult::kDone);
      if (i % 2 == 0) continue;
      ASSERT_EQ(channel.TryReceive(value), TryResult::kDone);
    }
    EXPECT_EQ(count.use_count(), 7);
  }
  EXPECT_EQ(count.use_count(), 1);
}

WEFT_FIBER_TEST(ChannelTest, PingPongDoesNotAllocate) {
  Channel<int> ping, pong(1);
  auto echo = [&] {
    while (const std::optional<int> value = *ping.Receive()) pong.Send(*value).IgnoreError();
  };
  size_t during = 0;
  EXPECT_OK(All(echo, [&] {
    during = testing::Allocations();
    for (int i = 0; i < 100; ++i) ASSERT_TRUE(ping.Send(i).ok() && *pong.Receive() == i);
    during = testing::Allocations() - during;
    ping.Close();
  }));
  EXPECT_EQ(during, 0U);
}

WEFT_FIBER_TEST(ChannelTest, SelectChoosesEvenlyAmongThoseThatAreReady) {
  std::array<Channel<int>, 16> channels;
  std::optional<int> value;
  std::array<int, 16> wins{};
  for (const size_t ready : {3, 4, 5}) channels[ready].Close();
  for (int round = 0; round < 3000; ++round) {
    auto choose = [&](auto&... each) {
      return round % 2 == 0 ? *Select(each.Receiving(value)...)
                            : TrySelect(each.Receiving(value)...)->value();
    };
    ++wins[std::apply(choose, channels)];
  }
  for (const size_t ready : {3, 4, 5}) EXPECT_NEAR(wins[ready], 1000, 100);
}

TEST(ChannelBuffer, GrowsAsNeededAndKeepsItsOrder) {
  Channel<std::unique_ptr<int>> channel(SIZE_MAX);
  std::optional<std::unique_ptr<int>> value;
  int sent = 0;
  for (int received = 0; received < 1000; ++received) {
    for (int i = 0; i < 3; ++i)
      ASSERT_EQ(channel.TrySend(std::make_unique<int>(sent++)), TryResult::kDone);
    ASSERT_EQ(channel.TryReceive(value), TryResult::kDone);
    ASSERT_EQ(*value.value(), received);
  }
}

WEFT_FIBER_TEST(ChannelTest, BatchesKeepTheirOrderAtAnyCapacity) {
  for (const size_t capacity : {0, 1, 100, 5000}) {
    Channel<std::unique_ptr<int>> channel(capacity);
    auto send = [&] {
      std::vector<std::unique_ptr<int>> batch;
      for (int next = 0; next < 3000;) {
        for (int left = next % 700 + 1; left > 0 && next < 3000; --left)
          batch.push_back(std::make_unique<int>(next++));
        EXPECT_OK(channel.SendAll(batch));
        EXPECT_TRUE(batch.empty());
      }
      channel.Close();
    };
    std::vector<std::unique_ptr<int>> received;
    EXPECT_OK(All([&] { return CallOn(1, send); },
                  [&] {
                    for (size_t most = 1, count = 1; count > 0; ++most) {
                      count = channel.ReceiveSome(received, most).value();
                      EXPECT_LE(count, most);
                    }
                  }));
    ASSERT_EQ(received.size(), 3000U);
    for (int i = 0; i < 3000; ++i) ASSERT_EQ(*received[i], i);
  }
}

WEFT_FIBER_TEST(ChannelTest, ABatchThatFailsLeavesWhatWasNotSent) {
  Channel<std::string> channel(2);
  std::vector<std::string> values = {"a", "b", "c", "d"};
  std::vector<std::string> received;
  {
    const Timeout timeout(absl::Milliseconds(1));
    EXPECT_TRUE(absl::IsDeadlineExceeded(channel.SendAll(values)));
    EXPECT_TRUE(absl::IsDeadlineExceeded(channel.ReceiveSome(received).status()));
  }
  channel.Close();
  EXPECT_EQ(ErrnoOf(channel.SendAll(values)), EPIPE);
  EXPECT_EQ(values, (std::vector<std::string>{"c", "d"}));
  EXPECT_EQ(channel.ReceiveSome(received).value(), 2U);
  EXPECT_EQ(channel.ReceiveSome(received).value(), 0U);
  EXPECT_EQ(received, (std::vector<std::string>{"a", "b"}));
}

}  // namespace
}  // namespace weft
