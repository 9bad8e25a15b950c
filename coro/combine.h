// Runs a fixed set of functions concurrently, as fibers of the caller's loop. The last may run in
// the caller's own fiber.
//
//   WEFT_ASSIGN_OR_RETURN(auto both, weft::All([&] { return LoadUser(id); },
//                                              [&] { return LoadOrders(id); }));
//   auto& [user, orders] = both;
//
// Each function returns void, absl::Status, absl::StatusOr<T> or a plain T. All of them have ended
// when the call returns, so they may borrow anything that the caller can see. Cancelling the caller
// cancels them. An exception is rethrown.
//
// Threads: fibers only.

#ifndef WEFT_CORO_COMBINE_H_
#define WEFT_CORO_COMBINE_H_

#include <optional>
#include <tuple>
#include <type_traits>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "weft/coro/internal/scheduler/results.h"
#include "weft/coro/scope.h"

namespace weft {
namespace internal {

// Spawns `run`, or if it is the last and the caller has used little of its stack, calls it after
// the others have begun. A connection with a reader and a writer then needs only two stacks.
template <typename F, typename Run>
absl::Status SpawnOrCall(Scope& scope, bool last, Run run) {
  if (!last || !HasFreshStack()) return scope.Spawn(run, SpawnSite::OfType<std::decay_t<F>>());
  return YieldAndCall([&run] { return CallForStatus(run); });
}

}  // namespace internal

// Waits for all to succeed. The first failure cancels the rest, and is returned. If any function
// has a value, the result is a StatusOr of a tuple, with std::monostate for those that have none.
template <typename... Fs>
auto All(Fs&&... functions) {
  std::tuple<std::optional<internal::ValueOf<Fs>>...> values;
  absl::Status status = WithScope([&](Scope& scope) {
    absl::Status spawned;
    size_t left = sizeof...(Fs);
    auto spawn = [&](auto& function, auto& value) {
      spawned = internal::SpawnOrCall<decltype(function)>(
          scope, --left == 0, [&] { return internal::Store(internal::Call(function), value); });
      return spawned.ok();
    };
    std::apply([&](auto&... value) { std::ignore = (spawn(functions, value) && ...); }, values);
    return spawned;
  });
  if constexpr ((std::is_same_v<internal::ResultOf<Fs>, absl::Status> && ...)) {
    return status;
  } else {
    using Values = std::tuple<internal::ValueOf<Fs>...>;
    if (!status.ok()) return absl::StatusOr<Values>(std::move(status));
    return std::apply(
        [](auto&... value) { return absl::StatusOr<Values>(std::in_place, *std::move(value)...); },
        values);
  }
}

// Returns the result of the first to finish, good or bad, and cancels the rest. All have the same
// result type. A loser may still succeed before it sees the cancellation; its value is dropped, so
// do not race two reads whose data both matter.
template <typename F, typename... Fs>
internal::ResultOf<F> Race(F&& first, Fs&&... rest) {
  using Result = internal::ResultOf<F>;
  static_assert((std::is_same_v<Result, internal::ResultOf<Fs>> && ...),
                "The functions of a Race must have the same result type.");
  std::optional<Result> winner;
  absl::Status status = WithScope([&](Scope& scope) {
    absl::Status spawned;
    size_t left = sizeof...(Fs);
    auto spawn = [&](auto& function) {
      spawned = internal::SpawnOrCall<decltype(function)>(scope, left-- == 0, [&] {
        Result result = internal::Call(function);
        if (winner) return internal::LogUnlessCancelled(internal::StatusIn(result));
        winner.emplace(std::move(result));
        scope.Cancel();
      });
      return spawned.ok();
    };
    std::ignore = spawn(first) && (spawn(rest) && ...);
    return spawned;
  });
  if (!status.ok()) return status;
  return *std::move(winner);  // NOLINT(bugprone-unchecked-optional-access): one of them finished.
}

}  // namespace weft

#endif  // WEFT_CORO_COMBINE_H_
