// A thread that notices a fiber which has blocked its loop's thread on a lock. If the holder is
// another fiber of that loop, neither will ever run again.
//
// It looks a few times in each threshold, and only while some loop is running fibers. To have the
// fiber's backtrace it must send that thread a signal, which would make a sleep or a poll fail with
// EINTR. So it first asks /proc whether the thread is in a futex wait with no time limit, which the
// kernel restarts after a signal.
//
// Threads: made and destroyed on any. The watches must live until Stop returns.

#ifndef WEFT_CORO_INTERNAL_DIAGNOSTICS_WATCHDOG_H_
#define WEFT_CORO_INTERNAL_DIAGNOSTICS_WATCHDOG_H_

#include <atomic>
#include <cstdint>
#include <optional>
#include <thread>
#include <vector>

#include "absl/time/time.h"

namespace weft::internal {

class ThreadWatch;

class Watchdog {
 public:
  explicit Watchdog(absl::Duration threshold) : threshold_(threshold) {}
  ~Watchdog() { Stop(); }

  void Start(const std::vector<ThreadWatch*>& watches);
  void Stop();

  // From a loop that has just marked itself as running fibers. That mark and `awake_` are both
  // sequentially consistent, so either the loop sees the watchdog asleep or it sees the mark.
  void Rouse() {
    if (awake_.load() == 0) [[unlikely]]
      Wake();
  }

 private:
  struct Subject {
    ThreadWatch* watch;
    absl::Duration cpu_time;
    int looks_asleep = 0;                     // In a row, with no change in `cpu_time`.
    std::optional<uint64_t> reported_switch;  // So that a fiber is reported once for each run.
  };

  void Run();
  void Wake();
  bool AnyRunsFibers() const;
  // Returns false if the watchdog was stopped meanwhile.
  bool Pause(absl::Duration duration);
  void Look(Subject& subject);

  const absl::Duration threshold_;
  std::vector<Subject> subjects_;
  std::atomic<uint32_t> awake_ = 1;  // These three are futexes.
  std::atomic<uint32_t> started_ = 0;
  std::atomic<uint32_t> stopped_ = 0;
  std::thread thread_;
};

}  // namespace weft::internal

#endif  // WEFT_CORO_INTERNAL_DIAGNOSTICS_WATCHDOG_H_
