#include "weft/net/pool/place.h"

#include <climits>
#include <utility>

#include "absl/time/time.h"
#include "weft/coro/fiber.h"
#include "weft/coro/status.h"
#include "weft/net/pool/pool.h"

namespace weft::net::pool {

absl::StatusOr<bool> Place::MayResend(bool stays_open) {
  constexpr int kMaxFutileTries = 4;
  constexpr int kQuickTries = 32;
  {
    const Group::Lock lock(*pool_.group_);
    if (std::exchange(progress_seen_, pool_.progress_) != pool_.progress_) futile_tries_ = 0;
  }
  if (++futile_tries_ > kMaxFutileTries) return false;
  // A call that one closing connection after another refuses also slows down, after a while.
  if (!stays_open && ++tries_after_closing_ <= kQuickTries) return true;
  if (!pauses_) {
    pauses_.emplace(RetryOptions{.max_attempts = INT_MAX,
                                 .first_pause = absl::Milliseconds(10),
                                 .longest_pause = absl::Seconds(1)});
    return true;
  }
  const std::optional<absl::Duration> pause = pauses_->Next();
  if (!pause) return false;  // It would outlast the caller's timeout.
  WEFT_RETURN_IF_ERROR(Sleep(*pause));
  return true;
}

void Place::DistrustOpenConnections() {
  const Group::Lock lock(*pool_.group_);
  first_trusted_ = pool_.next_number_;
}

}  // namespace weft::net::pool
