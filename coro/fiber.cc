#include "weft/coro/fiber.h"

#include "weft/coro/internal/fiber.h"
#include "weft/coro/internal/scheduler.h"
#include "weft/coro/waiter.h"
#include "weft/loop/timer.h"

namespace weft {

using internal::CancelReason;
using internal::CurrentFiber;
using internal::Fiber;

bool InFiber() { return internal::current_fiber != nullptr; }
Loop& CurrentLoop() { return CurrentFiber().scheduler.loop(); }
size_t CurrentLoopIndex() { return CurrentFiber().scheduler.index(); }
Instant Now() { return CurrentLoop().Now(); }

absl::Status Sleep(absl::Duration duration) { return SleepUntil(Now() + duration); }

absl::Status SleepUntil(Instant deadline) {
  Fiber& self = CurrentFiber();
  if (const CancelReason reason = Checkpoint(self); reason != CancelReason::kNone) {
    return StatusOf(reason);
  }
  Waiter waiter("sleep");
  Timer timer;
  timer.StartAt(self.scheduler.loop(), deadline, [&waiter] {
    if (waiter.Claim()) waiter.Wake();
  });
  return waiter.Wait();
}

void Yield() {
  Fiber& self = CurrentFiber();
  self.scheduler.Yield(self);
}

absl::Status CheckCancelled() {
  Fiber& self = CurrentFiber();
  self.scheduler.SpendTime(self);
  const Instant deadline = self.innermost->deadline;
  if (self.cancel_reason() == CancelReason::kNone && deadline != Instant::Never() &&
      Now() >= deadline) {
    // The timer that would do this has not had its turn. The deadline covers this block too.
    Cancel(self, *self.innermost, CancelReason::kTimedOut);
  }
  return StatusOf(self.cancel_reason());
}

}  // namespace weft
