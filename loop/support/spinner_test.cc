#include "weft/loop/support/spinner.h"

#include "gtest/gtest.h"

namespace weft::support {
namespace {

// Of `waits`, how many spin, if the nth would be rewarded when `arrives(n)`.
template <typename Arrives>
int Spins(Spinner& spinner, int waits, Arrives arrives) {
  int spins = 0;
  for (int n = 0; n < waits; ++n) {
    if (!spinner.Worthwhile()) continue;
    const bool expected = arrives(spins++);
    EXPECT_EQ(spinner.SpinUntil([expected] { return expected; }), expected);
  }
  return spins;
}

TEST(SpinnerTest, AllButStopsWhenNothingComes) {
  Spinner spinner;
  EXPECT_LT(Spins(spinner, 10'000, [](int) { return false; }), 30);
}

TEST(SpinnerTest, AllButStopsWhenItWinsOnlyHalfTheTime) {
  Spinner spinner;
  EXPECT_LT(Spins(spinner, 10'000, [](int n) { return n % 2 == 0; }), 100);
}

TEST(SpinnerTest, ResumesWhenItPaysAndForgivesARareMiss) {
  Spinner spinner;
  Spins(spinner, 10'000, [](int) { return false; });
  EXPECT_GT(Spins(spinner, 10'000, [](int n) { return n % 100 != 99; }), 9'000);
}

}  // namespace
}  // namespace weft::support
