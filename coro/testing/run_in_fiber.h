// Runs a GoogleTest body in a fiber.
//
//   WEFT_TEST(Clock, Sleeps) { EXPECT_TRUE(weft::Sleep(absl::Milliseconds(1)).ok()); }
//
//   TEST_F(MyFixture, Works) {
//     weft::testing::RunInFiber([&] { ASSERT_TRUE(client_.Ping().ok()); });
//   }
//
// Set WEFT_BACKEND to choose the back end.
//
// Threads: the test's own, which becomes loop 0.

#ifndef WEFT_CORO_TESTING_RUN_IN_FIBER_H_
#define WEFT_CORO_TESTING_RUN_IN_FIBER_H_

#include "absl/status/status.h"
#include "gtest/gtest.h"
#include "weft/coro/internal/scheduler/closure.h"
#include "weft/coro/runtime.h"

namespace weft::testing {

// `body` returns void or absl::Status. An error, its own or the runtime's, fails the test.
template <typename Body>
void RunInFiber(Body&& body, const RuntimeOptions& options = {.loops = 1}) {
  const absl::Status status = Runtime::Run(options, [&] { return internal::CallForStatus(body); });
  EXPECT_TRUE(status.ok()) << status;
}

}  // namespace weft::testing

#define WEFT_TEST(suite, name)                                              \
  static void suite##_##name##_Body();                                      \
  TEST(suite, name) { ::weft::testing::RunInFiber(suite##_##name##_Body); } \
  static void suite##_##name##_Body()

#endif  // WEFT_CORO_TESTING_RUN_IN_FIBER_H_
