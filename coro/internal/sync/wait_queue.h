// A first-in, first-out queue of waits, which channels, semaphores and the rest are built on.
//
// Its owner's mutex guards it. A waker claims waits under that mutex, and wakes them after
// unlocking, so whoever is woken may destroy the owner at once.

#ifndef WEFT_CORO_INTERNAL_SYNC_WAIT_QUEUE_H_
#define WEFT_CORO_INTERNAL_SYNC_WAIT_QUEUE_H_

#include <cstddef>
#include <mutex>

#include "weft/coro/internal/scheduler/brief_mutex.h"
#include "weft/coro/waiter.h"
#include "weft/queue/list.h"

namespace weft::internal {

using Lock = std::unique_lock<BriefMutex>;

struct QueuedWait : ListNode<> {
  Waiter* waiter = nullptr;
};

// Wakes what it has claimed when it is destroyed. Declare it before the lock.
class Wakeups {
 public:
  Wakeups() = default;
  [[gnu::always_inline]] ~Wakeups() {
    while (QueuedWait* wait = claimed_.PopFront()) wait->waiter->Wake();
  }

  // Takes `wait` off its queue. Returns false if cancellation or another waker has claimed it.
  [[gnu::always_inline]] bool Claim(QueuedWait& wait) {
    wait.Unlink();
    if (!wait.waiter->Claim()) return false;
    claimed_.PushBack(wait);
    return true;
  }

  // Null if no wait is left to claim.
  [[gnu::always_inline]] QueuedWait* ClaimFirst(List<QueuedWait>& queue) {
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

}  // namespace weft::internal

#endif  // WEFT_CORO_INTERNAL_SYNC_WAIT_QUEUE_H_
