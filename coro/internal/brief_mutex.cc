#include "weft/coro/internal/brief_mutex.h"

#include <cerrno>
#include <ctime>

#include "weft/loop/internal/futex.h"
#include "weft/loop/internal/spinner.h"

namespace weft::internal {

void BriefMutex::LockSlowly() {
  constexpr int kSpins = 100;
  constexpr timespec kLongestSleep{.tv_nsec = 200'000};
  for (int i = 0; i < kSpins; ++i) {
    Spinner::Relax();
    if (free_.load(std::memory_order_relaxed) != 0 && try_lock()) return;
  }
  const int saved_errno = errno;
  sleepers_.fetch_add(1, std::memory_order_relaxed);
  while (!try_lock()) FutexWait(free_, &kLongestSleep);
  sleepers_.fetch_sub(1, std::memory_order_relaxed);
  errno = saved_errno;
}

void BriefMutex::Wake(void* futex) { FutexWake(futex); }

}  // namespace weft::internal
