#include "weft/coro/metrics.h"

#include <cmath>
#include <new>
#include <ranges>
#include <string>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "weft/coro/offload.h"
#include "weft/coro/patterns.h"
#include "weft/coro/stats.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/loop/testing/process_state.h"

namespace weft::metrics {
namespace {

using ::testing::HasSubstr;

std::string Text() { return ToPrometheus({}); }

WEFT_FIBER_SUITE(MetricsTest);

WEFT_FIBER_TEST(MetricsTest, EveryLoopsAndThreadsUpdatesAddUp) {
  const Counter counter("sum_total", "");
  const Gauge gauge("level", "");
  const double before = counter.value();
  gauge.Set(5);
  EXPECT_OK(ForEach(std::views::iota(0, 1000), {.all_loops = true}, [&](int) {
    Counter("sum_total", "").Add();
    gauge.Add(-1);
    return Offload([&] { counter.Add(2); });
  }));
  counter.Add(-1);
  EXPECT_EQ(counter.value() - before, 3000);
  EXPECT_EQ(gauge.value(), -995);
  gauge.Set(0.25);
  EXPECT_THAT(Text(), HasSubstr("# TYPE level gauge\nlevel 0.25\n"));
}

TEST(Metrics, AHistogramIsCumulativeAndIncludesItsBounds) {
  const Histogram sizes = Family<Histogram>("size", "A\\\nb", {"k"}, {0.5, 1e6}).With({"v"});
  for (const double value : {0.5, 0.75, 2e6, std::nan("")}) sizes.Observe(value);
  EXPECT_THAT(Text(), HasSubstr(R"(# HELP size A\\\nb
# TYPE size histogram
size_bucket{k="v",le="0.5"} 1
size_bucket{k="v",le="1000000"} 2
size_bucket{k="v",le="+Inf"} 3
size_sum{k="v"} 2000001.25
size_count{k="v"} 3
)"));
}

TEST(Metrics, LabelsStayTextAndAreBounded) {
  const Family<Counter> family("seen_total", "", {"a", "b"});
  family.With({"\"} 1\n\\", "\xc3\xa9\xff"}).Add();
  EXPECT_THAT(Text(), HasSubstr("seen_total{a=\"\\\"} 1\\n\\\\\",b=\"\xc3\xa9\xef\xbf\xbd\"} 1\n"));
  family.With({"x", ""}).Add();
  EXPECT_EQ(family.With({"", "x"}).value(), 0);
  for (int i = 0; i < 10'007; ++i) family.With({absl::StrCat(i), ""}).Add();
  EXPECT_THAT(Text(), HasSubstr("seen_total{a=\"other\",b=\"other\"} 10\n"));
}

TEST(MetricsDeathTest, MisuseNamesTheRule) {
  EXPECT_DEATH(Counter("a b", ""), "a name has letters");
  EXPECT_DEATH((Counter("twice", ""), Gauge("twice", "")), "another type");
  EXPECT_DEATH(Histogram("falls", "", {2, 1}), "must rise");
  EXPECT_DEATH(Family<Counter>("few", "", {"a"}).With({}), "one value for each");
}

TEST(MetricsWithoutMemoryTest, AFailedLookUpLeavesTheFamilyWhole) {
  if (testing::kSanitized) GTEST_SKIP() << "a sanitizer has its own operator new";
  const Family<Counter> family("short_of_memory_total", "", {"name"});
  for (int i = 0; i < 300; ++i) {
    const std::string name = absl::StrCat("a name that is long enough to allocate ", i);
    testing::FailAllocations(8);
    try {
      family.With({name});
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the next call is the test.
    }
    testing::FailAllocations(0);
    family.With({name}).Add();
  }
  const std::string text = Text();
  for (int i = 0; i < 300; ++i)
    EXPECT_THAT(text, HasSubstr(absl::StrCat("allocate ", i, "\"} 1\n")));
}

}  // namespace
}  // namespace weft::metrics
