// For Weft's own tests: a body that runs in a fiber, with two loops, on every back end.
//
//   WEFT_FIBER_SUITE(SleepTest);
//   WEFT_FIBER_TEST(SleepTest, Returns) { EXPECT_OK(Sleep(absl::ZeroDuration())); }

#ifndef WEFT_CORO_TESTING_EACH_BACKEND_H_
#define WEFT_CORO_TESTING_EACH_BACKEND_H_

#include <string>
#include <thread>

#include "absl/base/config.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "gtest/gtest.h"
#include "weft/coro/fiber.h"
#include "weft/coro/internal/scheduler/results.h"
#include "weft/coro/runtime.h"
#include "weft/coro/status.h"
#include "weft/coro/stream.h"
#include "weft/coro/testing/run_in_fiber.h"
#include "weft/loop/testing/backends.h"

namespace weft::testing {

class FiberTest : public BackendTest {
 protected:
  static RuntimeOptions Options(RuntimeOptions options = {.loops = 2}) {
    options.loop.backend = GetParam();
    return options;
  }
};

#if defined(ABSL_HAVE_ADDRESS_SANITIZER) || defined(ABSL_HAVE_THREAD_SANITIZER)
inline constexpr bool kSanitized = true;
#else
inline constexpr bool kSanitized = false;
#endif

// Returns only when cancelled.
inline absl::Status Forever() { return Sleep(absl::InfiniteDuration()); }

// Lets the rest of the runtime run until `condition` holds.
template <typename Condition>
void WaitUntil(Condition condition) {
  while (!condition()) Sleep(absl::Microseconds(100)).IgnoreError();
}

// These keep the loop from doing anything else, as computing does.
template <typename Condition>
void HoldLoopUntil(Condition condition) {
  while (!condition()) std::this_thread::yield();
}
inline void HoldLoopFor(absl::Duration duration) {
  HoldLoopUntil([end = Now() + duration] { return Now() >= end; });
}

inline absl::StatusOr<std::string> ReadToEnd(Stream& stream) { return stream.ReadToEnd(64 << 20); }

template <typename T>
int ErrnoIn(const T& result) {
  return ErrnoOf(internal::StatusIn(result));
}

}  // namespace weft::testing

#define WEFT_FIBER_SUITE(suite)             \
  using suite = ::weft::testing::FiberTest; \
  WEFT_ON_EACH_BACKEND(suite)

#define WEFT_FIBER_TEST(suite, name)                                                     \
  void suite##_##name##_Body();                                                          \
  TEST_P(suite, name) { ::weft::testing::RunInFiber(suite##_##name##_Body, Options()); } \
  void suite##_##name##_Body()

#define EXPECT_OK(...) EXPECT_EQ(::weft::internal::StatusIn(__VA_ARGS__), ::absl::OkStatus())
#define ASSERT_OK(...) ASSERT_EQ(::weft::internal::StatusIn(__VA_ARGS__), ::absl::OkStatus())

#endif  // WEFT_CORO_TESTING_EACH_BACKEND_H_
