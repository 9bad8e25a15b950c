// A timerfd that is ready by a deadline.
//
// RingBy reprograms it only to move earlier. A server whose timeouts keep moving later therefore
// pays one early wake-up for each timeout period, instead of a kernel timer for each sleep.

#ifndef WEFT_LOOP_INTERNAL_ALARM_H_
#define WEFT_LOOP_INTERNAL_ALARM_H_

#include <sys/timerfd.h>

#include <algorithm>
#include <utility>

#include "absl/time/time.h"
#include "weft/loop/instant.h"
#include "weft/loop/unique_fd.h"

namespace weft::internal {

class Alarm {
 public:
  // Negative if it could not be made.
  int fd() const { return fd_.get(); }

  void RingBy(Instant deadline) {
    if (deadline < set_for_) RingAt(deadline);
  }

  // A new time also clears a ring that has not been read.
  void RingAt(Instant deadline) {
    if (std::exchange(set_for_, deadline) == deadline) return;
    // A time of zero would disarm it.
    const itimerspec time{
        .it_value = absl::ToTimespec(absl::Nanoseconds(std::max<int64_t>(deadline.nanos(), 1)))};
    timerfd_settime(fd(), TFD_TIMER_ABSTIME, &time, nullptr);
  }

  // Call when its event arrives.
  void Rang() { set_for_ = Instant::Never(); }

 private:
  UniqueFd fd_{timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK)};
  Instant set_for_ = Instant::Never();
};

}  // namespace weft::internal

#endif  // WEFT_LOOP_INTERNAL_ALARM_H_
