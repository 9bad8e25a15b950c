#include "weft/coro/cancel.h"

#include <atomic>
#include <memory>
#include <thread>

#include "gtest/gtest.h"
#include "weft/coro/combine.h"
#include "weft/coro/io.h"
#include "weft/coro/per_loop.h"
#include "weft/coro/testing/each_backend.h"

namespace weft {
namespace {

using testing::ErrnoIn;
using testing::Forever;

WEFT_FIBER_SUITE(CancelTest);

WEFT_FIBER_TEST(CancelTest, ATimeoutStaysInForceUntilItsBlockEnds) {
  {
    const Timeout timeout(absl::Milliseconds(1));
    EXPECT_TRUE(absl::IsDeadlineExceeded(Forever()));
    EXPECT_TRUE(timeout.expired());
    EXPECT_EQ(ErrnoIn(Sleep(absl::ZeroDuration())), ETIMEDOUT);
    EXPECT_EQ(ErrnoIn(CheckCancelled()), ETIMEDOUT);
  }
  EXPECT_OK(Sleep(absl::ZeroDuration()));
}

WEFT_FIBER_TEST(CancelTest, TimeoutsNest) {
  const Timeout outer(absl::Hours(1));
  {
    const Timeout inner(absl::Milliseconds(1));
    const Timeout longer(absl::Hours(2));
    EXPECT_EQ(ErrnoIn(Forever()), ETIMEDOUT);
    EXPECT_TRUE(inner.expired());
    EXPECT_FALSE(longer.expired() || outer.expired());
  }
  EXPECT_OK(CheckCancelled());
}

WEFT_FIBER_TEST(CancelTest, TimeLeftIsTheNearestDeadlineThatApplies) {
  EXPECT_EQ(TimeLeft(), absl::InfiniteDuration());
  const Timeout outer(absl::Hours(1));
  const Timeout inner(absl::Hours(2));
  const absl::Duration elsewhere = *CallOn(1, TimeLeft);
  EXPECT_TRUE(elsewhere <= absl::Hours(1) && elsewhere > absl::Minutes(1));
  const Shield shield;
  EXPECT_EQ(TimeLeft(), absl::InfiniteDuration());
  const Timeout expired(absl::Seconds(-1));
  EXPECT_EQ(TimeLeft(), absl::ZeroDuration());
}

WEFT_FIBER_TEST(CancelTest, AComputationNoticesItsTimeout) {
  const Timeout timeout(absl::Milliseconds(1));
  while (!timeout.expired()) {
  }
  EXPECT_EQ(ErrnoIn(CheckCancelled()), ETIMEDOUT);
  EXPECT_EQ(ErrnoIn(Sleep(absl::ZeroDuration())), ETIMEDOUT);
}

WEFT_FIBER_TEST(CancelTest, ATimeoutNoticedInAnInnerBlockOutlastsIt) {
  const Timeout outer(absl::Microseconds(20));
  while (!outer.expired()) {
  }
  {
    const Timeout inner(absl::Hours(1));
    EXPECT_EQ(ErrnoIn(CheckCancelled()), ETIMEDOUT);
  }
  EXPECT_EQ(ErrnoIn(WaitReadable(-1)), ETIMEDOUT);
}

WEFT_FIBER_TEST(CancelTest, ALongComputationGivesTheLoopATurnAtEachCheck) {
  for (int i = 0; i < 200; ++i) Yield();
  for (int step = 0; step < 3; ++step) {
    const uint64_t turns = CurrentLoop().turns();
    for (const Instant end = Now() + absl::Milliseconds(1); Now() < end;) {
    }
    EXPECT_OK(CheckCancelled());
    EXPECT_GT(CurrentLoop().turns(), turns);
  }
}

WEFT_FIBER_TEST(CancelTest, AShieldBlocksOuterCancellationNotInner) {
  const Timeout outer(absl::Milliseconds(1));
  {
    const Shield shield;
    EXPECT_OK(Sleep(absl::Milliseconds(3)));
    EXPECT_OK(CheckCancelled());
    EXPECT_OK(All([] { return Sleep(absl::Microseconds(10)); }));
    const Timeout inner(absl::Milliseconds(1));
    EXPECT_EQ(ErrnoIn(Forever()), ETIMEDOUT);
  }
  EXPECT_EQ(ErrnoIn(Forever()), ETIMEDOUT);
}

WEFT_FIBER_TEST(CancelTest, ATimeoutReachesDescendantsOnOtherLoops) {
  const Timeout timeout(absl::Milliseconds(2));
  auto grandchild = [] { EXPECT_EQ(ErrnoIn(Forever()), ETIMEDOUT); };
  EXPECT_EQ(
      ErrnoIn(WithScope([&](Scope& scope) {
        return scope.Spawn({.loop = 1}, [&] {
          EXPECT_OK(WithScope([&](Scope& own) { return own.Spawn({.loop = 0}, grandchild); }));
          return Forever();
        });
      })),
      ETIMEDOUT);
}

WEFT_FIBER_TEST(CancelTest, ChildrenIgnoreTimeoutsInsideTheBody) {
  EXPECT_OK(WithScope([](Scope& scope) {
    const Timeout expired(absl::ZeroDuration());
    return scope.Spawn([] { return Sleep(absl::Microseconds(10)); });
  }));
}

WEFT_FIBER_TEST(CancelTest, AHandleCancelsBlocksEverywhereAndLater) {
  const CancelHandle handle;
  std::atomic<int> waiting = 0;
  auto wait = [&] {
    {
      const CancelOn block(handle);
      ++waiting;
      EXPECT_EQ(ErrnoIn(Forever()), ECANCELED);
    }
    EXPECT_OK(CheckCancelled());
  };
  const std::jthread outsider([copy = handle, &waiting] {
    while (waiting < 2) std::this_thread::yield();
    copy.Cancel();
  });
  EXPECT_OK(WithScope([&](Scope& scope) {
    EXPECT_OK(scope.Spawn({.loop = 1}, wait));
    wait();
  }));
  EXPECT_TRUE(handle.cancelled());
  wait();
}

WEFT_FIBER_TEST(CancelTest, ABlockMayEndWhileItsCancellationIsOnTheWay) {
  for (int round = 0; round < 300; ++round) {
    const CancelHandle handle;
    const std::jthread outsider([&] { handle.Cancel(); });
    while (!handle.cancelled()) const CancelOn block(handle);
    Yield();
    ASSERT_OK(CheckCancelled());
  }
}

TEST_P(CancelTest, EndingBlocksOutOfOrderNamesTheRule) {
  auto misuse = [] {
    auto first = std::make_unique<Timeout>(absl::Hours(1));
    const Shield second;
    first.reset();
  };
  EXPECT_DEATH(testing::RunInFiber(misuse, Options()), "innermost first");
}

}  // namespace
}  // namespace weft
