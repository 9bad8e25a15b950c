#include "weft/coro/patterns.h"

#include <poll.h>

#include <array>
#include <atomic>
#include <list>
#include <memory>
#include <ranges>
#include <stdexcept>
#include <string>
#include <vector>

#include "gtest/gtest.h"
#include "weft/coro/cancel.h"
#include "weft/coro/combine.h"
#include "weft/coro/future.h"
#include "weft/coro/offload.h"
#include "weft/coro/testing/each_backend.h"

namespace weft {
namespace {

using testing::ErrnoIn;
using testing::Forever;

WEFT_FIBER_SUITE(PatternsTest);

WEFT_FIBER_TEST(PatternsTest, ATaskGivesItsValueOnceToAFiberOrAThread) {
  EXPECT_OK(WithScope([](Scope& scope) {
    auto near = *SpawnTask(scope, [] { return std::make_unique<int>(1); });
    auto far = *SpawnTask(scope, CurrentLoopIndex, {.loop = 1});
    EXPECT_FALSE(near.done());
    EXPECT_EQ(**near.Join(), 1);
    EXPECT_TRUE(absl::IsFailedPrecondition(near.Join().status()));
    EXPECT_EQ(*Offload([&] { return far.Join(); }), 1U);
  }));
}

WEFT_FIBER_TEST(PatternsTest, CancellingATaskOrAJoinLeavesTheRestAlone) {
  EXPECT_OK(WithScope([](Scope& scope) {
    auto task = *SpawnTask(scope, Forever, {.loop = 1});
    {
      const Timeout timeout(absl::Milliseconds(1));
      EXPECT_EQ(ErrnoIn(task.Join()), ETIMEDOUT);
    }
    task.Cancel();
    EXPECT_EQ(ErrnoIn(task.Join()), ECANCELED);
    return Sleep(absl::Milliseconds(1));
  }));
}

WEFT_FIBER_TEST(PatternsTest, ATasksFailureReachesItsJoinerAndItsScope) {
  const absl::Status failure = absl::DataLossError("x");
  EXPECT_EQ(WithScope([&](Scope& scope) {
              EXPECT_EQ(SpawnTask(scope, [&] { return failure; }, {.loop = 1})->Join(), failure);
            }),
            failure);
  auto throws = [](Scope& scope) {
    return SpawnTask(scope, [] { throw std::range_error(""); }, {.loop = 1})->Join();
  };
  for (int i = 0; i < 100; ++i) EXPECT_THROW(WithScope(throws).IgnoreError(), std::range_error);
}

WEFT_FIBER_TEST(PatternsTest, AServiceOutlastsItsCancelledBody) {
  bool running = false;
  auto service = [&] {
    running = true;
    const absl::Status status = Forever();
    running = false;
    return status;
  };
  const Timeout timeout(absl::Milliseconds(1));
  EXPECT_EQ(*WithService(service,
                         [&] {
                           EXPECT_TRUE(running);
                           Forever().IgnoreError();
                           const Shield clean_up;
                           EXPECT_OK(Sleep(absl::Milliseconds(1)));
                           return running;
                         }),
            true);
  EXPECT_FALSE(running);
}

WEFT_FIBER_TEST(PatternsTest, AFailedServiceEndsTheBodyAndAThrowingBodyTheService) {
  EXPECT_EQ(WithService([] { return absl::DataLossError("x"); }, Forever),
            absl::DataLossError("x"));
  EXPECT_THROW(WithService(Forever, [] { throw std::range_error(""); }).IgnoreError(),
               std::range_error);
}

WEFT_FIBER_TEST(PatternsTest, HedgeStaggersAndTheFirstSuccessWins) {
  constexpr absl::Duration kStagger = absl::Milliseconds(2);
  const Instant start = Now();
  size_t cancelled = 0;
  auto third_answers = [&](size_t attempt) -> absl::StatusOr<size_t> {
    EXPECT_GE(Now() - start, kStagger * attempt);
    if (attempt == 2) return attempt;
    const absl::Status status = Forever();
    ++cancelled;
    return status;
  };
  EXPECT_EQ(*Hedge(3, kStagger, third_answers), 2U);
  EXPECT_EQ(cancelled, 2U);
  size_t started = 0;
  EXPECT_EQ(*Hedge(5, absl::Hours(1), [&](size_t) { return ++started; }), 1U);
  EXPECT_EQ(started, 1U);
}

WEFT_FIBER_TEST(PatternsTest, HedgeMovesOnAtOnceAfterAFailure) {
  auto fails_before = [](size_t good) {
    return [good](size_t attempt) {
      return attempt < good ? absl::UnavailableError(std::to_string(attempt)) : absl::OkStatus();
    };
  };
  EXPECT_OK(Hedge(3, absl::Hours(1), fails_before(2)));
  EXPECT_EQ(Hedge(3, absl::Hours(1), fails_before(3)), absl::UnavailableError("0"));
  EXPECT_TRUE(absl::IsInvalidArgument(Hedge(0, absl::Hours(1), fails_before(0))));
  const Timeout timeout(absl::Milliseconds(1));
  EXPECT_EQ(ErrnoIn(Hedge(2, absl::Hours(1),
                          [](size_t attempt) {
                            return attempt == 0 ? absl::UnavailableError("") : Forever();
                          })),
            ETIMEDOUT);
}

WEFT_FIBER_TEST(PatternsTest, AHedgeThatTimesOutSaysWhatItWasWaitingFor) {
  const Timeout timeout(absl::Milliseconds(20));
  const absl::Status status =
      Hedge(2, absl::Hours(1), [](size_t) { return Annotate(Forever(), "the first replica"); });
  EXPECT_TRUE(absl::IsDeadlineExceeded(status));
  EXPECT_TRUE(status.message().starts_with("the first replica")) << status;
}

WEFT_FIBER_TEST(PatternsTest, ForEachVisitsEveryItemWithinItsLimit) {
  for (const bool all_loops : {false, true}) {
    std::list<int> items(100);
    std::atomic<int> active = 0;
    std::atomic<bool> full = false;
    std::array<std::atomic<int>, 2> on_loop{};
    EXPECT_OK(ForEach(items, {.limit = 4, .all_loops = all_loops}, [&](int& item) {
      const int now = ++active;
      EXPECT_LE(now, 4);
      if (now == 4) full = true;
      testing::WaitUntil([&] { return full.load(); });
      ++item, ++on_loop[CurrentLoopIndex()], --active;
    }));
    EXPECT_EQ(items, std::list<int>(100, 1));
    EXPECT_EQ(on_loop[1] > 0, all_loops);
  }
  EXPECT_OK(ForEach(std::vector<int>(), {}, [](int) { ADD_FAILURE(); }));
  EXPECT_TRUE(absl::IsInvalidArgument(ForEach(std::vector{1}, {.limit = 0}, [](int) {})));
}

WEFT_FIBER_TEST(PatternsTest, ForEachStopsAtAFailureAndNeverHidesSkippedItems) {
  int started = 0;
  EXPECT_EQ(
      ForEach(std::views::iota(0, 1000), {.limit = 3},
              [&](int item) { return ++started, item == 2 ? absl::DataLossError("") : Forever(); }),
      absl::DataLossError(""));
  EXPECT_EQ(started, 3);
  const Timeout timeout(absl::Milliseconds(1));
  EXPECT_EQ(ErrnoIn(ForEach(std::views::iota(0, 1000), {}, [](int) { Forever().IgnoreError(); })),
            ETIMEDOUT);
}

}  // namespace
}  // namespace weft
