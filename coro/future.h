// A child fiber whose result is wanted.
//
//   WEFT_ASSIGN_OR_RETURN(auto user, weft::SpawnTask(scope, [&] { return LoadUser(id); }));
//   ...
//   WEFT_ASSIGN_OR_RETURN(User value, user.Join());
//
// It is a child of the scope like any other: its error or exception fails the scope, and dropping
// the Future neither cancels nor detaches it.
//
// Threads: any, one at a time. Fibers and plain threads may join.
// Lifetime: a Future may outlive its scope.

#ifndef WEFT_CORO_FUTURE_H_
#define WEFT_CORO_FUTURE_H_

#include <memory>
#include <optional>
#include <source_location>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "weft/coro/cancel.h"
#include "weft/coro/event.h"
#include "weft/coro/internal/scheduler/results.h"
#include "weft/coro/scope.h"
#include "weft/coro/status.h"

namespace weft {

template <typename Result>
class Future;

// As Scope::Spawn, for a function that returns void, absl::Status, absl::StatusOr<T> or a plain T.
template <typename F>
absl::StatusOr<Future<internal::ResultOf<F>>> SpawnTask(
    Scope& scope, F function, const SpawnOptions& options = {},
    std::source_location site = std::source_location::current());

// Result is absl::Status or an absl::StatusOr.
template <typename Result>
class Future {
 public:
  bool done() const { return state_->done.is_set(); }

  // Cancels this task alone. That does not fail the scope.
  void Cancel() { state_->cancel.Cancel(); }

  // Waits for the result, and hands it over; a later call gives FailedPrecondition. Cancelling the
  // wait leaves the task running, and it can be joined again.
  Result Join() {
    if (absl::Status status = state_->done.Wait(); !status.ok() && !done()) return status;
    return std::exchange(
        state_->result,
        FromDependency(absl::FailedPreconditionError("the task was already joined")));
  }

 private:
  template <typename F>
  friend absl::StatusOr<Future<internal::ResultOf<F>>> SpawnTask(Scope&, F, const SpawnOptions&,
                                                                 std::source_location);

  struct State {
    template <typename F>
    absl::Status Run(Scope& scope, F& stored) {
      internal::Outcome outcome = internal::Outcome::Of([&] {
        const CancelOn block(cancel);
        F function = std::move(stored);  // So that its captures are gone before Join returns.
        result = internal::Call(function);
        return absl::Status(internal::StatusIn(result));
      });
      // Before the joiner can fail the scope with the status that stands in for it.
      if (outcome.exception) internal::FailScope(scope, outcome.exception);
      done.Set();
      return cancel.cancelled() && absl::IsCancelled(outcome.status) ? absl::OkStatus()
                                                                     : outcome.status;
    }

    CancelHandle cancel;
    Event done;
    Result result =
        FromDependency(absl::AbortedError("the task threw an exception, which its scope rethrows"));
  };

  Future() = default;

  std::shared_ptr<State> state_ = std::make_shared<State>();
};

template <typename F>
absl::StatusOr<Future<internal::ResultOf<F>>> SpawnTask(Scope& scope, F function,
                                                        const SpawnOptions& options,
                                                        std::source_location site) {
  Future<internal::ResultOf<F>> future;
  WEFT_RETURN_IF_ERROR(scope.Spawn(
      options,
      [&scope, state = future.state_, function = std::move(function)]() mutable {
        return state->Run(scope, function);
      },
      site));
  return future;
}

}  // namespace weft

#endif  // WEFT_CORO_FUTURE_H_
