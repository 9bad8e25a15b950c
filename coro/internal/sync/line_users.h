// Whether more than one piece of work has used a semaphore or a mutex. A LoadShedder counts those
// that stand in line for it only then: a line for a lock of one's own says nothing of overload.
//
// Threads: any.

#ifndef WEFT_CORO_INTERNAL_SYNC_LINE_USERS_H_
#define WEFT_CORO_INTERNAL_SYNC_LINE_USERS_H_

#include <atomic>
#include <cstdint>
#include <optional>

#include "weft/coro/internal/scheduler/fiber_record.h"
#include "weft/coro/internal/scheduler/meter.h"

namespace weft::internal {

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
  std::optional<Queueing> StandInLine() const {
    if (CallersId() == 0 || user_.load(std::memory_order_relaxed) != kShared) return std::nullopt;
    current_fiber->meter->stood_in_line = true;
    return std::optional<Queueing>(std::in_place);
  }

 private:
  static constexpr uint64_t kUnused = UINT64_MAX;
  static constexpr uint64_t kShared = UINT64_MAX - 1;

  static uint64_t CallersId() {
    return current_fiber != nullptr && current_fiber->meter != nullptr ? current_fiber->meter->id
                                                                       : 0;
  }

  std::atomic<uint64_t> user_ = kUnused;
};

}  // namespace weft::internal

#endif  // WEFT_CORO_INTERNAL_SYNC_LINE_USERS_H_
