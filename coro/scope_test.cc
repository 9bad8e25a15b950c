#include "weft/coro/scope.h"

#include <array>
#include <atomic>
#include <functional>
#include <memory>
#include <random>
#include <stdexcept>
#include <string>
#include <thread>

#include "gtest/gtest.h"
#include "weft/coro/cancel.h"
#include "weft/coro/combine.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/loop/timer.h"

namespace weft {
namespace {

using testing::ErrnoIn;
using testing::Forever;

WEFT_FIBER_SUITE(ScopeTest);

WEFT_FIBER_TEST(ScopeTest, JoinsChildrenAndDestroysTheirCaptures) {
  const auto token = std::make_shared<int>();
  std::atomic<int> ended = 0;
  EXPECT_OK(WithScope([&](Scope& scope) {
    for (size_t i = 0; i < 20; ++i) {
      EXPECT_OK(scope.Spawn({.loop = i % 2}, [&ended, token, moved = std::make_unique<int>(1)] {
        EXPECT_OK(Sleep(absl::Microseconds(100)));
        ended += *moved;
      }));
    }
  }));
  EXPECT_EQ(ended, 20);
  EXPECT_EQ(token.use_count(), 1);
}

WEFT_FIBER_TEST(ScopeTest, TheFirstErrorCancelsTheBodyAndSiblings) {
  for (const size_t loop : {0, 1}) {
    const absl::Status status = WithScope([&](Scope& scope) {
      EXPECT_OK(scope.Spawn({.loop = 0}, Forever));
      EXPECT_OK(scope.Spawn({.loop = 1},
                            [] { return Forever().IgnoreError(), absl::UnknownError("later"); }));
      EXPECT_OK(scope.Spawn({.loop = loop}, [] { return absl::DataLossError("first"); }));
      return Forever();
    });
    EXPECT_EQ(status, absl::DataLossError("first"));
    EXPECT_OK(CheckCancelled());
  }
}

WEFT_FIBER_TEST(ScopeTest, AChildsOwnTimeoutIsAnError) {
  auto times_out = [] {
    const Timeout timeout(absl::ZeroDuration());
    return Forever();
  };
  EXPECT_EQ(ErrnoIn(All(Forever, times_out)), ETIMEDOUT);
}

WEFT_FIBER_TEST(ScopeTest, ExceptionsAreRethrownAfterTheJoin) {
  for (const bool from_body : {false, true}) {
    bool ended = false;
    auto run = [&] {
      return WithScope([&](Scope& scope) {
        EXPECT_OK(scope.Spawn([&] { ended = !Forever().ok(); }));
        if (from_body) throw std::range_error("body");
        EXPECT_OK(scope.Spawn({.loop = 1}, [] { throw std::range_error("child"); }));
      });
    };
    EXPECT_THROW(run().IgnoreError(), std::range_error);
    EXPECT_TRUE(ended);
  }
}

WEFT_FIBER_TEST(ScopeTest, AFailureDuringCleanUpOutranksTheCancellation) {
  const Timeout timeout(absl::ZeroDuration());
  EXPECT_EQ(All(Forever, [] { return absl::DataLossError("flush"); }),
            absl::DataLossError("flush"));
}

WEFT_FIBER_TEST(ScopeTest, CancelIsNotAnErrorAndComesFromAnywhere) {
  for (int from = 0; from < 3; ++from) {
    EXPECT_OK(WithScope([&](Scope& scope) {
      EXPECT_OK(scope.Spawn({.loop = 1}, Forever));
      if (from == 0) scope.Cancel();
      if (from == 1) EXPECT_OK(scope.Spawn({.loop = 1}, [&scope] { scope.Cancel(); }));
      if (from == 2) std::thread([&] { scope.Cancel(); }).join();
      EXPECT_EQ(ErrnoIn(Forever()), ECANCELED);
      EXPECT_OK(scope.Spawn([] { EXPECT_EQ(ErrnoIn(CheckCancelled()), ECANCELED); }));
      EXPECT_OK(scope.Spawn({.loop = 1}, [] { EXPECT_EQ(ErrnoIn(CheckCancelled()), ECANCELED); }));
      return Forever();
    }));
  }
}

WEFT_FIBER_TEST(ScopeTest, ACancelFromAnotherLoopCoversItsNextSpawn) {
  EXPECT_OK(WithScope([](Scope& scope) {
    return scope.Spawn({.loop = 1}, [&scope] {
      scope.Cancel();
      return scope.Spawn([] { EXPECT_EQ(ErrnoIn(CheckCancelled()), ECANCELED); });
    });
  }));
}

WEFT_FIBER_TEST(ScopeTest, ChildrenAndThreadsMaySpawnSiblings) {
  std::atomic<int> ended = 0;
  EXPECT_OK(WithScope([&](Scope& scope) {
    std::thread([&] { EXPECT_OK(scope.Spawn([&] { ended += CurrentLoopIndex() == 0; })); }).join();
    return scope.Spawn({.loop = 1}, [&] {
      EXPECT_OK(Sleep(absl::Milliseconds(1)));
      EXPECT_OK(scope.Spawn([&] { ended += CurrentLoopIndex() == 1; }));
      return scope.Spawn({.loop = 0}, [&] { return scope.Spawn([&] { Yield(), ++ended; }); });
    });
  }));
  EXPECT_EQ(ended, 3);
}

// Every way of ending, on both loops, in a tree that the seed decides.
absl::Status RandomTree(unsigned seed, int depth, std::atomic<int>& alive) {
  std::minstd_rand random(seed);
  random.discard(2);
  const Timeout timeout(absl::Microseconds(random() % 2000));
  return WithScope([&](Scope& scope) {
    for (unsigned i = depth == 0 ? 0 : random() % 4; i > 0; --i) {
      ++alive;
      EXPECT_OK(scope.Spawn({.loop = random() % 2}, [&alive, &scope, depth, next = random()] {
        const absl::Status status = RandomTree(next, depth - 1, alive);
        if (next % 5 == 0) scope.Cancel();
        --alive;
        return status;
      }));
    }
    return random() % 3 == 0 ? Forever() : absl::OkStatus();
  });
}

WEFT_FIBER_TEST(ScopeTest, RandomTreesLeaveNothingRunning) {
  for (unsigned seed = 1; seed <= 200; ++seed) {
    std::atomic<int> alive = 0;
    const absl::Status status = RandomTree(seed, 3, alive);
    ASSERT_EQ(alive, 0) << seed;
    ASSERT_TRUE(status.ok() || absl::IsDeadlineExceeded(status)) << seed << " " << status;
  }
}

absl::Status Chain(int depth, const CancelHandle& handle) {
  if (depth > 0) return All([&] { return Chain(depth - 1, handle); });
  handle.Cancel();
  return Forever();
}

TEST_P(ScopeTest, CancelsADeepTreeOnASmallStack) {
  testing::RunInFiber(
      [] {
        const CancelHandle handle;
        const CancelOn block(handle);
        EXPECT_EQ(ErrnoIn(Chain(1000, handle)), ECANCELED);
      },
      Options({.loops = 1, .stack_size = 64 << 10}));
}

TEST_P(ScopeTest, SpawnFailsCleanlyAndRecovers) {
  testing::RunInFiber(
      [] {
        EXPECT_OK(WithScope([](Scope& scope) {
          EXPECT_TRUE(absl::IsInvalidArgument(scope.Spawn({.loop = 1}, Yield)));
          EXPECT_TRUE(
              absl::IsInvalidArgument(scope.Spawn({.stack_size = kMaxStackSize + 1}, Yield)));
          EXPECT_TRUE(absl::IsInvalidArgument(scope.Spawn(
              {.stack_size = 1}, [big = std::array<char, 12000>{}] { return void(big); })));
          EXPECT_OK(scope.Spawn(Yield));
          EXPECT_OK(scope.Spawn(Yield));
          EXPECT_TRUE(absl::IsResourceExhausted(scope.Spawn(Yield)));
        }));
        EXPECT_TRUE(absl::IsResourceExhausted(All(Forever, Forever, Forever, Forever)));
        EXPECT_OK(All(Yield, Yield));
      },
      Options({.loops = 1, .max_fibers_per_loop = 3}));
}

// Each level has 4 KiB, so together they are four times a stack.
absl::Status Nest(int depth) {
  std::array<volatile char, 4096> frame{};
  if (depth == 0) return absl::OkStatus();
  return All([] {}, [&] { return Nest(depth - 1 + frame[depth]); });
}

WEFT_FIBER_TEST(ScopeTest, AllStartsInOrderAndMayNestToAnyDepth) {
  std::string order;
  EXPECT_OK(All([&] { order += 'a'; }, [&] { order += 'b'; }, [&] { order += 'c'; }));
  EXPECT_EQ(order, "abc");
  EXPECT_OK(Nest(250));
}

WEFT_FIBER_TEST(ScopeTest, AFiberThatGoesFirstOvertakesThoseThatAreReady) {
  for (const size_t stack_size : {0, 1 << 20}) {
    std::string order;
    EXPECT_OK(WithScope([&](Scope& scope) {
      EXPECT_OK(scope.Spawn([&] { order += 'a'; }));
      EXPECT_OK(scope.Spawn({.stack_size = stack_size, .goes_first = true}, [&] { order += 'b'; }));
      EXPECT_OK(scope.Spawn({.goes_first = true}, [&] { order += 'c'; }));
    }));
    EXPECT_EQ(order, "bac");
  }
}

WEFT_FIBER_TEST(ScopeTest, AChainOfFibersThatGoFirstStarvesNobody) {
  int links = 0;
  int links_before_other = 0;
  std::function<void(Scope&)> extend = [&](Scope& scope) {
    if (++links < 1000) EXPECT_OK(scope.Spawn({.goes_first = true}, [&] { extend(scope); }));
  };
  EXPECT_OK(WithScope([&](Scope& scope) {
    EXPECT_OK(scope.Spawn([&] { links_before_other = links; }));
    extend(scope);
  }));
  EXPECT_EQ(links_before_other, 2);
}

WEFT_FIBER_TEST(ScopeTest, FibersThatGoFirstTakeNobodysPlaceInATurn) {
  constexpr int kSpawners = 5000;  // More than a phase allows as extra switches.
  int ran = 0;
  int ran_in_turn = 0;
  Timer next_turn;
  EXPECT_OK(WithScope([&](Scope& scope) {
    auto spawner = [&] {
      if (++ran == kSpawners / 10)
        next_turn.StartAt(CurrentLoop(), Instant::Past(), [&] { ran_in_turn = ran; });
      EXPECT_OK(scope.Spawn({.goes_first = true}, [] {}));
    };
    for (int i = 0; i < kSpawners; ++i) EXPECT_OK(scope.Spawn(spawner));
    // The phase ends here, so that all the spawners are ready when the next one begins.
    const Instant end_of_slice = Now() + absl::Milliseconds(1);
    while (Now() < end_of_slice) continue;
  }));
  EXPECT_OK(Sleep(absl::Milliseconds(1)));
  EXPECT_EQ(ran_in_turn, kSpawners);
}

WEFT_FIBER_TEST(ScopeTest, AllGivesEveryValue) {
  auto values = All([] { return Yield(), std::make_unique<int>(1); }, [] {},
                    []() -> absl::StatusOr<std::string> { return "three"; });
  ASSERT_OK(values);
  EXPECT_EQ(*std::get<0>(*values), 1);
  EXPECT_EQ(std::get<2>(*values), "three");
  EXPECT_EQ(All([] { return 1; }, [] { return absl::DataLossError(""); }).status(),
            absl::DataLossError(""));
}

WEFT_FIBER_TEST(ScopeTest, RaceGivesTheFirstResultOnceAllHaveEnded) {
  bool ended = false;
  auto slow = [&]() -> absl::StatusOr<int> {
    ended = !Forever().ok();
    return 1;
  };
  EXPECT_EQ(*Race(slow, [] { return Yield(), 2; }), 2);
  EXPECT_TRUE(ended);
  EXPECT_EQ(Race(Forever, [] { return absl::DataLossError(""); }), absl::DataLossError(""));
  const Timeout timeout(absl::Milliseconds(1));
  EXPECT_EQ(ErrnoIn(Race(Forever, Forever)), ETIMEDOUT);
}

}  // namespace
}  // namespace weft
