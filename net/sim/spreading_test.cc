// Work that may run on any loop, on more loops than a test machine has cores.

#include <cstdint>
#include <set>
#include <vector>

#include "gtest/gtest.h"
#include "weft/coro/fiber.h"
#include "weft/coro/runtime.h"
#include "weft/coro/scope.h"
#include "weft/coro/spreader.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/net/sim/for_seeds.h"

namespace weft::sim {
namespace {

constexpr size_t kLoops = 64;

std::vector<uint64_t> TurnsOfEachLoop() {
  std::vector<uint64_t> turns(kLoops);
  for (size_t i = 0; i < kLoops; ++i) turns[i] = Runtime::Current().loop(i).turns();
  return turns;
}

TEST(SpreadingTest, AnOfferWakesOnlyTheLoopThatRunsIt) {
  ForSeeds(10, [](Simulation& sim) {
    auto main = [] {
      for (const int at_once : {1, 5}) {
        // The loops have finished starting, or sweeping after the last round.
        WEFT_RETURN_IF_ERROR(Sleep(absl::Minutes(1)));
        const std::vector<uint64_t> before = TurnsOfEachLoop();
        std::set<size_t> used;
        for (int round = 0; round < 20; ++round) {
          WEFT_RETURN_IF_ERROR(WithScope([&](Scope& scope) {
            for (int i = 0; i < at_once; ++i)
              EXPECT_OK(scope.Spawn({.loop = kAnyLoop}, [&] { used.insert(CurrentLoopIndex()); }));
          }));
          WEFT_RETURN_IF_ERROR(Sleep(absl::Milliseconds(10)));
        }
        EXPECT_EQ(used.size(), static_cast<size_t>(at_once));
        const std::vector<uint64_t> after = TurnsOfEachLoop();
        for (size_t i = 1; i < kLoops; ++i) EXPECT_EQ(after[i] > before[i], used.contains(i)) << i;
      }
      return absl::OkStatus();
    };
    return sim.Run(main, {.loops = kLoops});
  });
}

TEST(SpreadingTest, EveryLoopGoesQuietAfterABurst) {
  ForSeeds(5, [](Simulation& sim) {
    auto main = [] {
      std::set<size_t> used;
      WEFT_RETURN_IF_ERROR(WithScope([&](Scope& scope) {
        auto child = [&] {
          used.insert(CurrentLoopIndex());
          return Sleep(absl::Milliseconds(1));
        };
        for (int i = 0; i < 1000; ++i) EXPECT_OK(scope.Spawn({.loop = kAnyLoop}, child));
      }));
      EXPECT_GE(used.size(), kLoops - 1);
      WEFT_RETURN_IF_ERROR(Sleep(absl::Minutes(1)));
      const std::vector<uint64_t> before = TurnsOfEachLoop();
      WEFT_RETURN_IF_ERROR(Sleep(absl::Hours(1)));
      const std::vector<uint64_t> after = TurnsOfEachLoop();
      for (size_t i = 1; i < kLoops; ++i) EXPECT_EQ(after[i], before[i]) << i;
      return absl::OkStatus();
    };
    return sim.Run(main, {.loops = kLoops});
  });
}

TEST(SpreadingTest, TheSeedDecidesWhichPiecesMove) {
  auto loops_for = [](uint64_t seed) {
    std::vector<size_t> loops;
    auto main = [&] {
      Spreader spreader;
      auto note = [&] {
        loops.push_back(CurrentLoopIndex());
        return absl::OkStatus();
      };
      for (int i = 0; i < 100; ++i) WEFT_RETURN_IF_ERROR(spreader.Run(0, note));
      return absl::OkStatus();
    };
    Simulation sim(seed);
    EXPECT_OK(sim.Run(main, {.loops = 3}));
    return loops;
  };
  std::set<std::vector<size_t>> outcomes;
  for (uint64_t seed = 1; seed <= 10; ++seed) {
    EXPECT_EQ(loops_for(seed), loops_for(seed));
    outcomes.insert(loops_for(seed));
  }
  EXPECT_GT(outcomes.size(), 2U);
}

}  // namespace
}  // namespace weft::sim
