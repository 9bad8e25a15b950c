#include "weft/coro/signals.h"

#include <unistd.h>

#include <csignal>

#include "gtest/gtest.h"
#include "weft/coro/cancel.h"
#include "weft/coro/combine.h"
#include "weft/coro/testing/each_backend.h"

namespace weft {
namespace {

using testing::ErrnoIn;

WEFT_FIBER_SUITE(SignalsTest);

WEFT_FIBER_TEST(SignalsTest, AreKeptUntilAskedFor) {
  Signals signals;
  EXPECT_EQ(ErrnoIn(signals.Watch({SIGKILL})), EINVAL);
  ASSERT_OK(signals.Watch({SIGUSR1, SIGHUP}));
  raise(SIGUSR1);
  EXPECT_OK(Sleep(absl::Milliseconds(1)));
  EXPECT_EQ(*signals.Next(), SIGUSR1);
  {
    const Timeout timeout(absl::Milliseconds(1));
    EXPECT_EQ(ErrnoIn(signals.Next()), ETIMEDOUT);
  }
  EXPECT_OK(All([&] { EXPECT_EQ(*signals.Next(), SIGHUP); }, [] { kill(getpid(), SIGHUP); }));
}

}  // namespace
}  // namespace weft
