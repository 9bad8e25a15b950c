// A mutex that may be held across waits, and its condition variable. For state that no wait happens
// under, std::mutex is fine and faster. Held across a wait, std::mutex can block the loop for good.
//
//   weft::Mutex mutex_;
//   Session session_ ABSL_GUARDED_BY(mutex_);
//
//   weft::MutexLock lock(mutex_);  // Or std::lock_guard.
//
// Threads: any. Fibers and plain threads may wait; loop callbacks may try and notify.
// Lifetime: each outlives every wait on it.

#ifndef WEFT_CORO_MUTEX_H_
#define WEFT_CORO_MUTEX_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <mutex>

#include "absl/base/thread_annotations.h"
#include "absl/status/status.h"
#include "weft/coro/internal/sync/wait_queue.h"
#include "weft/coro/semaphore.h"
#include "weft/coro/status.h"
#include "weft/coro/support/line_users.h"

namespace weft {

// Locked in order of arrival, with one exception. Once it has passed from waiter to waiter 256
// times without ever being free, a loop that gets it keeps it among its own waiters for the rest of
// that turn, which is about 200 µs. Only later arrivals do that, and each loop's own order always
// holds.
//
// Locking it twice, or unlocking another's, stops the program.
class ABSL_LOCKABLE Mutex {
 public:
  // It ignores cancellation, so that clean-up can lock.
  void Lock() ABSL_EXCLUSIVE_LOCK_FUNCTION();
  [[nodiscard]] bool TryLock() ABSL_EXCLUSIVE_TRYLOCK_FUNCTION(true);
  void Unlock() ABSL_UNLOCK_FUNCTION();
  void AssertHeld() const ABSL_ASSERT_EXCLUSIVE_LOCK();

  // For std::lock_guard and std::unique_lock. There is no try_lock, so that std::lock on several
  // does not compile: against a fair mutex its retries can go on for ever. Lock in a fixed order.
  void lock() ABSL_EXCLUSIVE_LOCK_FUNCTION() { Lock(); }
  void unlock() ABSL_UNLOCK_FUNCTION() { Unlock(); }

 private:
  enum State : uint8_t { kFree, kHeld, kQueued };
  struct Request;

  bool Take();
  void LockSlowly();
  void PassOn();
  Request& ChooseNext();

  std::atomic<State> state_ = kFree;  // It becomes and leaves kQueued only under `queue_mutex_`.
  std::atomic<const void*> holders_thread_ = nullptr;  // A hint for spinning.
  std::atomic<const void*> owner_ = nullptr;           // Only to catch misuse.
  support::LineUsers users_;

  internal::BriefMutex queue_mutex_;  // Guards the rest.
  List<internal::QueuedWait> requests_;
  size_t hand_offs_ = 0;  // Since the queue was last empty.
  const Loop* keeper_ = nullptr;
  uint64_t keepers_turn_ = 0;
  List<internal::QueuedWait>::iterator passed_over_;  // The last waiter that the keeper has.
};

class ABSL_SCOPED_LOCKABLE [[nodiscard]] MutexLock {
 public:
  [[nodiscard]] explicit MutexLock(Mutex& mutex) ABSL_EXCLUSIVE_LOCK_FUNCTION(mutex)
      : mutex_(mutex) {
    mutex.Lock();
  }
  MutexLock(const MutexLock&) = delete;
  MutexLock& operator=(const MutexLock&) = delete;
  ~MutexLock() ABSL_UNLOCK_FUNCTION() { mutex_.Unlock(); }

 private:
  Mutex& mutex_;
};

class ConditionVariable {
 public:
  // Unlocks `mutex`, waits for a notification, and locks it again, also when cancelled. A wait that
  // is cancelled has not used up a notification.
  absl::Status Wait(Mutex& mutex) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex);

  // Waits until `condition()` is true.
  template <typename Condition>
  absl::Status Wait(Mutex& mutex, Condition condition) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex) {
    while (!condition()) WEFT_RETURN_IF_ERROR(Wait(mutex));
    return absl::OkStatus();
  }

  // The one that has waited longest.
  void NotifyOne();
  void NotifyAll();

 private:
  internal::BriefMutex mutex_;
  List<internal::QueuedWait> waits_;
};

}  // namespace weft

#endif  // WEFT_CORO_MUTEX_H_
