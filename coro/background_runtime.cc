#include "weft/coro/background_runtime.h"

#include <pthread.h>

#include <algorithm>
#include <future>
#include <system_error>

#include "weft/coro/cancel.h"
#include "weft/coro/fiber.h"
#include "weft/coro/internal/sync/waiting.h"
#include "weft/coro/status.h"
#include "weft/coro/waiter.h"

namespace weft {

using internal::Outcome;

absl::StatusOr<std::unique_ptr<BackgroundRuntime>> BackgroundRuntime::Start(
    const RuntimeOptions& options) {
  if (const Loop* loop = Loop::Current()) {
    WEFT_RETURN_IF_ERROR(ErrnoStatus(loop->host().AllowReal("another runtime"), "start"));
  }
  std::unique_ptr<BackgroundRuntime> self(new BackgroundRuntime);
  std::promise<absl::StatusOr<Scope*>> promise;
  std::future<absl::StatusOr<Scope*>> started = promise.get_future();
  auto run = [options, &ended = self->ended_, promise = std::move(promise)]() mutable {
    pthread_setname_np(pthread_self(), "weft-loop-0");
    const absl::Status status = Runtime::Run(options, [&] {
      return WithScope([&](Scope& scope) {
        promise.set_value(&scope);
        Waiter("stop").Wait().IgnoreError();
      });
    });
    if (!status.ok()) promise.set_value(status);  // Its fibers never fail, so it did not start.
    ended.Set();
  };
  try {
    self->thread_ = std::thread(std::move(run));
  } catch (const std::system_error& error) {
    return ErrnoStatus(error.code().value(), "starting a loop's thread");
  }
  WEFT_ASSIGN_OR_RETURN(self->scope_, started.get());
  self->was_started_ = true;
  const Runtime& runtime = self->scope_->runtime();
  for (size_t index = 0; index < runtime.loop_count(); ++index)
    self->loops_.push_back(&runtime.loop(index));
  return self;
}

template <typename F>
absl::Status BackgroundRuntime::SpawnInScope(F function, const SpawnOptions& options,
                                             std::source_location site) {
  origin_.RequireSameProcess();
  const std::lock_guard lock(mutex_);
  if (scope_ == nullptr)
    return FromDependency(absl::FailedPreconditionError("the runtime has stopped"));
  return scope_->Spawn(options, std::move(function), site);
}

absl::Status BackgroundRuntime::Await(absl::FunctionRef<absl::Status()> function,
                                      const SpawnOptions& options, std::source_location site) {
  const internal::WaitingCall waiting;
  WEFT_RETURN_IF_ERROR(waiting.status());
  const CancelHandle cancel;
  Waiter waiter("a call into a runtime");
  Outcome outcome;
  auto call = [&] {
    {
      const CancelOn block(cancel);
      outcome = Outcome::Of(function);
    }
    waiter.Wake();
  };
  WEFT_RETURN_IF_ERROR(SpawnInScope(call, options, site));
  waiter.WaitUntilWoken([&cancel] { cancel.Cancel(); });
  // Say "timed out" if that is why it was cancelled.
  if (cancel.cancelled() && absl::IsCancelled(outcome.status)) return CheckCancelled();
  return std::move(outcome).ReturnOrRethrow();
}

absl::Status BackgroundRuntime::SpawnLogged(absl::AnyInvocable<absl::Status()> function,
                                            const SpawnOptions& options,
                                            std::source_location site) {
  // Shared, so that if the spawn fails its captures are destroyed here, outside the lock.
  const auto shared = std::make_shared<decltype(function)>(std::move(function));
  auto run = [shared] {
    const Outcome outcome = Outcome::Of(std::exchange(*shared, nullptr));
    if (!outcome.ok() && (!absl::IsCancelled(outcome.status) || CheckCancelled().ok()))
      outcome.Log();
  };
  return SpawnInScope(run, options, site);
}

void BackgroundRuntime::Stop() {
  // In the child of a fork there is no thread to join, or even to detach.
  if (origin_.forked()) {
    std::construct_at(&thread_);
    return;
  }
  {
    const std::lock_guard lock(mutex_);
    WEFT_REQUIRE(std::ranges::find(loops_, Loop::Current()) == loops_.end(),
                 "a runtime cannot be stopped from one of its own loops");
    if (scope_ != nullptr) std::exchange(scope_, nullptr)->Cancel();
  }
  if (InFiber() && was_started_) {  // This runtime's fibers may need the caller's loop to end.
    const Shield shield;
    ended_.Wait().IgnoreError();
  }
  const std::lock_guard joining(join_mutex_);
  if (thread_.joinable()) thread_.join();
  const std::lock_guard lock(mutex_);
  loops_.clear();
}

}  // namespace weft
