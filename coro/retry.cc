#include "weft/coro/retry.h"

#include <algorithm>

namespace weft {

bool RetryBudget::Change(double amount) {
  double before = balance_.load(std::memory_order_relaxed);
  for (;;) {
    const double after = std::min(before + amount, burst_);
    if (after < -1e-9) return false;  // Ten tenths make one.
    if (after == before || balance_.compare_exchange_weak(before, after, std::memory_order_relaxed))
      return true;
  }
}

Backoff::Backoff(const RetryOptions& options) : options_(options), bound_(options.first_pause) {
  if (options.budget != nullptr) options.budget->Change(options.budget->ratio_);
}

std::optional<absl::Duration> Backoff::Next(absl::Duration at_least) {
  if (attempts_ >= options_.max_attempts || at_least > options_.longest_pause) return std::nullopt;
  const absl::Duration half = std::min(bound_, options_.longest_pause) / 2;
  const double fraction = static_cast<double>(CurrentLoop().host().Random() % 1024) / 1024;
  const absl::Duration pause = std::max(at_least, half) + half * fraction;
  if (pause >= TimeLeft() || (options_.budget != nullptr && !options_.budget->Change(-1)))
    return std::nullopt;
  ++attempts_;
  bound_ *= 2;
  return pause;
}

}  // namespace weft
