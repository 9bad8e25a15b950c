// Regular ticks that do not drift.
//
//   weft::Ticker ticker(absl::Seconds(10));
//   for (;;) {
//     WEFT_RETURN_IF_ERROR(ticker.Next());
//     Flush();
//   }
//
// Threads: fibers only, one at a time.

#ifndef WEFT_CORO_TICKER_H_
#define WEFT_CORO_TICKER_H_

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "weft/coro/fiber.h"
#include "weft/coro/status.h"
#include "weft/queue/require.h"

namespace weft {

class Ticker {
 public:
  // Tick k is due at now + k * period. `period` is positive.
  explicit Ticker(absl::Duration period) : period_(period), due_(Now() + period) {
    WEFT_REQUIRE(period >= absl::Nanoseconds(1), "a ticker needs a positive period");
  }

  // Waits for the next tick. Ticks that were missed are merged into one. Cancelling loses none.
  absl::Status Next() {
    WEFT_RETURN_IF_ERROR(SleepUntil(due_));
    due_ = due_ + absl::Floor(Now() - due_, period_) + period_;
    return absl::OkStatus();
  }

  Instant due() const { return due_; }

 private:
  absl::Duration period_;
  Instant due_;
};

}  // namespace weft

#endif  // WEFT_CORO_TICKER_H_
