#include "weft/coro/support/home_loop.h"

#include <array>
#include <cerrno>
#include <cstddef>

#include "absl/functional/function_ref.h"
#include "gtest/gtest.h"
#include "weft/coro/cancel.h"
#include "weft/coro/scope.h"
#include "weft/coro/testing/each_backend.h"

namespace weft::support {
namespace {

// Calls `body` on loop 1, with a HomeLoop for loop 0.
void FromAway(size_t stack_size, absl::FunctionRef<void(const HomeLoop&)> body) {
  HomeLoop home;
  EXPECT_OK(WithScope([&](Scope& scope) {
    home.Enter(scope);
    return scope.Spawn({.loop = 1, .stack_size = stack_size}, [&] { body(home); });
  }));
}

WEFT_FIBER_SUITE(HomeLoopTest);

WEFT_FIBER_TEST(HomeLoopTest, ACallIsCancelledOnlyIfItsCallerIs) {
  FromAway(0, [](const HomeLoop& home) {
    home.scope().Cancel();
    EXPECT_EQ(testing::ErrnoIn(home.Run(testing::Forever)), ECANCELED);
    const Shield shield;
    EXPECT_OK(home.Run([] { return Sleep(absl::Milliseconds(1)); }));
  });
}

WEFT_FIBER_TEST(HomeLoopTest, ACallHasAsMuchStackAsItsCaller) {
  FromAway(size_t{4} << 20, [](const HomeLoop& home) {
    EXPECT_OK(home.Run([] {
      EXPECT_EQ(CurrentLoopIndex(), 0U);
      std::array<volatile char, 1 << 20> frame;
      for (size_t i = frame.size(); i > 0; i -= 1024) frame[i - 1] = 1;
      return absl::OkStatus();
    }));
  });
}

}  // namespace
}  // namespace weft::support
