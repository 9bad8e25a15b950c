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

namespace weft {

class Semaphore {
 public:
  explicit Semaphore(size_t permits) : available_(permits) {}

  // Takes all `count` permits or, if cancelled, none. A large request holds up those behind it.
  absl::Status Acquire(size_t count = 1) { return Acquire(count, "semaphore"); }
  // Fails if there are too few, or if anyone is waiting.
  [[nodiscard]] bool TryAcquire(size_t count = 1);
  void Release(size_t count = 1);

  size_t available() const;

 private:
  friend class Mutex;

  struct Request : internal::QueuedWait {
    size_t count = 0;
    // For Mutex.
    const Loop* loop = nullptr;
    bool may_overtake = false;
  };

  absl::Status Acquire(size_t count, const char* waiting_for);
  bool Take(size_t count);
  void Grant(internal::Wakeups& wakeups);

  mutable internal::BriefMutex mutex_;
  size_t available_;
  size_t hand_offs_ = 0;  // Since a Mutex was last free.
  List<internal::QueuedWait> requests_;
  // The id of the one piece of work that has used it, or kShared. A line for a semaphore of one's
  // own says nothing of overload.
  static constexpr uint64_t kUnused = UINT64_MAX;
  static constexpr uint64_t kShared = UINT64_MAX - 1;
  uint64_t user_ = kUnused;
};

}  // namespace weft

#endif  // WEFT_CORO_SEMAPHORE_H_
