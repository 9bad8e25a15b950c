#include "weft/loop/timer.h"

namespace weft {

void Timer::StartRepeating(Loop& loop, absl::Duration period, Callback<> fire) {
  WEFT_REQUIRE(period >= absl::Nanoseconds(1), "a repeating timer needs a positive period");
  Start(loop, period, fire);
  period_nanos_ = absl::ToInt64Nanoseconds(period);
}

void Timer::Fire() {
  if (period_nanos_ != 0) {
    const Instant now = loop_->Now();
    const int64_t into_period = (now.nanos() - deadline().nanos()) % period_nanos_;
    loop_->timers_.Insert(*this, (now + absl::Nanoseconds(period_nanos_ - into_period)).nanos());
  }
  fire_();
}

}  // namespace weft
