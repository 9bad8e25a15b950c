#include "weft/coro/ticker.h"

#include "gtest/gtest.h"
#include "weft/coro/testing/each_backend.h"

namespace weft {
namespace {

WEFT_FIBER_SUITE(TickerTest);

WEFT_FIBER_TEST(TickerTest, TicksStayOnTheirGrid) {
  constexpr absl::Duration kPeriod = absl::Milliseconds(1);
  Ticker ticker(kPeriod);
  const Instant first = ticker.due();
  for (const int work_micros : {300, 3500, 0}) {
    const Instant due = ticker.due();
    EXPECT_OK(Sleep(absl::Microseconds(work_micros)));
    const Instant before = Now();
    EXPECT_OK(ticker.Next());
    EXPECT_GE(Now(), due);
    EXPECT_GT(ticker.due(), before);
    EXPECT_EQ((ticker.due() - first) % kPeriod, absl::ZeroDuration());
  }
}

}  // namespace
}  // namespace weft
