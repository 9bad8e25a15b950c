// A flag that can be waited for.
//
// Threads: any. Fibers and plain threads may wait; loop callbacks may do the rest.
// Lifetime: it outlives every wait on it. The last waiter may destroy it as soon as it is woken.

#ifndef WEFT_CORO_EVENT_H_
#define WEFT_CORO_EVENT_H_

#include <mutex>

#include "absl/status/status.h"
#include "weft/coro/internal/sync/wait_queue.h"

namespace weft {

class Event {
 public:
  // Wakes everyone who is waiting, even if Reset follows at once.
  void Set();
  void Reset();
  bool is_set() const;

  // Returns once it is set. Cancelling changes nothing.
  absl::Status Wait();

 private:
  mutable internal::BriefMutex mutex_;
  bool set_ = false;
  List<internal::QueuedWait> waits_;
};

}  // namespace weft

#endif  // WEFT_CORO_EVENT_H_
