// What watches over a loop's thread from signal handlers: reports of overflows, of stalls, and of
// the deadlocks that the Watchdog finds.
//
// The stall detector needs no thread. While fibers run, a loop timer keeps pushing a kernel timer
// into the future. If a fiber holds the loop, the kernel's fires, and its signal reports from the
// midst of that fiber. Once the loop is idle, both timers are stopped.
//
// Threads: the loop's, from construction to destruction, except for the Watchdog's calls.

#ifndef WEFT_CORO_INTERNAL_DIAGNOSTICS_THREAD_WATCH_H_
#define WEFT_CORO_INTERNAL_DIAGNOSTICS_THREAD_WATCH_H_

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdint>
#include <ctime>
#include <optional>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "weft/coro/internal/scheduler/scheduler.h"
#include "weft/coro/stack.h"
#include "weft/loop/counter.h"
#include "weft/loop/timer.h"

namespace weft::internal {

class ThreadWatch {
 public:
  // Counts in `stalls` each stall that it reports.
  ThreadWatch(Scheduler& scheduler, absl::Duration stall_threshold, Counter& stalls);
  ~ThreadWatch();

  absl::Status Start(bool reports_deadlocks);

  // Called before and after the loop runs its fibers.
  void BeginPhase() {
    runs_fibers_.store(true);
    switches_before_ = scheduler_.switches();
    active_ = true;
    if (stall_timer_ && !heartbeat_.active()) Heartbeat();
  }
  void EndPhase() { runs_fibers_.store(false, std::memory_order_relaxed); }

  // For the Watchdog's thread.
  bool runs_fibers() const { return runs_fibers_.load(); }
  pid_t thread_id() const { return thread_id_; }
  absl::Duration CpuTime() const;
  // Installs the signal handler. That is slow, so it is done before the watchdog's last check that
  // the thread is still blocked, and the request after.
  void PrepareDeadlockReport();
  void RequestDeadlockReport();
  bool deadlock_report_began() const { return deadlock_report_began_; }

  const Scheduler& scheduler() const { return scheduler_; }

  // As ReportStackOverflow, in "weft/coro/overflow.h".
  static bool ReportOverflow(const siginfo_t& info);
  static void OnStallSignal(int signal, siginfo_t* info, void* context);

 private:
  void Heartbeat();
  void SetStallTimer(absl::Duration delay) const;
  void ReportStall();
  void ReportDeadlock();

  Scheduler& scheduler_;
  const absl::Duration threshold_;
  Counter& stalls_;
  const pthread_t thread_ = pthread_self();
  const pid_t thread_id_ = gettid();
  std::atomic<bool> runs_fibers_ = false;
  std::atomic<bool> deadlock_report_began_ = false;
  bool prepared_for_deadlock_ = false;
  bool signal_was_blocked_ = false;
  std::optional<Stack> signal_stack_;
  stack_t previous_stack_{};
  uint64_t switches_before_ = 0;  // The scheduler's count when this phase began.
  std::optional<timer_t> stall_timer_;
  int poor_samples_ = 0;  // Of the stall that is being reported. Only the signal handler uses it.
  Timer heartbeat_;
  bool active_ = false;  // Fibers have run since the last heartbeat.
};

}  // namespace weft::internal

#endif  // WEFT_CORO_INTERNAL_DIAGNOSTICS_THREAD_WATCH_H_
