#include "weft/coro/internal/fiber/work_cost.h"

#include <cstdint>

#include "absl/time/time.h"
#include "gtest/gtest.h"

namespace weft::internal {
namespace {

constexpr int64_t kMicro = 1000;
constexpr int64_t kMilli = 1'000'000;
constexpr Instant kNow = Instant::Past();

void Note(WorkCost& cost, int pieces, int64_t nanos, int bound_calls = 1) {
  for (int i = 0; i < pieces; ++i) cost.NotePiece(nanos, bound_calls, kNow);
}

TEST(WorkCostTest, CheapWorkStaysEvenAfterAHiccup) {
  WorkCost cost;
  EXPECT_FALSE(cost.IsMixed(kNow));
  Note(cost, 1000, 20 * kMicro);
  EXPECT_FALSE(cost.is_suspect());
  Note(cost, 1, 500 * kMicro);
  EXPECT_TRUE(cost.is_suspect());
  EXPECT_FALSE(cost.is_worth_moving());
}

TEST(WorkCostTest, CostlyWorkMovesUntilItTurnsCheap) {
  WorkCost cost;
  Note(cost, 10, 200 * kMicro);
  EXPECT_TRUE(cost.is_worth_moving());
  EXPECT_EQ(cost.Patience(), absl::ZeroDuration());
  Note(cost, 1000, 40 * kMilli);
  Note(cost, 2500, kMicro);
  EXPECT_FALSE(cost.is_suspect());
}

TEST(WorkCostTest, WorkThatMostlyCallsItsConnectionStays) {
  WorkCost cost;
  Note(cost, 100, 200 * kMicro, /*bound_calls=*/12);
  Note(cost, 100, 5 * kMilli, /*bound_calls=*/1000);
  EXPECT_FALSE(cost.is_worth_moving());
}

TEST(WorkCostTest, LongWorkWaitsOnlyWhileOtherLoopsAreUsuallyFree) {
  WorkCost cost;
  Note(cost, 10, 5 * kMilli);
  EXPECT_EQ(cost.Patience(), absl::Milliseconds(10));
  for (int i = 0; i < 100; ++i) cost.NoteOffer(/*found_free_loop=*/false);
  EXPECT_EQ(cost.Patience(), absl::ZeroDuration());
}

TEST(WorkCostTest, TheDetailsOfAMixedKindAreToldApart) {
  WorkCost kind;
  Note(kind, 10, 5 * kMilli);
  Note(kind, 1, kMicro);
  EXPECT_TRUE(kind.IsMixed(kNow));
  EXPECT_FALSE(kind.IsMixed(kNow + absl::Minutes(1)));
  EXPECT_EQ(kind.Patience(), absl::ZeroDuration());

  WorkCost detail;
  detail.StandFor(1, kind);
  EXPECT_TRUE(detail.is_worth_moving());
  Note(detail, 300, kMicro);
  detail.StandFor(1, kind);
  EXPECT_FALSE(detail.is_worth_moving());

  detail.StandFor(2, kind);
  EXPECT_TRUE(detail.is_worth_moving());
  Note(detail, 10, 5 * kMilli);
  EXPECT_EQ(detail.Patience(), absl::Milliseconds(10));
}

}  // namespace
}  // namespace weft::internal
