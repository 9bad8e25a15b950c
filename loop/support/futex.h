// Sleeping on a word. Unlike with a condition variable, the waker needs no lock, and the word may
// be gone by the time of its call: waking a stale address is harmless.

#ifndef WEFT_LOOP_SUPPORT_FUTEX_H_
#define WEFT_LOOP_SUPPORT_FUTEX_H_

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cstdint>
#include <ctime>

namespace weft::support {

// Sleeps while `word` is 0, for at most `limit` unless that is null. It may return for no reason.
inline void FutexWait(std::atomic<uint32_t>& word, const timespec* limit = nullptr) {
  syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 0, limit, nullptr, 0);
}

inline void FutexWake(void* word) {
  syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, 1, nullptr, nullptr, 0);
}

}  // namespace weft::support

#endif  // WEFT_LOOP_SUPPORT_FUTEX_H_
