#include "weft/coro/patterns.h"

#include "absl/cleanup/cleanup.h"
#include "weft/coro/cancel.h"
#include "weft/coro/fiber.h"
#include "weft/coro/semaphore.h"
#include "weft/coro/status.h"

namespace weft::internal {

absl::Status RunWithService(absl::FunctionRef<absl::Status()> service,
                            absl::FunctionRef<absl::Status()> body, std::source_location site) {
  const CancelHandle stop;
  bool started = false;
  auto run_service = [&] {
    const Shield shield;
    const CancelOn block(stop);
    started = true;
    const absl::Status status = service();
    return stop.cancelled() && absl::IsCancelled(status) ? absl::OkStatus() : status;
  };
  return WithScope([&](Scope& scope) {
    WEFT_RETURN_IF_ERROR(scope.Spawn({.name = "service"}, run_service, site));
    const absl::Cleanup stop_service = [&] { stop.Cancel(); };
    while (!started) Yield();
    return body();
  });
}

absl::Status RunHedged(size_t attempts, absl::Duration stagger,
                       absl::FunctionRef<absl::Status(size_t)> attempt, std::source_location site) {
  if (attempts == 0) return InvalidInput("Hedge needs at least one attempt");
  Semaphore failures(0);
  absl::Status first_failure;
  absl::Status first_cut_short;
  bool won = false;
  const absl::Status status = WithScope([&](Scope& scope) {
    for (size_t index = 0; index < attempts; ++index) {
      if (index > 0) {
        const Timeout timeout(stagger);
        failures.Acquire().IgnoreError();
      }
      WEFT_RETURN_IF_ERROR(CheckCancelled());
      auto run = [&, index] {
        const absl::Status result = attempt(index);
        won = won || result.ok();
        if (won) return scope.Cancel();
        first_failure.Update(result);
        if (result.code() == CheckCancelled().code()) first_cut_short.Update(result);
        failures.Release();
      };
      WEFT_RETURN_IF_ERROR(scope.Spawn({.name = "attempt"}, run, site));
    }
    return absl::OkStatus();
  });
  if (won) return absl::OkStatus();
  // If the caller was cancelled, an earlier failure is not the reason. An attempt that was cut
  // short says what it was waiting for.
  const absl::Status cancellation = CheckCancelled();
  if (!cancellation.ok() && first_cut_short.code() == cancellation.code()) return first_cut_short;
  WEFT_RETURN_IF_ERROR(status);
  WEFT_RETURN_IF_ERROR(cancellation);
  return first_failure;
}

absl::Status RunWorkers(const ForEachOptions& options,
                        absl::FunctionRef<absl::StatusOr<bool>()> step, std::source_location site) {
  if (options.limit == 0) return InvalidInput("ForEach needs a limit of at least 1");
  auto work = [step]() -> absl::Status {
    for (bool more = true; more;) {
      WEFT_RETURN_IF_ERROR(CheckCancelled());
      WEFT_ASSIGN_OR_RETURN(more, step());
    }
    return absl::OkStatus();
  };
  // Each worker takes the next item when it is ready for one, which is what balances uneven items.
  const SpawnOptions worker{.name = "for-each",
                            .loop = options.all_loops ? kAnyLoop : kCurrentLoop};
  return WithScope([&](Scope& scope) {
    for (size_t i = 0; i < options.limit; ++i)
      WEFT_RETURN_IF_ERROR(scope.Spawn(worker, work, site));
    return absl::OkStatus();
  });
}

}  // namespace weft::internal
