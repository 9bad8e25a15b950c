// Lets a user's function return void, absl::Status, absl::StatusOr<T> or a plain T.

#ifndef WEFT_CORO_INTERNAL_SCHEDULER_RESULTS_H_
#define WEFT_CORO_INTERNAL_SCHEDULER_RESULTS_H_

#include <functional>
#include <optional>
#include <type_traits>
#include <utility>
#include <variant>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "weft/coro/internal/scheduler/outcome.h"
#include "weft/coro/status.h"

namespace weft::internal {

template <typename T>
struct Returned {
  using Value = T;
  using Result = absl::StatusOr<T>;
};
template <typename T>
struct Returned<absl::StatusOr<T>> : Returned<T> {};
template <>
struct Returned<absl::Status> {
  using Value = std::monostate;
  using Result = absl::Status;
};
template <>
struct Returned<void> : Returned<absl::Status> {};

template <typename F, typename... Args>
using ResultOf = Returned<std::remove_cvref_t<std::invoke_result_t<F&, Args...>>>::Result;
template <typename F, typename... Args>
using ValueOf = Returned<std::remove_cvref_t<std::invoke_result_t<F&, Args...>>>::Value;

template <typename F, typename... Args>
ResultOf<F, Args...> Call(F& function, Args&&... args) {
  if constexpr (std::is_void_v<std::invoke_result_t<F&, Args...>>) {
    std::invoke(function, std::forward<Args>(args)...);
    return absl::OkStatus();
  } else {
    return std::invoke(function, std::forward<Args>(args)...);
  }
}

inline const absl::Status& StatusIn(const absl::Status& result) { return result; }
template <typename T>
const absl::Status& StatusIn(const absl::StatusOr<T>& result) {
  return result.status();
}

inline absl::Status Store(absl::Status result, std::optional<std::monostate>& value) {
  if (result.ok()) value.emplace();
  return result;
}
template <typename T>
absl::Status Store(absl::StatusOr<T> result, std::optional<T>& value) {
  if (!result.ok()) return std::move(result).status();
  value.emplace(*std::move(result));
  return absl::OkStatus();
}

// The reverse of Store. `value` is set if `status` is OK.
template <typename F, typename... Args>
ResultOf<F, Args...> Assemble(absl::Status status, std::optional<ValueOf<F, Args...>>& value) {
  if constexpr (!std::is_same_v<ResultOf<F, Args...>, absl::Status>) {
    if (status.ok()) return *std::move(value);
  }
  return status;
}

inline void LogUnlessCancelled(const absl::Status& status) {
  if (!status.ok() && !IsCancellation(status)) Outcome{.status = status}.Log();
}

}  // namespace weft::internal

#endif  // WEFT_CORO_INTERNAL_SCHEDULER_RESULTS_H_
