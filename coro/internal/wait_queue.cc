#include "weft/coro/internal/wait_queue.h"

#include "weft/coro/internal/scheduler.h"

namespace weft::internal {

WaitingCall::WaitingCall() {
  WEFT_REQUIRE(fiber_ != nullptr || Loop::Current() == nullptr,
               "a loop callback cannot wait, nor can a pool job in a simulation");
}

WaitingCall::~WaitingCall() {
  if (fiber_ != nullptr) fiber_->scheduler.Spend(*fiber_);
}

absl::Status WaitIn(List<QueuedWait>& queue, QueuedWait& wait, Lock& lock,
                    const char* waiting_for) {
  Waiter waiter(waiting_for);
  wait.waiter = &waiter;
  queue.PushBack(wait);
  lock.unlock();
  absl::Status status = waiter.Wait();
  if (!status.ok()) {
    lock.lock();
    wait.Unlink();
  }
  return status;
}

}  // namespace weft::internal
