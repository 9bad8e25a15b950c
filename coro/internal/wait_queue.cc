#include "weft/coro/internal/wait_queue.h"

#include "weft/coro/internal/scheduler.h"

namespace weft::internal {

absl::Status BeginWait() {
  if (current_fiber != nullptr) return StatusOf(Checkpoint(*current_fiber));
  WEFT_REQUIRE(Loop::Current() == nullptr,
               "a loop callback cannot wait; use a fiber, or a Try call");
  return absl::OkStatus();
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
