// Measures for how long the calling fiber, and the children that it has on its loop, run while this
// exists. Their waits do not count.
//
// Threads: a local variable of a fiber.

#ifndef WEFT_CORO_INTERNAL_SCHEDULER_STOPWATCH_H_
#define WEFT_CORO_INTERNAL_SCHEDULER_STOPWATCH_H_

#include <cstdint>
#include <utility>

#include "weft/coro/internal/scheduler/fiber_record.h"
#include "weft/coro/internal/scheduler/scheduler.h"

namespace weft::internal {

class Stopwatch : private RunTime {
 public:
  // Marks a call that has to run on one particular loop, wherever its caller does. Its time is left
  // out, and it is counted instead. Timing a long run of such calls would slow them, so the fiber
  // is no longer timed after kMaxBoundCalls.
  class BoundCall {
   public:
    BoundCall() {
      if (current_fiber != nullptr && current_fiber->stopwatch != nullptr) [[unlikely]]
        Begin();
    }
    BoundCall(const BoundCall&) = delete;
    ~BoundCall() {
      if (paused_ != nullptr) [[unlikely]]
        End();
    }

   private:
    void Begin();
    void End();

    Stopwatch* paused_ = nullptr;
  };

  static constexpr int kMaxBoundCalls = 256;

  Stopwatch();
  Stopwatch(const Stopwatch&) = delete;
  ~Stopwatch();

  // Ends the measurement, and gives its result.
  int64_t StopAndReadNanos();
  int bound_calls() const { return bound_calls_; }

 private:
  Fiber& fiber_ = CurrentFiber();
  RunTime* const outer_ = fiber_.stopwatch;  // It is paused while this one exists.
  int bound_calls_ = 0;
};

}  // namespace weft::internal

#endif  // WEFT_CORO_INTERNAL_SCHEDULER_STOPWATCH_H_
