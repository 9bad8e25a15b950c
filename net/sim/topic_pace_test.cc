// Who sets a Topic's pace and who is dropped, in virtual time.

#include <algorithm>
#include <cstddef>
#include <memory>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/time/time.h"
#include "gtest/gtest.h"
#include "weft/coro/cancel.h"
#include "weft/coro/combine.h"
#include "weft/coro/fiber.h"
#include "weft/coro/patterns.h"
#include "weft/coro/scope.h"
#include "weft/coro/status.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/coro/topic.h"
#include "weft/net/sim/for_seeds.h"
#include "weft/net/sim/testing.h"

namespace weft::sim {
namespace {

// A sixteenth of the default capacity, and so of every rate.
constexpr TopicOptions kSmallTopic{.capacity = 64};

struct Audience {
  // Takes `per_second` values until it is dropped or cancelled. Zero takes none.
  void Read(double per_second) {
    Subscription subscription(topic);
    while (per_second > 0 && subscription.Receive().ok())
      Sleep(absl::Seconds(1) / per_second).IgnoreError();
    testing::Forever().IgnoreError();
    dropped += subscription.dropped() ? 1 : 0;
  }

  // Another such reader joins twice a second.
  absl::Status KeepJoining(double per_second) {
    return WithScope([&](Scope& scope) -> absl::Status {
      for (;;) {
        WEFT_RETURN_IF_ERROR(scope.Spawn([this, per_second] { Read(per_second); }));
        WEFT_RETURN_IF_ERROR(Sleep(absl::Milliseconds(500)));
      }
    });
  }

  // Runs `publish` beside `others` and a reader that keeps up, and returns how many that one got.
  int Beside(absl::FunctionRef<absl::Status()> others, absl::FunctionRef<absl::Status()> publish) {
    int received = 0;
    auto keep_up = [&] {
      Subscription subscription(topic);
      for (; subscription.Receive().ok(); ++received)
        most_held = std::max(most_held, value.use_count());
      EXPECT_FALSE(subscription.dropped());
    };
    EXPECT_OK(WithService([&] { return All(keep_up, others); },
                          [&] {
                            WEFT_RETURN_IF_ERROR(Sleep(absl::Milliseconds(1)));
                            publish().IgnoreError();
                            return Sleep(absl::Milliseconds(1));
                          }));
    return received;
  }

  // A feed that never makes up for time that it has lost.
  absl::Status Feed(int per_second, absl::Duration length) {
    const Timeout timeout(length);
    for (;;) {
      for (int i = 0; i < per_second / 100; ++i) WEFT_RETURN_IF_ERROR(topic.Publish(value));
      WEFT_RETURN_IF_ERROR(Sleep(absl::Milliseconds(10)));
    }
  }

  absl::Status Burst(int count, absl::Duration work_per_value = {}) {
    for (int i = 0; i < count; ++i) {
      Burn(work_per_value);
      WEFT_RETURN_IF_ERROR(topic.Publish(value));
    }
    return absl::OkStatus();
  }

  const std::shared_ptr<int> value = std::make_shared<int>();
  Topic<std::shared_ptr<int>> topic{kSmallTopic};
  int dropped = 0;
  long most_held = 0;
};

void WithAudience(absl::FunctionRef<void(Audience&)> body) {
  ForSeeds(2, [&](Simulation& sim) {
    return sim.Run([&] {
      Audience audience;
      body(audience);
      EXPECT_LE(audience.most_held, kSmallTopic.max_backlog + 3);
      return absl::OkStatus();
    });
  });
}

TEST(TopicPace, NoOtherReaderSlowsASteadyFeed) {
  for (const int rate : {1000, 10'000}) {
    for (const double others_take : {0, 12, 200}) {
      WithAudience([&](Audience& audience) {
        const int received = audience.Beside([&] { return audience.KeepJoining(others_take); },
                                             [&] { return audience.Feed(rate, absl::Seconds(6)); });
        EXPECT_GE(received, 0.95 * 6 * rate) << others_take;
        EXPECT_GT(audience.dropped, 0);
      });
    }
  }
}

TEST(TopicPace, NewcomersThatNeverReadCannotHurryTheOnlyReaderOut) {
  WithAudience([](Audience& audience) {
    auto read = [&] {
      Subscription subscription(audience.topic);
      while (subscription.Receive().ok()) Sleep(absl::Milliseconds(20)).IgnoreError();
      EXPECT_FALSE(subscription.dropped());
    };
    EXPECT_OK(WithService([&] { return All(read, [&] { return audience.KeepJoining(0); }); },
                          [&] {
                            WEFT_RETURN_IF_ERROR(Sleep(absl::Seconds(1)));
                            return audience.Burst(15'000);
                          }));
  });
}

TEST(TopicPace, ABurstLosesNoReaderThatKeepsGoing) {
  // Computing does not make a feed steady.
  for (const absl::Duration work : {absl::ZeroDuration(), absl::Microseconds(100)}) {
    WithAudience([&](Audience& audience) {
      int taken = 0;
      auto slower = [&] {
        Subscription subscription(audience.topic);
        while (subscription.Receive().ok())
          Sleep(absl::Microseconds(++taken % 10 == 0 ? 5000 : 0)).IgnoreError();
        EXPECT_FALSE(subscription.dropped());
      };
      const int received = audience.Beside([&] { return All(slower, [&] { audience.Read(0); }); },
                                           [&] {
                                             WEFT_RETURN_IF_ERROR(audience.Burst(15'000, work));
                                             return Sleep(absl::Seconds(5));
                                           });
      EXPECT_EQ(received, 15'000);
      EXPECT_EQ(taken, 15'000);
      EXPECT_EQ(audience.dropped, 1);
    });
  }
}

TEST(TopicPace, SlowReadersHoldUpBurstsOnlyForTheirAllowance) {
  for (const double others_take : {0, 12, 1000}) {
    WithAudience([&](Audience& audience) {
      absl::Duration held;
      audience.Beside([&] { return audience.KeepJoining(others_take); },
                      [&] {
                        for (int i = 0; i < 20; ++i) {
                          const Instant start = Now();
                          WEFT_RETURN_IF_ERROR(audience.Burst(6000));
                          held += Now() - start;
                          WEFT_RETURN_IF_ERROR(Sleep(absl::Milliseconds(500)));
                        }
                        return absl::OkStatus();
                      });
      EXPECT_LT(held, absl::Seconds(12)) << others_take;
    });
  }
}

TEST(TopicPace, ALoneReaderSetsThePaceUnlessItTrickles) {
  for (const int per_second : {10, 6}) {
    WithAudience([&](Audience& audience) {
      EXPECT_OK(WithService([&] { audience.Read(per_second); },
                            [&] {
                              WEFT_RETURN_IF_ERROR(Sleep(absl::Seconds(5)));
                              return audience.Burst(500);
                            }));
      EXPECT_EQ(audience.dropped, per_second < 8 ? 1 : 0);
    });
  }
}

TEST(TopicPace, LargeValuesFillTheBacklogSooner) {
  ForSeeds(1, [](Simulation& sim) {
    return sim.Run([] {
      Topic<std::string> topic({.capacity = 2, .max_backlog_bytes = 10'000});
      int published = 0;
      auto stuck = [&] {
        const Subscription subscription(topic);
        testing::Forever().IgnoreError();
        EXPECT_EQ(published, 10);
      };
      return All(stuck, [&] {
        WEFT_RETURN_IF_ERROR(Sleep(absl::Seconds(1)));
        Subscription own(topic);
        while (topic.subscribers() == 2) {
          WEFT_RETURN_IF_ERROR(topic.Publish(std::string(1000, 'x')));
          WEFT_RETURN_IF_ERROR(own.Receive().status());
          published += topic.subscribers() == 2 ? 1 : 0;
        }
        return absl::OkStatus();
      });
    });
  });
}

}  // namespace
}  // namespace weft::sim
