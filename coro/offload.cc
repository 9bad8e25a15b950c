#include "weft/coro/offload.h"

#include "weft/coro/internal/scheduler/scheduler.h"
#include "weft/coro/runtime.h"
#include "weft/coro/waiter.h"

namespace weft::internal {

absl::Status OffloadJob::Await(Lane lane, std::unique_ptr<OffloadJob>* owner) {
  Fiber& self = CurrentFiber();
  const CancelReason reason = Checkpoint(self);
  if (reason != CancelReason::kNone && lane != Lane::kCleanup) return StatusOf(reason);

  Waiter waiter("pool");
  int error = ECANCELED;
  Runtime::Current().pool().Submit(
      self.scheduler.loop(), work_, lane, [this](const std::stop_token& stop) { Run(stop); },
      [&](int outcome) {
        error = outcome;
        if (waiter.Claim()) waiter.Wake();
      });
  if (owner == nullptr) {
    waiter.WaitUntilWoken([this] { work_.Cancel(); });
  } else if (!waiter.Wait().ok() && work_.pending()) {
    work_.Abandon([job = owner->release()] { delete job; });  // `this` may be gone.
  }
  if (error == kOverloaded) {
    absl::Status status = absl::ResourceExhaustedError("the thread pool is overloaded");
    return WithErrno(std::move(status), kOverloaded);
  }
  return error == 0 ? absl::OkStatus() : StatusOf(self.cancel_reason());
}

}  // namespace weft::internal
