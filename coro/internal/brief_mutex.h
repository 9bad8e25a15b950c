// A mutex for a few dozen instructions, as in a channel. It costs one atomic step, where std::mutex
// costs two and two calls, and it spins for a moment before it sleeps.
//
// The price is that Unlock can miss a thread that is just going to sleep, so sleeps are short.
// Whoever locks it next may destroy it at once.

#ifndef WEFT_CORO_INTERNAL_BRIEF_MUTEX_H_
#define WEFT_CORO_INTERNAL_BRIEF_MUTEX_H_

#include <atomic>
#include <cstdint>

namespace weft::internal {

class BriefMutex {
 public:
  void lock() {
    if (!try_lock()) [[unlikely]]
      LockSlowly();
  }
  bool try_lock() { return free_.exchange(0, std::memory_order_acquire) != 0; }
  void unlock() {
    const bool wanted = sleepers_.load(std::memory_order_relaxed) != 0;
    free_.store(1, std::memory_order_release);
    if (wanted) [[unlikely]]
      Wake(&free_);
  }

 private:
  void LockSlowly();
  static void Wake(void* futex);

  std::atomic<uint32_t> free_ = 1;
  std::atomic<uint32_t> sleepers_ = 0;
};

}  // namespace weft::internal

#endif  // WEFT_CORO_INTERNAL_BRIEF_MUTEX_H_
