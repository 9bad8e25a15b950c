#include "weft/coro/fiber.h"

#include <algorithm>

#include "weft/coro/internal/fiber/runtime_loop.h"
#include "weft/coro/internal/scheduler/fiber_record.h"
#include "weft/coro/internal/scheduler/scheduler.h"
#include "weft/coro/runtime.h"
#include "weft/coro/status.h"
#include "weft/coro/waiter.h"
#include "weft/loop/timer.h"

namespace weft {

using internal::CancelReason;
using internal::CurrentFiber;
using internal::Fiber;

bool InFiber() { return internal::current_fiber != nullptr; }
Loop& CurrentLoop() { return CurrentFiber().scheduler.loop(); }
size_t CurrentLoopIndex() { return CurrentFiber().scheduler.index(); }
uint64_t CurrentFiberId() {
  const internal::Fiber& self = internal::CurrentFiber();
  return uint64_t{self.number} * Runtime::Current().loop_count() + self.scheduler.index();
}

std::string CurrentFiberName() { return internal::CurrentFiber().identity.ShortName(); }

Instant Now() { return CurrentLoop().Now(); }

absl::Duration TimeLeft() {
  const Fiber& self = CurrentFiber();
  if (self.cancel_reason() != CancelReason::kNone) return absl::ZeroDuration();
  return std::max(self.innermost->deadline - Now(), absl::ZeroDuration());
}

Instant Deadline() { return CurrentFiber().innermost->deadline; }

bool LoopIsLate(Instant now) { return CurrentFiber().scheduler.IsLate(now); }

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
  const absl::Status status = waiter.Wait();
  // A loop that is late finds both due, but the timeout came first.
  return status.ok() && deadline >= self.innermost->deadline ? CheckCancelled() : status;
}

absl::Status BeginWait() { return StatusOf(Checkpoint(CurrentFiber())); }

absl::Status RunPaced(absl::FunctionRef<void()> step) {
  WEFT_RETURN_IF_ERROR(BeginWait());
  return internal::RuntimeLoop::Of(CurrentFiber()).pacer().Run(CurrentLoop(), step);
}

void Yield() {
  Fiber& self = CurrentFiber();
  self.scheduler.Yield(self);
}

absl::Status CheckCancelled() {
  Fiber& self = CurrentFiber();
  self.scheduler.SpendTime(self);
  internal::CancelBlock* block = self.innermost;
  if (block->reason == CancelReason::kNone && block->deadline != Instant::Never()) {
    // The timer that would do this may not have had its turn.
    const Instant now = Now();
    while (block->outer != nullptr && block->outer->deadline <= now) block = block->outer;
    if (block->deadline <= now) Cancel(self, *block, CancelReason::kTimedOut);
  }
  return StatusOf(self.cancel_reason());
}

}  // namespace weft
