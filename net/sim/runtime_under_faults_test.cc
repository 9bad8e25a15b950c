// Scopes, channels and locks, in every order that the seeds find.

#include <algorithm>
#include <memory>
#include <numeric>
#include <optional>
#include <vector>

#include "gtest/gtest.h"
#include "weft/coro/cancel.h"
#include "weft/coro/channel.h"
#include "weft/coro/combine.h"
#include "weft/coro/mutex.h"
#include "weft/coro/offload.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/net/sim/for_seeds.h"

namespace weft::sim {
namespace {

constexpr uint64_t kRuntimeSeeds = testing::kSanitized ? 50 : 1000;

absl::Duration Moment(Simulation& sim) { return absl::Microseconds(sim.Random(2000)); }

// A tree of fibers over three loops, which sleep, offload, time out, shield and fail at random.
absl::Status Grow(Simulation& sim, const std::shared_ptr<int>& failures, int depth) {
  const auto mine = std::make_shared<std::shared_ptr<int>>(failures);
  std::optional<Timeout> timeout;
  std::optional<Shield> shield;
  if (sim.Random(4) == 0) timeout.emplace(Moment(sim));
  if (sim.Random(6) == 0) shield.emplace();
  absl::Status status = WithScope([&](Scope& scope) {
    for (uint64_t left = depth > 0 ? sim.Random(4) : 0; left > 0; --left) {
      WEFT_RETURN_IF_ERROR(scope.Spawn({.loop = sim.Random(3)},
                                       [&, mine] { return Grow(sim, failures, depth - 1); }));
    }
    WEFT_RETURN_IF_ERROR(sim.Random(2) == 0 ? Sleep(Moment(sim)) : Offload([] {}));
    if (sim.Random(8) == 0) scope.Cancel();
    if (sim.Random(20) != 0) return absl::OkStatus();
    ++*failures;
    return absl::InternalError("planted");
  });
  EXPECT_EQ(mine.use_count(), 1) << "a child outlived its scope";
  // To the parent this fiber's own timeout would be a failure, and might be the first.
  return timeout && timeout->expired() && absl::IsDeadlineExceeded(status) ? absl::OkStatus()
                                                                           : status;
}

TEST(ScopesUnderFaults, JoinEveryChildAndLoseNoFailure) {
  ForSeeds(kRuntimeSeeds, [](Simulation& sim) {
    const auto failures = std::make_shared<int>(0);
    const absl::Status status = sim.Run(
        [&] {
          const absl::Status result = Grow(sim, failures, 4);
          EXPECT_EQ(absl::IsInternal(result), *failures > 0) << result;
          return absl::OkStatus();
        },
        {.loops = 3});
    return status;
  });
}

TEST(ScopesUnderFaults, UnwindWhenTheirHostCrashes) {
  ForSeeds(kRuntimeSeeds, [](Simulation& sim) {
    const auto failures = std::make_shared<int>(0);
    auto grow = [&] {
      while (CheckCancelled().ok()) Grow(sim, failures, 4).IgnoreError();
      return absl::OkStatus();
    };
    return sim.Run([&] {
      sim.AddHost("tree", grow, {.loops = 3});
      WEFT_RETURN_IF_ERROR(Sleep(2 * Moment(sim)));
      sim.Crash("tree");
      WEFT_RETURN_IF_ERROR(Sleep(absl::Milliseconds(1)));
      EXPECT_EQ(failures.use_count(), 1);
      return absl::OkStatus();
    });
  });
}

TEST(ChannelsUnderFaults, DeliverExactlyWhatWasSentDespiteTimeouts) {
  ForSeeds(kRuntimeSeeds, [](Simulation& sim) {
    Channel<int> first(sim.Random(3));
    Channel<int> second(sim.Random(3));
    Mutex mutex;
    std::vector<int> sent;
    std::vector<int> received;
    int next = 0;
    auto produce = [&] {
      for (int i = 0; i < 10; ++i) {
        const int value = next++;
        EXPECT_OK(Sleep(Moment(sim) / 4));
        const Timeout timeout(Moment(sim) / 4);
        if ((sim.Random(2) == 0 ? first : second).Send(value).ok()) sent.push_back(value);
      }
    };
    auto consume = [&] {
      while (CheckCancelled().ok()) {
        std::optional<int> value;
        const Timeout timeout(Moment(sim) / 4);
        if (!Select(first.Receiving(value), second.Receiving(value)).ok()) continue;
        // A lost update would show that two fibers held the mutex.
        const MutexLock lock(mutex);
        std::vector<int> copy = received;
        Sleep(Moment(sim)).IgnoreError();
        copy.push_back(value.value_or(-1));
        received = copy;
      }
    };
    auto on_each_loop = [](auto function) {
      return WithScope([&](Scope& scope) {
        for (size_t loop = 0; loop < 3; ++loop)
          WEFT_RETURN_IF_ERROR(scope.Spawn({.loop = loop}, function));
        return absl::OkStatus();
      });
    };
    WEFT_RETURN_IF_ERROR(sim.Run(
        [&] {
          return Race([&] { return on_each_loop(produce); }, [&] { return on_each_loop(consume); });
        },
        {.loops = 3}));
    for (Channel<int>* channel : {&first, &second}) {
      for (std::optional<int> value; channel->TryReceive(value) == TryResult::kDone;)
        received.push_back(value.value_or(-1));
    }
    std::ranges::sort(sent);
    std::ranges::sort(received);
    EXPECT_EQ(sent, received);
    return absl::OkStatus();
  });
}

}  // namespace
}  // namespace weft::sim
