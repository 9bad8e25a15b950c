#include "weft/coro/offload.h"

#include <sys/resource.h>

#include "weft/coro/internal/scheduler/scheduler.h"
#include "weft/coro/runtime.h"
#include "weft/coro/waiter.h"

namespace weft::internal {

// The pool has more threads than there are cores, so jobs that compute stand in line in the kernel.
// They are the ones that never give their thread up.
void OffloadJob::RunMetered(const std::stop_token& stop) {
  const std::shared_ptr<Meter> meter = queueing_ ? queueing_->End() : nullptr;
  if (meter == nullptr) return Run(stop);
  auto waits = [] {
    rusage usage{};
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nvcsw;
  };
  Demand& demand = *meter->demand;
  const long before = waits();
  ++demand.jobs;
  Run(stop);
  --demand.jobs;
  demand.share_computing = demand.share_computing * 0.75F + (waits() == before ? 0.25F : 0);
}

absl::Status OffloadJob::Await(Lane lane, std::unique_ptr<OffloadJob>* owner) {
  Fiber& self = CurrentFiber();
  const CancelReason reason = Checkpoint(self);
  if (reason != CancelReason::kNone && lane != Lane::kCleanup) return StatusOf(reason);

  Waiter waiter("pool");
  int error = ECANCELED;
  queueing_.emplace();
  Runtime::Current().pool().Submit(
      self.scheduler.loop(), work_, lane, [this](const std::stop_token& stop) { RunMetered(stop); },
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
    return WithErrno(absl::ResourceExhaustedError("the thread pool is overloaded"), kOverloaded);
  }
  if (error == 0) return absl::OkStatus();
  return ErrorFor(self.cancel_reason(), WaitKind::kPool);
}

}  // namespace weft::internal
