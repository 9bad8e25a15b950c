#include "weft/coro/internal/scheduler/brief_mutex.h"

#include <cerrno>

#include "weft/loop/support/futex.h"
#include "weft/loop/support/spinner.h"

namespace weft::internal {

void BriefMutex::LockSlowly() {
  constexpr int kSpins = 100;
  for (int i = 0; i < kSpins; ++i) {
    support::Spinner::Relax();
    if (state_.load(std::memory_order_relaxed) == kFree && try_lock()) return;
  }
  const int saved_errno = errno;
  while (state_.exchange(kWanted, std::memory_order_acquire) != kFree) support::FutexWait(state_);
  errno = saved_errno;
}

void BriefMutex::Wake(void* futex) { support::FutexWake(futex); }

}  // namespace weft::internal
