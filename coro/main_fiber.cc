// The part of Runtime that starts `main`, in a scope that also holds the daemons.

#include <source_location>
#include <string_view>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/functional/any_invocable.h"
#include "absl/status/status.h"
#include "weft/coro/internal/fiber/runtime_loop.h"
#include "weft/coro/runtime.h"
#include "weft/coro/scope.h"
#include "weft/coro/status.h"

namespace weft {
namespace {

// The entry of a main fiber, which has no scope to report to.
Context& RunFiber(void* record) noexcept {
  internal::Fiber& self = *static_cast<internal::Fiber*>(record);
  self.scheduler.Run(self);
  return self.scheduler.Exit(self);
}

}  // namespace

absl::Status Runtime::SpawnDaemon(std::string_view name, absl::AnyInvocable<void()> function,
                                  std::source_location site) {
  internal::Fiber& self = internal::CurrentFiber();
  WEFT_REQUIRE(&Current() == this, "a daemon is spawned by a fiber of its own Runtime");
  const absl::Cleanup restore = [&self, locals = std::move(self.locals)]() mutable {
    self.locals = std::move(locals);
  };
  auto run = [function = std::move(function)]() mutable {
    if (const auto outcome = internal::Outcome::Of([&] { return function(), absl::OkStatus(); });
        !outcome.ok())
      outcome.Log();
  };
  return daemons_->Spawn({.name = name}, std::move(run), site);
}

absl::Status Runtime::StartMain(absl::AnyInvocable<void() noexcept> main,
                                std::source_location site) {
  auto run = [this, main = std::move(main)]() mutable {
    WithScope([&](Scope& scope) {
      daemons_ = &scope;
      main();
      scope.Cancel();
    }).IgnoreError();
    running_ = false;
  };
  WEFT_ASSIGN_OR_RETURN(internal::Fiber* const fiber,
                        loops_[0]->Create(0, internal::Closure::Of(run), RunFiber, false));
  fiber->identity.SetName("main");
  fiber->identity.site = site;
  loops_[0]->Admit(*fiber);
  running_ = true;
  return absl::OkStatus();
}

}  // namespace weft
