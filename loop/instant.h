// A point on a loop's monotonic clock, in nanoseconds. Arithmetic saturates, so any duration,
// infinite or negative, makes a valid deadline.
//
// Threads: a plain value.

#ifndef WEFT_LOOP_INSTANT_H_
#define WEFT_LOOP_INSTANT_H_

#include <algorithm>
#include <compare>
#include <cstdint>
#include <limits>

#include "absl/time/time.h"

namespace weft {

class Instant {
 public:
  constexpr Instant() = default;

  static constexpr Instant FromNanos(int64_t nanos) { return Instant(std::max<int64_t>(nanos, 0)); }
  static constexpr Instant Past() { return {}; }
  static constexpr Instant Never() { return Instant(std::numeric_limits<int64_t>::max()); }

  constexpr int64_t nanos() const { return nanos_; }
  constexpr auto operator<=>(const Instant&) const = default;

  friend Instant operator+(Instant start, absl::Duration span) {
    int64_t sum = 0;
    const bool overflow =
        __builtin_add_overflow(start.nanos_, absl::ToInt64Nanoseconds(span), &sum);
    return overflow || start == Never() ? Never() : FromNanos(sum);
  }
  friend absl::Duration operator-(Instant end, Instant start) {
    return end == Never() ? absl::InfiniteDuration() : absl::Nanoseconds(end.nanos_ - start.nanos_);
  }

 private:
  constexpr explicit Instant(int64_t nanos) : nanos_(nanos) {}

  int64_t nanos_ = 0;
};

}  // namespace weft

#endif  // WEFT_LOOP_INSTANT_H_
