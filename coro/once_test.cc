#include "weft/coro/once.h"

#include <atomic>
#include <latch>
#include <stdexcept>
#include <string>
#include <vector>

#include "gtest/gtest.h"
#include "weft/coro/cancel.h"
#include "weft/coro/combine.h"
#include "weft/coro/event.h"
#include "weft/coro/patterns.h"
#include "weft/coro/per_loop.h"
#include "weft/coro/testing/each_backend.h"

namespace weft {
namespace {

WEFT_FIBER_SUITE(OnceTest);

WEFT_FIBER_TEST(OnceTest, ALazyValueIsMadeOnceForAllLoops) {
  std::atomic<int> made = 0;
  Lazy<std::string> lazy([&]() -> absl::StatusOr<std::string> {
    ++made;
    WEFT_RETURN_IF_ERROR(Sleep(absl::Milliseconds(2)));
    return "value";
  });
  EXPECT_OK(ForEach(std::vector<int>(50), {.all_loops = true},
                    [&](int) { EXPECT_EQ(**lazy.Get(), "value"); }));
  EXPECT_EQ(made, 1);
}

WEFT_FIBER_TEST(OnceTest, AOnceThatFailsOrIsCancelledPassesToTheNextCaller) {
  Once once;
  EXPECT_TRUE(absl::IsNotFound(once.Call([] { return absl::NotFoundError(""); })));
  EXPECT_THROW(once.Call([] { throw std::range_error(""); }).IgnoreError(), std::range_error);
  const CancelHandle first;
  auto stuck = [&] {
    const CancelOn block(first);
    EXPECT_TRUE(absl::IsCancelled(once.Call(testing::Forever)));
  };
  auto impatient = [&] {
    const Timeout timeout(absl::Milliseconds(1));
    EXPECT_TRUE(absl::IsDeadlineExceeded(once.Call([] { ADD_FAILURE(); })));
    first.Cancel();
  };
  int calls = 0;
  auto patient = [&] { return once.Call([&] { ++calls; }); };
  EXPECT_OK(All(stuck, impatient, patient, patient));
  EXPECT_EQ(calls, 1);
}

WEFT_FIBER_TEST(OnceTest, AWaiterOnAHeldLoopKeepsNoOtherFromALazyValue) {
  Once once;
  Event queued, held;
  std::latch release(1);
  auto first = [&] { return once.Call([&] { return held.Wait(); }); };
  auto on_the_held_loop = [&] {
    return CallOn(1, [&] {
      return All([&] { return once.Call([] {}); }, [&] { queued.Set(), release.wait(); });
    });
  };
  auto last = [&] {
    EXPECT_OK(queued.Wait());
    EXPECT_OK(All([&] { return once.Call([] {}); }, [&] { held.Set(); }));
    release.count_down();
  };
  EXPECT_OK(All(first, on_the_held_loop, last));
}

TEST_P(OnceTest, AOnceThatCallsItselfNamesTheRule) {
  Once once;
  EXPECT_DEATH(once.Call([&] { return once.Call([] {}); }).IgnoreError(), "by its own function");
}

}  // namespace
}  // namespace weft
