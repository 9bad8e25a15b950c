#include "weft/coro/scope.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "absl/strings/str_cat.h"
#include "weft/coro/internal/fiber/runtime_loop.h"
#include "weft/coro/runtime.h"
#include "weft/coro/status.h"
#include "weft/coro/waiter.h"

namespace weft {

using internal::CancelReason;
using internal::Fiber;
using internal::LoopOf;
using internal::Outcome;
using internal::Scheduler;

inline Scope::Scope() : parent_(internal::CurrentFiber()) {
  parent_.Push(block_);
  children_.shared_reason = block_.reason;
}

inline Scope::~Scope() { parent_.Pop(block_); }

absl::Status Scope::Run(absl::FunctionRef<absl::Status(Scope&)> body) {
  Scope scope;
  if (Outcome outcome = Outcome::Of([&] { return body(scope); }); !outcome.ok()) {
    scope.Fail(std::move(outcome), scope.block_.reason != CancelReason::kNone);
  }
  scope.JoinOwn();
  if (scope.shared_.load(std::memory_order_relaxed)) scope.JoinAll();
  if (!scope.failure_.ok()) return std::move(scope.failure_).ReturnOrRethrow();
  return scope.cancel_requested_ ? absl::OkStatus() : std::move(scope.cancellation_);
}

Runtime& Scope::runtime() const { return internal::RuntimeLoop::Of(parent_).runtime(); }

bool Scope::IsInnermost() const {
  const Fiber& self = internal::CurrentFiber();
  for (const internal::CancelBlock* block = self.innermost; block != nullptr;
       block = block->outer) {
    if (block->children != nullptr) return block == &block_;
  }
  return self.owner == this;
}

Scheduler* Scope::ChooseScheduler(size_t loop) const {
  Runtime& runtime = this->runtime();
  if (loop == kLeastLoadedLoop) {
    auto load = [&](size_t index) { return LoopOf(runtime, index).fiber_count(); };
    loop = std::ranges::min(std::views::iota(size_t{0}, runtime.loop_count()), {}, load);
  }
  if (loop != kCurrentLoop && loop != kAnyLoop)
    return loop < runtime.loop_count() ? &LoopOf(runtime, loop) : nullptr;
  if (parent_.scheduler.IsCurrent()) return &parent_.scheduler;
  for (size_t index = 0; index < runtime.loop_count(); ++index) {
    if (LoopOf(runtime, index).IsCurrent()) return &LoopOf(runtime, index);
  }
  return &parent_.scheduler;
}

inline void Scope::Adopt(Fiber& child, std::string_view name, internal::SpawnSite site) {
  child.owner = this;
  child.parent = &parent_;
  if (!name.empty()) child.identity.SetName(name);
  child.identity.site = site;
  child.root.deadline = block_.deadline;
  const Fiber* const spawner = internal::current_fiber;
  if (spawner == nullptr || spawner->locals == nullptr) return;
  child.locals = spawner->locals;
  child.meter = spawner->meter;
}

absl::Status Scope::SpawnClosure(const SpawnOptions& options, const internal::Closure& closure,
                                 internal::SpawnSite site) {
  Scheduler& home = parent_.scheduler;
  const bool plain = options.loop == kCurrentLoop && options.stack_size == 0 && !options.packed &&
                     home.IsCurrent();
  Fiber* const child = plain ? home.TryCreate(closure, RunFiber) : nullptr;
  if (child == nullptr) return SpawnAnywhere(options, closure, site);
  Adopt(*child, options.name, site);
  child->root.reason = block_.reason;
  child->stopwatch = stopwatch_;
  children_.own.PushBack(*child);
  home.Admit(*child, options.goes_first);
  return absl::OkStatus();
}

[[gnu::noinline]] absl::Status Scope::SpawnAnywhere(const SpawnOptions& options,
                                                    const internal::Closure& closure,
                                                    internal::SpawnSite site) {
  const Fiber* const spawner = internal::current_fiber;
  if (options.loop == kAnyLoop && runtime().loop_count() > 1 && spawner != nullptr &&
      &internal::RuntimeLoop::Of(*spawner).runtime() == &runtime() &&
      spawner->scheduler.IsCurrent())
    return Offer(options, closure, site, Instant::Past()).status();
  Scheduler* const scheduler = ChooseScheduler(options.loop);
  if (scheduler == nullptr) {
    return InvalidInput(
        absl::StrCat("spawn: there is no loop ", options.loop, " among ", runtime().loop_count()));
  }
  const bool shared = scheduler != &parent_.scheduler || !scheduler->IsCurrent();
  WEFT_ASSIGN_OR_RETURN(Fiber* const child, scheduler->Create(options.stack_size, closure, RunFiber,
                                                              shared, options.packed));
  Adopt(*child, options.name, site);
  if (shared) {
    shared_.store(true, std::memory_order_relaxed);
    const std::lock_guard lock(children_.mutex);
    child->root.reason = children_.shared_reason;
    children_.shared.PushBack(*child);
  } else {
    child->root.reason = block_.reason;
    child->stopwatch = stopwatch_;
    children_.own.PushBack(*child);
  }
  scheduler->Launch(*child, options.goes_first);
  return absl::OkStatus();
}

absl::StatusOr<bool> Scope::Offer(const SpawnOptions& options, const internal::Closure& closure,
                                  internal::SpawnSite site, Instant not_here_before) {
  internal::RuntimeLoop& here = internal::RuntimeLoop::Of(internal::CurrentFiber());
  WEFT_ASSIGN_OR_RETURN(Fiber* const child, here.Create(options.stack_size, closure, RunOffered,
                                                        /*shared=*/true, options.packed));
  Adopt(*child, options.name, site);
  child->shared->offered_among = &children_;
  shared_.store(true, std::memory_order_relaxed);
  {
    const std::lock_guard lock(children_.mutex);
    ++children_.offered;
  }
  return here.seat().Offer(*child, not_here_before);
}

Context& Scope::RunFiber(void* record) noexcept {
  Fiber& self = *static_cast<Fiber*>(record);
  return EndFiber(self, self.scheduler.Run(self));
}

Context& Scope::RunOffered(void* record) noexcept {
  Fiber& self = *static_cast<Fiber*>(record);
  Outcome outcome = self.scheduler.Run(self);
  internal::RuntimeLoop::Of(self).seat().OnTakenFiberEnd();
  return EndFiber(self, std::move(outcome));
}

inline Context& Scope::EndFiber(Fiber& self, Outcome outcome) {
  Scheduler& scheduler = self.scheduler;
  Scope& scope = *self.owner;
  if (!outcome.ok()) scope.Fail(std::move(outcome), self.root.reason != CancelReason::kNone);
  if (self.shared) {
    scope.OnSharedExit(self);
  } else {
    self.ListNode<internal::SiblingTag>::Unlink();
    if (scope.children_.own.empty() && std::exchange(scope.parent_parked_, false)) {
      scheduler.MakeReady(scope.parent_);
    }
  }
  return scheduler.Exit(self);
}

void Scope::OnSharedExit(Fiber& child) {
  Waiter* joiner = nullptr;
  {
    const std::lock_guard lock(children_.mutex);
    child.ListNode<internal::SiblingTag>::Unlink();
    if (children_.shared.empty() && children_.offered == 0)
      joiner = std::exchange(joiner_, nullptr);
  }
  // The scope may be gone from here on.
  child.scheduler.loop().Withdraw(child.shared->cancel);
  if (joiner != nullptr) joiner->Wake();
}

void Scope::Fail(Outcome outcome, bool was_cancelled) {
  Lock lock(children_.mutex);
  if (was_cancelled && IsCancellation(outcome.status)) {
    cancellation_.Update(std::exchange(outcome.status, absl::OkStatus()));
  } else if (failure_.ok()) {
    failure_ = std::exchange(outcome, {});
  } else if (!outcome.exception && IsSameError(outcome.status, failure_.status)) {
    outcome = {};  // As when the body returns what it got from joining the task that failed.
  }
  CancelAndUnlock(lock, was_cancelled && failure_.ok() && absl::IsDeadlineExceeded(cancellation_)
                            ? CancelReason::kTimedOut
                            : CancelReason::kCancelled);
  if (!outcome.ok()) outcome.Log();
}

void internal::FailScope(Scope& scope, std::exception_ptr exception) {
  scope.Fail({.exception = std::move(exception)}, false);
}

bool internal::HasFreshStack() {
  constexpr size_t kNearly = size_t{8} << 10;
  const Fiber& self = CurrentFiber();
  const size_t left = static_cast<char*>(__builtin_frame_address(0)) - self.stack.memory.data();
  const size_t usual = self.scheduler.default_stack_size();
  return usual >= kDefaultStackSize && left + kNearly >= usual;
}

[[gnu::noinline]] absl::Status internal::YieldAndCall(absl::FunctionRef<absl::Status()> function) {
  Fiber& self = CurrentFiber();
  self.scheduler.Yield(self);
  return function();
}

void Scope::Cancel() {
  Lock lock(children_.mutex);
  cancel_requested_ = true;
  CancelAndUnlock(lock, CancelReason::kCancelled);
}

void Scope::CancelAndUnlock(Lock& lock, CancelReason reason) {
  auto cancel = [this, reason] { internal::Cancel(parent_, block_, reason); };
  if (children_.shared_reason == CancelReason::kNone) children_.shared_reason = reason;
  const bool here = parent_.scheduler.IsCurrent();
  if (!here && !std::exchange(cancel_posted_, true)) {
    shared_.store(true, std::memory_order_relaxed);
    parent_.scheduler.loop().Post(cancel_task_, cancel);
  }
  lock.unlock();
  if (here) cancel();
}

inline void Scope::JoinOwn() {
  while (!children_.own.empty()) {
    parent_parked_ = true;
    parent_.scheduler.Park(parent_, "children");
  }
}

// A child on another loop may spawn more on this one.
void Scope::JoinAll() {
  for (;; JoinOwn()) {
    Waiter waiter("children");
    {
      const std::lock_guard lock(children_.mutex);
      if (children_.shared.empty() && children_.offered == 0) {
        if (cancel_posted_) parent_.scheduler.loop().Withdraw(cancel_task_);
        return;
      }
      joiner_ = &waiter;
    }
    waiter.WaitUntilWoken();
  }
}

}  // namespace weft
