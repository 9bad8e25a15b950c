// Counts the system calls of one thread, and of those that it starts.
//
//   CountSystemCalls([](const SystemCalls& calls) {
//     const size_t before = calls.total();
//     ...
//     EXPECT_EQ(calls.total(), before);
//   });

#ifndef WEFT_LOOP_TESTING_SYSTEM_CALLS_H_
#define WEFT_LOOP_TESTING_SYSTEM_CALLS_H_

#include <array>
#include <atomic>
#include <cstddef>
#include <functional>

namespace weft::testing {

struct SystemCalls {
  // Without reading the clock, which most machines do without one.
  size_t total() const;
  size_t of(long number) const { return counts[number]; }

  std::array<std::atomic<size_t>, 1024> counts{};
};

// Runs `body` on a new thread. It skips the test instead under a sanitizer, which makes calls of
// its own, or where the kernel cannot report them.
void CountSystemCalls(const std::function<void(const SystemCalls&)>& body);

}  // namespace weft::testing

#endif  // WEFT_LOOP_TESTING_SYSTEM_CALLS_H_
