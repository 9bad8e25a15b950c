// Ways of running things concurrently that recur in services. As with All and Race, everything has
// ended when the call returns, so the functions may borrow whatever the caller can see.
//
// Threads: fibers only.

#ifndef WEFT_CORO_PATTERNS_H_
#define WEFT_CORO_PATTERNS_H_

#include <algorithm>
#include <cstddef>
#include <mutex>
#include <optional>
#include <ranges>
#include <source_location>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/time/time.h"
#include "weft/coro/internal/scheduler/closure.h"
#include "weft/coro/internal/scheduler/results.h"
#include "weft/coro/scope.h"
#include "weft/coro/status.h"

namespace weft {

struct ForEachOptions {
  // How many items are in progress at once. At least 1.
  size_t limit = 16;
  // Spreads them over the runtime's loops, so the function must then be safe on several threads. A
  // loop takes the next item when it is free, so items may differ in cost.
  bool all_loops = false;
};

namespace internal {

absl::Status RunWithService(absl::FunctionRef<absl::Status()> service,
                            absl::FunctionRef<absl::Status()> body, std::source_location site);
absl::Status RunHedged(size_t attempts, absl::Duration stagger,
                       absl::FunctionRef<absl::Status(size_t)> attempt, std::source_location site);
// `step` does one item, and returns false if there was none left.
absl::Status RunWorkers(const ForEachOptions& options,
                        absl::FunctionRef<absl::StatusOr<bool>()> step, std::source_location site);

}  // namespace internal

// Runs `service` for exactly as long as `body`, and returns what `body` does. The service is
// shielded from the caller's cancellation, so it is still there while the body cleans up or drains.
// It is cancelled once the body returns. If it fails, the body is cancelled and that is the error.
// The service starts first, and runs until its first wait.
template <typename Service, typename Body>
internal::ResultOf<Body> WithService(Service&& service, Body&& body,
                                     std::source_location site = std::source_location::current()) {
  std::optional<internal::ValueOf<Body>> value;
  return internal::Assemble<Body>(
      internal::RunWithService([&] { return internal::CallForStatus(service); },
                               [&] { return internal::Store(internal::Call(body), value); }, site),
      value);
}

// Calls attempt(0), attempt(1) and so on, at most `attempts` of them. Each starts `stagger` after
// the one before, or at once when one fails. The first success wins and cancels the rest; a later
// one's value is dropped. If all fail, the result is the first failure.
template <typename Attempt>
internal::ResultOf<Attempt, size_t> Hedge(
    size_t attempts, absl::Duration stagger, Attempt&& attempt,
    std::source_location site = std::source_location::current()) {
  std::optional<internal::ValueOf<Attempt, size_t>> winner;
  auto run = [&](size_t index) {
    auto result = internal::Call(attempt, index);
    return winner ? internal::StatusIn(result) : internal::Store(std::move(result), winner);
  };
  return internal::Assemble<Attempt, size_t>(internal::RunHedged(attempts, stagger, run, site),
                                             winner);
}

// Calls `function`, which returns absl::Status or void, on every item, starting them in order. The
// first failure cancels those in progress, skips the rest and is returned. So does cancelling.
template <std::ranges::forward_range Range, typename F>
absl::Status ForEach(Range&& items, const ForEachOptions& options, F&& function,
                     std::source_location site = std::source_location::current()) {
  std::mutex mutex;
  auto next = std::ranges::begin(items);
  auto step = [&]() -> absl::StatusOr<bool> {
    std::unique_lock lock(mutex);
    if (next == std::ranges::end(items)) return false;
    const auto position = next++;
    lock.unlock();
    auto&& item = *position;
    WEFT_RETURN_IF_ERROR(internal::CallForStatus(function, item));
    return true;
  };
  ForEachOptions needed = options;
  // No more fibers than items, but never 0 unless that was asked for.
  if constexpr (std::ranges::sized_range<Range>) {
    needed.limit = std::min<size_t>(options.limit, std::max<size_t>(std::ranges::size(items), 1));
  }
  return internal::RunWorkers(needed, step, site);
}

}  // namespace weft

#endif  // WEFT_CORO_PATTERNS_H_
