// Fibers that may start on any loop, and the Spreader that is built on them.

#include <array>
#include <atomic>
#include <cerrno>
#include <memory>
#include <random>
#include <ranges>
#include <stdexcept>
#include <thread>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "gtest/gtest.h"
#include "weft/coro/cancel.h"
#include "weft/coro/event.h"
#include "weft/coro/fiber_local.h"
#include "weft/coro/internal/scheduler/meter.h"
#include "weft/coro/internal/scheduler/scheduler.h"
#include "weft/coro/load_shedder.h"
#include "weft/coro/patterns.h"
#include "weft/coro/per_loop.h"
#include "weft/coro/scope.h"
#include "weft/coro/spreader.h"
#include "weft/coro/testing/each_backend.h"

namespace weft {
namespace {

using testing::ErrnoIn;
using testing::Forever;
using testing::HoldLoopFor;
using testing::HoldLoopUntil;

constexpr SpawnOptions kAnywhere{.loop = kAnyLoop};
constinit FiberLocal<int> inherited_number;

// Calls `body` while a fiber holds loop 1.
void WhileTheOtherLoopIsHeld(absl::FunctionRef<void()> body) {
  std::atomic<bool> held = false;
  std::atomic<bool> released = false;
  EXPECT_OK(WithScope([&](Scope& scope) {
    EXPECT_OK(scope.Spawn({.loop = 1}, [&] {
      held = true;
      HoldLoopUntil([&] { return released.load(); });
    }));
    testing::WaitUntil([&] { return held.load(); });
    const absl::Cleanup release = [&] { released = true; };
    body();
  }));
}

WEFT_FIBER_SUITE(AnyLoopTest);

WEFT_FIBER_TEST(AnyLoopTest, AFreeLoopTakesAllThatAHeldOneOffers) {
  constexpr int kChildren = 100;
  std::atomic<int> started = 0;
  Event all_started;
  EXPECT_OK(WithScope([&](Scope& scope) {
    for (int i = 0; i < kChildren; ++i) {
      EXPECT_OK(scope.Spawn(kAnywhere, [&] {
        EXPECT_EQ(CurrentLoopIndex(), 1U);
        ++started;
        // Children that wait must not keep their loop from taking the rest. They wait for an event,
        // because in a slow build a hundred polling fibers would never leave that loop free.
        EXPECT_OK(all_started.Wait());
      }));
    }
    HoldLoopUntil([&] { return started == kChildren; });
    all_started.Set();
  }));
}

WEFT_FIBER_TEST(AnyLoopTest, TheSpawnersLoopRunsThemInOrderIfNoOtherIsFree) {
  std::vector<int> order;
  WhileTheOtherLoopIsHeld([&] {
    EXPECT_OK(WithScope([&](Scope& scope) {
      for (int i = 0; i < 4; ++i) EXPECT_OK(scope.Spawn(kAnywhere, [&, i] { order.push_back(i); }));
    }));
  });
  EXPECT_EQ(order, (std::vector{0, 1, 2, 3}));
}

WEFT_FIBER_TEST(AnyLoopTest, ALoopThatIsNeverIdleStillStartsItsOwn) {
  WhileTheOtherLoopIsHeld([] {
    bool ran = false;
    EXPECT_OK(WithScope([&](Scope& scope) {
      EXPECT_OK(scope.Spawn(kAnywhere, [&] { ran = true; }));
      while (!ran) Yield();
    }));
  });
}

WEFT_FIBER_TEST(AnyLoopTest, OneThatIsCancelledBeforeItIsTakenStartsCancelled) {
  const auto token = std::make_shared<int>();
  WhileTheOtherLoopIsHeld([&] {
    absl::Status seen;
    EXPECT_OK(WithScope([&](Scope& scope) {
      EXPECT_OK(scope.Spawn(kAnywhere, [&seen, token] { seen = CheckCancelled(); }));
      scope.Cancel();
    }));
    EXPECT_EQ(ErrnoIn(seen), ECANCELED);
  });
  EXPECT_EQ(token.use_count(), 1);
}

WEFT_FIBER_TEST(AnyLoopTest, ItHasItsSpawnersDeadlineAndValuesAndKeepsItsOwnChildren) {
  const auto binding = inherited_number.Bind(7);
  const Timeout timeout(absl::Milliseconds(5));
  const Instant deadline = Deadline();
  auto child = [&] {
    EXPECT_EQ(*inherited_number.Get(), 7);
    EXPECT_EQ(Deadline(), deadline);
    const size_t loop = CurrentLoopIndex();
    return WithScope([&](Scope& inner) {
      return inner.Spawn([&] {
        EXPECT_EQ(CurrentLoopIndex(), loop);
        return Forever();
      });
    });
  };
  EXPECT_EQ(ErrnoIn(WithScope([&](Scope& scope) { return scope.Spawn(kAnywhere, child); })),
            ETIMEDOUT);
}

WEFT_FIBER_TEST(AnyLoopTest, APlainThreadsSpawnGoesToTheScopesLoop) {
  size_t loop = 9;
  EXPECT_OK(WithScope([&](Scope& scope) {
    std::thread([&] {
      EXPECT_OK(scope.Spawn(kAnywhere, [&] { loop = CurrentLoopIndex(); }));
    }).join();
  }));
  EXPECT_EQ(loop, 0U);
}

struct Storm {
  void Grow(unsigned seed, int depth) {
    std::minstd_rand random(seed);
    const std::thread::id thread = std::this_thread::get_id();
    const Timeout timeout(absl::Microseconds(random() % 2000));
    WithScope([&](Scope& scope) {
      for (int i = depth > 0 ? 3 : 0; i > 0; --i) {
        auto child = [this, depth, next = random()] {
          Grow(next, depth - 1);
          ++ended;
          return next % 7 == 0 ? absl::AbortedError("") : absl::OkStatus();
        };
        EXPECT_OK(scope.Spawn({.loop = random() % 4 == 0 ? kCurrentLoop : kAnyLoop}, child));
        ++spawned;
        if (random() % 3 == 0) Yield();
        if (random() % 9 == 0) scope.Cancel();
      }
      return random() % 2 == 0 ? Forever() : absl::OkStatus();
    }).IgnoreError();
    EXPECT_EQ(std::this_thread::get_id(), thread);
  }

  std::atomic<int> spawned = 0;
  std::atomic<int> ended = 0;
};

TEST_P(AnyLoopTest, EachRunsOnceInAStormOfCancellations) {
  for (const size_t loops : {1, 2, 5}) {
    auto body = [] {
      for (unsigned seed = 1; seed <= 30; ++seed) {
        Storm storm;
        storm.Grow(seed, 4);
        EXPECT_EQ(storm.spawned, 120);
        EXPECT_EQ(storm.ended, 120);
      }
    };
    testing::RunInFiber(body, Options({.loops = loops}));
  }
}

WEFT_FIBER_TEST(AnyLoopTest, ForEachDoesTheOtherItemsWhileOneHoldsItsLoop) {
  constexpr int kItems = 200;
  std::atomic<int> done = 0;
  EXPECT_OK(ForEach(std::views::iota(0, kItems), {.all_loops = true}, [&](int item) {
    if (item == 0) HoldLoopUntil([&] { return done == kItems - 1; });
    ++done;
  }));
  EXPECT_EQ(done, kItems);
}

WEFT_FIBER_TEST(AnyLoopTest, ABurstKeepsEachFibersCapturesAndFrames) {
  constexpr int kChildren = 1000;
  const auto token = std::make_shared<int>();
  int ended = 0;
  auto burst = [&](Scope& scope) {
    for (int i = 0; i < kChildren; ++i) {
      auto small = [&ended, i, token] {
        volatile int in_frame = i;
        if (i % 3 == 0) Yield();
        EXPECT_EQ(in_frame, i);
        ++ended;
        if (i == kChildren - 1) throw std::range_error("");
      };
      auto large = [small, padding = std::array<char, 500>{1}] {
        EXPECT_EQ(padding[0], 1);
        small();
      };
      EXPECT_OK(i % 10 == 0 ? scope.Spawn(large) : scope.Spawn(small));
    }
  };
  EXPECT_THROW(WithScope(burst).IgnoreError(), std::range_error);
  EXPECT_EQ(ended, kChildren);
  EXPECT_EQ(token.use_count(), 1);
}

// Runs costly work of that kind until a piece has left the caller's loop.
void Train(Spreader& spreader, size_t kind) {
  for (bool moved = false; !moved;) {
    EXPECT_OK(spreader.Run(kind, [&] {
      HoldLoopFor(absl::Milliseconds(3));
      moved = CurrentLoopIndex() != 0;
      return absl::OkStatus();
    }));
    Sleep(absl::Milliseconds(1)).IgnoreError();
  }
}

WEFT_FIBER_TEST(AnyLoopTest, ASpreaderMovesOnlyTheKindThatWasCostly) {
  Spreader spreader;
  Train(spreader, 1);
  const internal::Fiber* const caller = &internal::CurrentFiber();
  EXPECT_OK(spreader.Run(2, [&] {
    EXPECT_EQ(&internal::CurrentFiber(), caller);
    return absl::OkStatus();
  }));
}

WEFT_FIBER_TEST(AnyLoopTest, AKindThatHasTurnedCheapComesBack) {
  Spreader spreader;
  Train(spreader, 1);
  const internal::Fiber* const caller = &internal::CurrentFiber();
  // Only the timing of an optimised build tells an empty function from costly work.
  if (testing::kSanitized) return;
  for (bool is_back = false; !is_back;) {
    EXPECT_OK(spreader.Run(1, [&] {
      is_back = &internal::CurrentFiber() == caller;
      return absl::OkStatus();
    }));
  }
}

WEFT_FIBER_TEST(AnyLoopTest, MovedWorkGivesItsOwnResult) {
  Spreader spreader;
  Train(spreader, 1);
  EXPECT_EQ(spreader.Run(1, [] { return absl::DataLossError("x"); }), absl::DataLossError("x"));
  auto throws = []() -> absl::Status { throw std::range_error(""); };
  EXPECT_THROW(spreader.Run(1, throws).IgnoreError(), std::range_error);
  const Timeout timeout(absl::Milliseconds(1));
  EXPECT_EQ(ErrnoIn(spreader.Run(1, Forever)), ETIMEDOUT);
}

WEFT_FIBER_TEST(AnyLoopTest, WorkThatIsCancelledWhileItWaitsForALoopIsDropped) {
  Spreader spreader;
  Train(spreader, 1);
  WhileTheOtherLoopIsHeld([&] {
    auto work = [] {
      ADD_FAILURE() << "the work ran";
      return absl::OkStatus();
    };
    EXPECT_OK(WithScope([&](Scope& scope) {
      EXPECT_OK(scope.Spawn([&] { EXPECT_EQ(ErrnoIn(spreader.Run(1, work)), ECANCELED); }));
      EXPECT_OK(scope.Spawn([&] { scope.Cancel(); }));
    }));
  });
}

WEFT_FIBER_TEST(AnyLoopTest, CostlyWorkThatFindsNoOtherLoopRunsOnItsOwn) {
  Spreader spreader;
  for (int i = 0; i < 5; ++i) Train(spreader, 1);
  WhileTheOtherLoopIsHeld([&] {
    EXPECT_OK(spreader.Run(1, [] {
      EXPECT_EQ(CurrentLoopIndex(), 0U);
      return absl::OkStatus();
    }));
  });
}

WEFT_FIBER_TEST(AnyLoopTest, OffersKeepUpWhenNoLoopIsEverIdle) {
  constexpr int kChildren = 500;
  WhileTheOtherLoopIsHeld([] {
    int started = 0;
    const uint64_t before = CurrentLoop().turns();
    EXPECT_OK(WithScope([&](Scope& scope) {
      for (int i = 0; i < kChildren; ++i) EXPECT_OK(scope.Spawn(kAnywhere, [&] { ++started; }));
      while (started < kChildren) Yield();  // NOLINT(bugprone-infinite-loop): the children count.
    }));
    EXPECT_LT(CurrentLoop().turns() - before, 100U);
  });
}

WEFT_FIBER_TEST(AnyLoopTest, AShedderDoesNotCountTimeOnTheLoopThatTookTheWork) {
  Spreader spreader;
  LoadShedder shedder;
  bool moved = false;
  auto work = [&] {
    moved = CurrentLoopIndex() != 0;
    if (!moved) return absl::OkStatus();
    EXPECT_OK(CallOn(0, [] {}));  // By now, the caller's own time has been counted.
    const internal::Fiber& self = internal::CurrentFiber();
    const int64_t before = self.meter->ran_nanos;
    HoldLoopFor(absl::Milliseconds(1));
    self.scheduler.Charge();
    EXPECT_EQ(self.meter->ran_nanos, before);
    return absl::OkStatus();
  };
  while (!moved) {
    Train(spreader, 1);
    EXPECT_OK(shedder.Run("kind", [&] { return spreader.Run(1, work); }));
  }
}

}  // namespace
}  // namespace weft
