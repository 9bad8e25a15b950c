// A Runtime on threads of its own, for a program that already has its main() and threads.
//
//   WEFT_ASSIGN_OR_RETURN(auto runtime, weft::BackgroundRuntime::Start());
//   WEFT_ASSIGN_OR_RETURN(Reply reply, runtime->Call([&] { return Fetch(request); }));
//
// It leaves SIGINT and SIGTERM alone. A process may have several.
//
// Threads: any.
// Lifetime: the destructor calls Stop.

#ifndef WEFT_CORO_BACKGROUND_RUNTIME_H_
#define WEFT_CORO_BACKGROUND_RUNTIME_H_

#include <memory>
#include <mutex>
#include <optional>
#include <source_location>
#include <thread>
#include <utility>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "weft/coro/event.h"
#include "weft/coro/internal/scheduler/closure.h"
#include "weft/coro/internal/scheduler/results.h"
#include "weft/coro/runtime.h"
#include "weft/coro/scope.h"

namespace weft {

class BackgroundRuntime {
 public:
  static absl::StatusOr<std::unique_ptr<BackgroundRuntime>> Start(
      const RuntimeOptions& options = {});

  ~BackgroundRuntime() { Stop(); }

  // Runs `function` in a fiber, and returns its result or rethrows its exception. A plain thread
  // blocks meanwhile. A fiber, of any runtime, waits, and passes its cancellation on. The function
  // is always awaited, so it may borrow. After Stop this gives FailedPrecondition.
  template <typename F>
  internal::ResultOf<F> Call(F&& function, const SpawnOptions& options = {.loop = kLeastLoadedLoop},
                             std::source_location site = std::source_location::current()) {
    std::optional<internal::ValueOf<F>> value;
    return internal::Assemble<F>(
        Await([&] { return internal::Store(internal::Call(function), value); }, options, site),
        value);
  }

  // Starts a fiber, such as a server, that runs until it returns or Stop cancels it. It never
  // waits. The fiber's failure is logged, and affects no other.
  template <typename F>
  absl::Status Spawn(F function, const SpawnOptions& options = {.loop = kLeastLoadedLoop},
                     std::source_location site = std::source_location::current()) {
    return SpawnLogged(
        [function = std::move(function)]() mutable { return internal::CallForStatus(function); },
        options, site);
  }

  // Cancels every fiber, waits for them, and ends the threads. It ignores cancellation, and
  // cannot be called from this runtime's own fibers, callbacks or pool jobs.
  void Stop();

 private:
  BackgroundRuntime() = default;

  absl::Status Await(absl::FunctionRef<absl::Status()> function, const SpawnOptions& options,
                     std::source_location site);
  absl::Status SpawnLogged(absl::AnyInvocable<absl::Status()> function, const SpawnOptions& options,
                           std::source_location site);
  template <typename F>
  absl::Status SpawnInScope(F function, const SpawnOptions& options, std::source_location site);

  std::mutex mutex_;
  Scope* scope_ = nullptr;  // Null once Stop has begun.
  std::vector<const Loop*> loops_;
  bool was_started_ = false;
  Event ended_;
  std::mutex join_mutex_;
  const support::Origin origin_;
  std::thread thread_;
};

}  // namespace weft

#endif  // WEFT_CORO_BACKGROUND_RUNTIME_H_
