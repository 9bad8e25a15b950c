#include "weft/coro/internal/scheduler/brief_mutex.h"

#include <cerrno>

#include "weft/loop/support/futex.h"
#include "weft/loop/support/spinner.h"

namespace weft::internal {

void BriefMutex::LockSlowly() {
  // Each look takes the cache line from the holder. Looking seldom lets a busy one do a run of work
  // at the speed of one core, which is several times that of two that take turns.
  for (int pauses = 32; pauses <= 128; pauses *= 2) {
    support::Spinner::Relax(pauses);
    if (state_.load(std::memory_order_relaxed) == kFree && try_lock()) return;
  }
  const int saved_errno = errno;
  while (state_.exchange(kWanted, std::memory_order_acquire) != kFree) support::FutexWait(state_);
  errno = saved_errno;
}

void BriefMutex::Wake(void* futex) { support::FutexWake(futex); }

}  // namespace weft::internal
