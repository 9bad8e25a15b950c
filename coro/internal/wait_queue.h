// A first-in, first-out queue of waits, which channels, semaphores and the rest are built on.
//
// Its owner's mutex guards it. A waker claims waits under that mutex, and wakes them after
// unlocking, so whoever is woken may destroy the owner at once.

#ifndef WEFT_CORO_INTERNAL_WAIT_QUEUE_H_
#define WEFT_CORO_INTERNAL_WAIT_QUEUE_H_

#include <cstddef>
#include <mutex>

#include "absl/status/status.h"
#include "weft/coro/waiter.h"
#include "weft/queue/list.h"

namespace weft::internal {

using Lock = std::unique_lock<std::mutex>;

struct QueuedWait : ListNode<> {
  Waiter* waiter = nullptr;
};

// Wakes what it has claimed when it is destroyed. Declare it before the lock.
class Wakeups {
 public:
  Wakeups() = default;
  ~Wakeups() {
    while (QueuedWait* wait = claimed_.PopFront()) wait->waiter->Wake();
  }

  // Takes `wait` off its queue. Returns false if cancellation or another waker has claimed it.
  bool Claim(QueuedWait& wait) {
    wait.Unlink();
    if (!wait.waiter->Claim()) return false;
    claimed_.PushBack(wait);
    return true;
  }

  // Null if no wait is left to claim.
  QueuedWait* ClaimFirst(List<QueuedWait>& queue) {
    while (QueuedWait* wait = queue.front()) {
      if (Claim(*wait)) return wait;
    }
    return nullptr;
  }

  void ClaimAll(List<QueuedWait>& queue) {
    while (ClaimFirst(queue) != nullptr) {
    }
  }

 private:
  List<QueuedWait> claimed_;
};

// Covers a call that a fiber or a plain thread may wait in. Declare it first. It spends from the
// fiber's budget at the end, since yielding before joining a queue would lose the caller its place.
class WaitingCall {
 public:
  WaitingCall();
  WaitingCall(const WaitingCall&) = delete;
  ~WaitingCall();

  // Not OK if the fiber is cancelled.
  absl::Status status() const {
    return fiber_ == nullptr ? absl::OkStatus() : StatusOf(fiber_->cancel_reason());
  }

 private:
  Fiber* const fiber_ = current_fiber;
};

// Joins `queue`, unlocks, and waits. If cancelled, it has left the queue and holds the lock again.
absl::Status WaitIn(List<QueuedWait>& queue, QueuedWait& wait, Lock& lock, const char* waiting_for);

}  // namespace weft::internal

#endif  // WEFT_CORO_INTERNAL_WAIT_QUEUE_H_
