// A mutex for a few dozen instructions, as in a channel. Unlike std::mutex it is inline, takes four
// bytes, and spins for a moment before it sleeps.
//
// Whoever locks it next may destroy it at once.

#ifndef WEFT_CORO_INTERNAL_SCHEDULER_BRIEF_MUTEX_H_
#define WEFT_CORO_INTERNAL_SCHEDULER_BRIEF_MUTEX_H_

#include <atomic>
#include <cstdint>

namespace weft::internal {

class BriefMutex {
 public:
  void lock() {
    if (!try_lock()) [[unlikely]]
      LockSlowly();
  }
  bool try_lock() {
    uint32_t expected = kFree;
    return state_.compare_exchange_strong(expected, kHeld, std::memory_order_acquire,
                                          std::memory_order_relaxed);
  }
  // One step both frees the lock and learns of sleepers, so none can slip in between.
  void unlock() {
    if (state_.exchange(kFree, std::memory_order_release) == kWanted) [[unlikely]]
      Wake(&state_);
  }

 private:
  static constexpr uint32_t kWanted = 0;  // Held, and a thread may be asleep in FutexWait.
  static constexpr uint32_t kHeld = 1;
  static constexpr uint32_t kFree = 2;

  void LockSlowly();
  static void Wake(void* futex);

  std::atomic<uint32_t> state_ = kFree;
};

}  // namespace weft::internal

#endif  // WEFT_CORO_INTERNAL_SCHEDULER_BRIEF_MUTEX_H_
