#include "weft/coro/internal/brief_mutex.h"

#include <cerrno>

#include "weft/loop/internal/futex.h"
#include "weft/loop/internal/spinner.h"

namespace weft::internal {

void BriefMutex::LockSlowly() {
  constexpr int kSpins = 100;
  for (int i = 0; i < kSpins; ++i) {
    Spinner::Relax();
    if (state_.load(std::memory_order_relaxed) == kFree && try_lock()) return;
  }
  const int saved_errno = errno;
  while (state_.exchange(kWanted, std::memory_order_acquire) != kFree) FutexWait(state_);
  errno = saved_errno;
}

void BriefMutex::Wake(void* futex) { FutexWake(futex); }

}  // namespace weft::internal
