// How a fiber's function ended.

#ifndef WEFT_CORO_INTERNAL_SCHEDULER_OUTCOME_H_
#define WEFT_CORO_INTERNAL_SCHEDULER_OUTCOME_H_

#include <exception>
#include <utility>

#include "absl/status/status.h"

namespace weft::internal {

struct Outcome {
  template <typename F>
  static Outcome Of(F&& function) noexcept {
    try {
      return {.status = std::forward<F>(function)()};
    } catch (...) {
      return {.exception = std::current_exception()};
    }
  }

  bool ok() const { return status.ok() && !exception; }

  absl::Status ReturnOrRethrow() && {
    if (exception) std::rethrow_exception(std::move(exception));
    return std::move(status);
  }

  // For a failure that no caller will see.
  void Log() const;

  absl::Status status;
  std::exception_ptr exception;
};

}  // namespace weft::internal

#endif  // WEFT_CORO_INTERNAL_SCHEDULER_OUTCOME_H_
