// Tells a LoadShedder of the work that waits in line for a semaphore, a mutex or a connection. Such
// waits count only once more than one piece of work has used the resource, since a line for a lock
// of one's own says nothing of overload.
//
// Threads: any.

#ifndef WEFT_CORO_SUPPORT_LINE_USERS_H_
#define WEFT_CORO_SUPPORT_LINE_USERS_H_

#include <atomic>
#include <cstdint>
#include <optional>

#include "weft/coro/internal/scheduler/fiber_record.h"
#include "weft/coro/internal/scheduler/meter.h"

namespace weft::support {

class LineUsers {
 public:
  void NoteCaller() {
    const uint64_t caller = CallersId();
    uint64_t user = user_.load(std::memory_order_relaxed);
    if (user == caller || user == kShared) return;
    if (user != kUnused || !user_.compare_exchange_strong(user, caller, std::memory_order_relaxed))
      user_.store(kShared, std::memory_order_relaxed);
  }

  // For a caller that is about to wait. It counts as queued while it keeps the result.
  std::optional<internal::Queueing> StandInLine() const {
    if (CallersId() == 0 || user_.load(std::memory_order_relaxed) != kShared) return std::nullopt;
    internal::current_fiber->meter->stood_in_line = true;
    return std::optional<internal::Queueing>(std::in_place);
  }

 private:
  static constexpr uint64_t kUnused = UINT64_MAX;
  static constexpr uint64_t kShared = UINT64_MAX - 1;

  static uint64_t CallersId() {
    const internal::Fiber* const fiber = internal::current_fiber;
    return fiber != nullptr && fiber->meter != nullptr ? fiber->meter->id : 0;
  }

  std::atomic<uint64_t> user_ = kUnused;
};

}  // namespace weft::support

#endif  // WEFT_CORO_SUPPORT_LINE_USERS_H_
