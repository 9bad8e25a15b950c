// One loop of a Runtime: its scheduler, and what is built on that for each loop.
//
// Threads: as Scheduler.

#ifndef WEFT_CORO_INTERNAL_FIBER_RUNTIME_LOOP_H_
#define WEFT_CORO_INTERNAL_FIBER_RUNTIME_LOOP_H_

#include <cstdint>
#include <optional>
#include <utility>

#include "absl/time/time.h"
#include "weft/coro/internal/diagnostics/debugger.h"
#include "weft/coro/internal/diagnostics/thread_watch.h"
#include "weft/coro/internal/diagnostics/watchdog.h"
#include "weft/coro/internal/fiber/offers.h"
#include "weft/coro/internal/fiber/overdue.h"
#include "weft/coro/internal/fiber/pacer.h"
#include "weft/coro/internal/fiber/sweeper.h"
#include "weft/coro/internal/scheduler/scheduler.h"
#include "weft/loop/counter.h"

namespace weft {
class Runtime;
}

namespace weft::internal {

class RuntimeLoop final : public Scheduler {
 public:
  RuntimeLoop(Runtime& runtime, Loop& loop, StackPool& stacks, Offers& offers,
              SchedulerOptions options)
      : Scheduler(loop, stacks, std::move(options)), runtime_(runtime), seat_(offers, *this) {}

  static RuntimeLoop& Of(const Fiber& fiber) { return static_cast<RuntimeLoop&>(fiber.scheduler); }

  // These two are for any thread.
  Runtime& runtime() const { return runtime_; }
  uint64_t stalls() const { return stalls_.get(); }

  OverdueTimeouts& overdue() { return overdue_; }
  Seat& seat() { return seat_; }
  Pacer& pacer() { return pacer_; }
  Sweeper& sweeper() { return sweeper_; }

  // Only for a loop that has a real thread to itself, which a simulated one has not.
  ThreadWatch& WatchThread(absl::Duration stall_threshold, Watchdog& watchdog) {
    watchdog_ = &watchdog;
    return watch_.emplace(*this, stall_threshold, stalls_);
  }
  void StopWatching() { watch_.reset(); }

 private:
  void OnPhaseBegin() override {
    seat_.OnPhaseBegin();
    debugger_.SetThread();
    sweeper_.Rouse();
    if (!watch_) return;
    watch_->BeginPhase();
    watchdog_->Rouse();
  }
  void OnPhaseEnd(Instant now) override {
    if (watch_) watch_->EndPhase();
    seat_.OnPhaseEnd(now);
  }

  Runtime& runtime_;
  Seat seat_;
  OverdueTimeouts overdue_;
  Pacer pacer_;
  Sweeper sweeper_{*this};
  Counter stalls_;
  Watchdog* watchdog_ = nullptr;
  std::optional<ThreadWatch> watch_;
  DebuggerEntry debugger_{index(), &fibers()};
};

}  // namespace weft::internal

#endif  // WEFT_CORO_INTERNAL_FIBER_RUNTIME_LOOP_H_
