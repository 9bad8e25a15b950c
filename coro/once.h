// Work that is done once and may wait, such as loading a file on first use.
//
//   absl::StatusOr<const std::string*> Settings() {
//     static weft::Lazy<std::string> settings([] { return weft::ReadFile("settings.json"); });
//     return settings.Get();
//   }
//
// A function-local static or std::call_once must not wait: a second fiber that reached it would
// block the thread that the first one needs.
//
// Threads: any. Fibers and plain threads may call; loop callbacks may not.
// Lifetime: each outlives every call on it.

#ifndef WEFT_CORO_ONCE_H_
#define WEFT_CORO_ONCE_H_

#include <atomic>
#include <optional>
#include <utility>

#include "absl/functional/any_invocable.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "weft/coro/internal/scheduler/closure.h"
#include "weft/coro/semaphore.h"
#include "weft/coro/status.h"

namespace weft {

class Once {
 public:
  // Calls `function`, which returns absl::Status or void, unless some call has succeeded. It runs
  // in the caller, under its timeouts, while other callers wait; cancelling ends their wait. If it
  // fails or throws, only this caller is told, and the next one tries. A call from inside
  // `function` stops the program.
  template <typename F>
  absl::Status Call(F&& function) {
    if (done()) return absl::OkStatus();
    return CallInTurn([&function] { return internal::CallForStatus(function); });
  }

  bool done() const { return done_.load(std::memory_order_acquire); }

 private:
  absl::Status CallInTurn(absl::FunctionRef<absl::Status()> function);

  std::atomic<bool> done_ = false;
  Semaphore turn_{1};
  std::atomic<const void*> caller_ = nullptr;  // Only to catch misuse.
};

// A value that is made on first use, as by Once::Call.
template <typename T>
class Lazy {
 public:
  // `make` returns a T or an absl::StatusOr<T>. It is not called here.
  explicit Lazy(absl::AnyInvocable<absl::StatusOr<T>()> make) : make_(std::move(make)) {}

  // The value, which lasts as long as this object. Callers on all loops share it.
  absl::StatusOr<T*> Get() {
    WEFT_RETURN_IF_ERROR(once_.Call([this]() -> absl::Status {
      WEFT_ASSIGN_OR_RETURN(T made, make_());
      value_.emplace(std::move(made));
      return absl::OkStatus();
    }));
    return &*value_;
  }

 private:
  absl::AnyInvocable<absl::StatusOr<T>()> make_;
  Once once_;
  std::optional<T> value_;
};

}  // namespace weft

#endif  // WEFT_CORO_ONCE_H_
