// A callback at a later time. Starting and stopping are O(1), never allocate and cannot fail.
//
// A timer never fires early. Timers that are due together fire by deadline, then in starting order.
//
// Threads: its loop's thread while it is active, any one at a time otherwise.
// Lifetime: destruction stops it. Its callback may stop, restart or destroy it.

#ifndef WEFT_LOOP_TIMER_H_
#define WEFT_LOOP_TIMER_H_

#include <cstdint>

#include "absl/time/time.h"
#include "weft/loop/callback.h"
#include "weft/loop/instant.h"
#include "weft/loop/loop.h"
#include "weft/queue/prefetch.h"
#include "weft/queue/timer_queue.h"

namespace weft {

class Timer : private TimerNode {
 public:
  Timer() = default;
  ~Timer() { Stop(); }

  // Each of these replaces whatever the timer was set to do.
  void Start(Loop& loop, absl::Duration delay, Callback<> fire) {
    Prefetch(this, 0,
             sizeof(Timer) + 63);  // Reading the clock would not overlap with a plain load.
    StartAt(loop, loop.Now() + delay, fire);
  }
  void StartAt(Loop& loop, Instant deadline, Callback<> fire) {
    Stop();
    loop.RequireOwnThread();
    loop_ = &loop;
    period_nanos_ = 0;
    fire_ = fire;
    loop.timers_.Insert(*this, deadline.nanos());
    loop.NoteNewTimer();
  }
  // Tick k is due at now + k * period, however long the callbacks take. Ticks that the loop was
  // too busy for are merged into one. `period` is positive.
  void StartRepeating(Loop& loop, absl::Duration period, Callback<> fire);

  // Immediate: the callback will not run, even if it was already due.
  void Stop() {
    if (!active()) return;
    loop_->RequireOwnThread();
    loop_->timers_.Remove(*this);
  }

  bool active() const { return queued(); }
  // When an active timer is next due.
  Instant deadline() const {
    return Instant::FromNanos(static_cast<int64_t>(TimerNode::deadline()));
  }

 private:
  friend class Loop;

  void Fire();

  Loop* loop_ = nullptr;
  int64_t period_nanos_ = 0;
  Callback<> fire_;
};

}  // namespace weft

#endif  // WEFT_LOOP_TIMER_H_
