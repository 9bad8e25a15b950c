// What watches over a loop's thread from signal handlers: overflow reports and the stall detector.
//
// The stall detector needs no thread. While fibers run, a loop timer keeps pushing a kernel timer
// into the future. If a fiber holds the loop, the kernel's fires, and its signal reports from the
// midst of that fiber. Once the loop is idle, both timers are stopped.
//
// Threads: the loop's, from construction to destruction.

#ifndef WEFT_CORO_INTERNAL_THREAD_WATCH_H_
#define WEFT_CORO_INTERNAL_THREAD_WATCH_H_

#include <csignal>
#include <cstdint>
#include <ctime>
#include <optional>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "weft/coro/stack.h"
#include "weft/loop/timer.h"

namespace weft::internal {

class Scheduler;

class ThreadWatch {
 public:
  explicit ThreadWatch(Scheduler& scheduler);
  ~ThreadWatch();

  absl::Status Start();

  // Called whenever fibers are about to run.
  void NoteActivity(uint64_t switches) {
    switches_before_ = switches;
    active_ = true;
    if (stall_timer_ && !heartbeat_.active()) Beat();
  }

  // This thread's, or null.
  static ThreadWatch* Current();
  Scheduler& scheduler() const { return scheduler_; }

  static void OnStallSignal(int signal, siginfo_t* info, void* context);

 private:
  void Beat();
  void SetStallTimer(absl::Duration delay) const;
  void ReportStall() const;

  Scheduler& scheduler_;
  const absl::Duration threshold_;
  std::optional<Stack> signal_stack_;
  stack_t previous_stack_{};
  uint64_t switches_before_ = 0;  // Before this phase.
  std::optional<timer_t> stall_timer_;
  Timer heartbeat_;
  bool active_ = false;  // Since the last beat.
};

}  // namespace weft::internal

#endif  // WEFT_CORO_INTERNAL_THREAD_WATCH_H_
