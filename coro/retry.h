// Tries again after a failure, without adding to the overload that may have caused it.
//
//   weft::RetryBudget budget;  // One for each service that is called.
//   WEFT_ASSIGN_OR_RETURN(Row row, weft::Retry({.budget = &budget}, [&] { return Fetch(id); }));
//
// Threads: fibers only. Any number, on any loops, may share a budget.

#ifndef WEFT_CORO_RETRY_H_
#define WEFT_CORO_RETRY_H_

#include <atomic>
#include <optional>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/time/time.h"
#include "weft/coro/fiber.h"
#include "weft/coro/internal/scheduler/results.h"
#include "weft/coro/status.h"

namespace weft {

// Allows `burst` retries, and then one more for each 1 / `ratio` calls.
class RetryBudget {
 public:
  explicit RetryBudget(double ratio = 0.1, double burst = 10)
      : ratio_(ratio), burst_(burst), balance_(burst) {}

 private:
  friend class Backoff;

  // Fails if it would leave the balance below 0.
  bool Change(double amount);

  const double ratio_;
  const double burst_;
  std::atomic<double> balance_;
};

struct RetryOptions {
  // Counting the first.
  int max_attempts = 3;
  // Each pause is random, from half to all of a bound that begins here and doubles.
  absl::Duration first_pause = absl::Milliseconds(100);
  absl::Duration longest_pause = absl::Seconds(5);
  // If not null, it outlives the call.
  RetryBudget* budget = nullptr;
};

// The pauses of one call, for a retry loop of your own.
class Backoff {
 public:
  explicit Backoff(const RetryOptions& options);

  // How long to pause before the next attempt, which is no less than `at_least`. Empty if there
  // should be none: the attempts or the budget are used up, the pause would outlast the caller's
  // Timeout, or `at_least` is over `longest_pause`.
  std::optional<absl::Duration> Next(absl::Duration at_least = absl::ZeroDuration());

 private:
  const RetryOptions options_;
  int attempts_ = 1;
  absl::Duration bound_;
};

// Unavailable, which includes a refused or lost connection.
inline bool IsTransient(const absl::Status& status) { return absl::IsUnavailable(status); }

// Calls `attempt`, which must be safe to repeat, and returns its last result. Cancelling a pause
// gives the cancellation.
template <typename F>
internal::ResultOf<F> Retry(
    const RetryOptions& options, F&& attempt,
    absl::FunctionRef<bool(const absl::Status&)> worth_retrying = IsTransient) {
  for (Backoff backoff(options);;) {
    internal::ResultOf<F> result = internal::Call(attempt);
    if (result.ok() || !worth_retrying(internal::StatusIn(result))) return result;
    const std::optional<absl::Duration> pause = backoff.Next();
    if (!pause) return result;
    WEFT_RETURN_IF_ERROR(Sleep(*pause));
  }
}

}  // namespace weft

#endif  // WEFT_CORO_RETRY_H_
