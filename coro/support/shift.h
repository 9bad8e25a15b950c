// Lets one fiber do a run of small jobs, each of which might have had a fiber of its own. Its stack
// then stays in the CPU's cache, and the loop's other fibers still get their turns.
//
// Threads: a local variable of that fiber.

#ifndef WEFT_CORO_SUPPORT_SHIFT_H_
#define WEFT_CORO_SUPPORT_SHIFT_H_

#include "absl/time/time.h"
#include "weft/coro/fiber.h"
#include "weft/coro/internal/scheduler/scheduler.h"
#include "weft/loop/instant.h"

namespace weft::support {

class Shift {
 public:
  // Between two jobs. It yields if this fiber has had the loop for a whole time slice.
  void NextJob() {
    internal::CurrentFiber().scheduler.RenewBudget();
    if (++jobs_ % kJobsPerLook != 1) return;
    const Instant now = Now();
    if (jobs_ == 1) end_ = now + kSlice;
    if (now < end_) return;
    Yield();
    jobs_ = 0;
  }

 private:
  static constexpr absl::Duration kSlice = absl::Microseconds(200);
  static constexpr unsigned kJobsPerLook = 4;  // Reading the clock costs a tenth of a small job.

  unsigned jobs_ = 0;
  Instant end_;
};

}  // namespace weft::support

#endif  // WEFT_CORO_SUPPORT_SHIFT_H_
