// A count of permits, given out strictly in order of arrival.
//
//   WEFT_RETURN_IF_ERROR(slots.Acquire());
//   absl::Cleanup release = [&] { slots.Release(); };
//
// Threads: any. Fibers and plain threads may wait; loop callbacks may do the rest.
// Lifetime: it outlives every wait on it. The last waiter may destroy it as soon as it is woken.

#ifndef WEFT_CORO_SEMAPHORE_H_
#define WEFT_CORO_SEMAPHORE_H_

#include <cstddef>
#include <cstdint>
#include <mutex>

#include "absl/status/status.h"
#include "weft/coro/internal/sync/wait_queue.h"
#include "weft/coro/support/line_users.h"

namespace weft {

class Semaphore {
 public:
  explicit Semaphore(size_t permits) : available_(permits) {}

  // Takes all `count` permits or, if cancelled, none. A large request holds up those behind it.
  absl::Status Acquire(size_t count = 1);
  // Fails if there are too few, or if anyone is waiting.
  [[nodiscard]] bool TryAcquire(size_t count = 1);
  void Release(size_t count = 1);

  size_t available() const;

 private:
  struct Request : internal::QueuedWait {
    size_t count = 0;
  };

  bool Take(size_t count);
  void Grant(internal::Wakeups& wakeups);

  mutable internal::BriefMutex mutex_;
  size_t available_;
  List<internal::QueuedWait> requests_;
  support::LineUsers users_;
};

}  // namespace weft

#endif  // WEFT_CORO_SEMAPHORE_H_
