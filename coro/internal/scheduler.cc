#include "weft/coro/internal/scheduler.h"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "absl/strings/str_cat.h"
#include "weft/coro/scope.h"
#include "weft/coro/status.h"
#include "weft/queue/prefetch.h"

namespace weft::internal {
namespace {

// Fibers that become ready during the phase may run in it until either of these is used up.
constexpr absl::Duration kSlice = absl::Microseconds(200);
constexpr size_t kMaxExtraSwitches = 4096;
// Reading the clock costs several switches, so it is read after at most this many.
constexpr size_t kMaxGrant = 32;

}  // namespace

Scheduler::Scheduler(Runtime& runtime, size_t index, Loop& loop, StackPool& stacks,
                     ReadyOrder* order)
    : order_(order),
      loop_(loop),
      runtime_(runtime),
      index_(index),
      default_stack_size_(StackPool::RoundUp(runtime.options().stack_size)),
      max_fibers_(runtime.options().max_fibers_per_loop),
      stack_pool_(stacks),
      stacks_(stacks, runtime.options().stack_size) {
  if (order != nullptr) random_state_ = order->Pick(SIZE_MAX);  // It decides Select too.
}

absl::StatusOr<Fiber*> Scheduler::Create(size_t stack_size, const Closure& closure, bool shared) {
  if (fiber_count() >= max_fibers_) {
    return absl::ResourceExhaustedError(
        absl::StrCat("spawn: loop ", index_, " has its max_fibers_per_loop of ", fiber_count()));
  }
  if (stack_size == 0) stack_size = runtime_.options().stack_size;
  if (closure.size + closure.alignment > std::max(stack_size, kMinStackSize) / 2) {
    return absl::InvalidArgumentError(absl::StrCat("spawn: a function that captures ", closure.size,
                                                   " bytes needs a larger stack_size"));
  }

  const bool here = !shared || IsCurrent();
  if (here) ReleaseEnded();
  WEFT_ASSIGN_OR_RETURN(const Stack stack,
                        here ? stacks_.Acquire(stack_size) : stack_pool_.Acquire(stack_size));
  Fiber& fiber = Build(stack, RecordOn(stack), closure);
  if (shared) {
    fiber.shared.emplace();
    shared_fibers_.fetch_add(1, std::memory_order_relaxed);
  } else {
    own_fibers_.Add();
  }
  return &fiber;
}

void Scheduler::Discard(Fiber& unstarted) {
  const Stack stack = unstarted.stack;
  unstarted.~Fiber();
  stack_pool_.Release(stack);
}

void Scheduler::Launch(Fiber& fiber) {
  if (IsCurrent()) return Admit(fiber);
  loop_.Post(fiber.shared->start, [this, &fiber] { Admit(fiber); });
}

void Scheduler::CancelThroughShields() {
  shields_hold_ = false;
  for (Fiber& fiber : alive_) {
    for (CancelBlock* block = &fiber.root; block != nullptr && !block->absolute;
         block = block->inner) {
      block->shield = false;
      Cancel(fiber, *block, CancelReason::kCancelled);
    }
  }
}

FiberStats Scheduler::stats() const {
  return {.alive = fiber_count(),
          .started = started_.get(),
          .switches = switches_.get(),
          .stalls = stalls_.get(),
          .run_time = absl::Nanoseconds(run_nanos_.get())};
}

Context& Scheduler::RunFiber(void* record) noexcept {
  Fiber& fiber = *static_cast<Fiber*>(record);
  Scheduler& self = fiber.scheduler;
  Outcome outcome = Outcome::Of([&fiber] { return fiber.run(fiber.closure); });
  if (fiber.locals != nullptr) fiber.locals.reset();
  if (fiber.shared) {
    self.shared_fibers_.fetch_sub(1, std::memory_order_relaxed);
  } else {
    self.own_fibers_.Add(-1);
  }
  if (Scope* const owner = fiber.owner) {
    if (!outcome.ok()) owner->Fail(std::move(outcome), fiber.root.reason != CancelReason::kNone);
    if (fiber.shared) {
      owner->OnSharedExit(fiber);
    } else if (owner->OnOwnExit(fiber)) {
      self.MakeReady(owner->parent_);
    }
  }

  fiber.ListNode<AliveTag>::Unlink();
  self.ReleaseEnded();
  self.ended_ = &fiber;
  return self.Next();
}

[[gnu::noinline]] void Scheduler::YieldSlowly(Fiber& self) {
  Enqueue(self);
  Park(self, nullptr);
}

Context& Scheduler::NextSlowly() {
  if (ready_.size() == 0 || (switches_.get() >= switch_limit_ && !GrantMore())) {
    current_fiber = nullptr;
    return *loop_context_;
  }
  Fiber& next = order_ != nullptr ? ready_.Take(order_->Pick(ready_.size())) : ready_.Pop();
  if (ready_.size() > 1 && ready_.size() >= plain_queue_) PrefetchNext();
  return Enter(next);
}

// Grants grow while fibers prove quick.
bool Scheduler::GrantMore() {
  if (extra_switches_ >= kMaxExtraSwitches || loop_.Now() >= end_of_slice_) return false;
  const size_t grant = std::clamp<size_t>(extra_switches_, 1, kMaxGrant);
  extra_switches_ += grant;
  switch_limit_ = switches_.get() + grant;
  return true;
}

void Scheduler::SpendTime(Fiber& self) {
  if (loop_.Now() >= end_of_slice_) switch_limit_ = budget_ = 0;
  if (--budget_ < 0) Yield(self);
}

void Scheduler::SchedulePhase() {
  phase_due_ = true;
  loop_.Defer(phase_task_, [this] { RunPhase(); });
}

void Scheduler::RunPhase() {
  Context loop_context;
  loop_context_ = &loop_context;
  Fiber* const outer = current_fiber;  // A fiber may be running this loop.
  phase_start_ = loop_.Now();
  end_of_slice_ = phase_start_ + kSlice;
  debugger_.SetThread();
  if (watch_) watch_->BeginPhase(switches_.get());

  // Everyone who is ready now runs, however long that takes.
  switch_limit_ = switches_.get() + ready_.size();
  extra_switches_ = 0;
  plain_queue_ = order_ != nullptr ? 0 : fiber_count() > kFitInCache ? 2 : kFitInCache;
  loop_context.SwitchTo(Next());
  if (watch_) watch_->EndPhase();
  run_nanos_.Add(loop_.Now().nanos() - phase_start_.nanos());

  current_fiber = outer;
  loop_context_ = nullptr;
  ReleaseEnded();
  phase_due_ = false;
  if (ready_.size() > 0) SchedulePhase();
}

// The next fiber's innermost and outermost frames, and the record of the one after.
void Scheduler::PrefetchNext() {
  constexpr ptrdiff_t kEnd = 896;
  const Fiber* const next = &ready_.front();
  const char* const top = static_cast<const char*>(next->context.stack_pointer());
  const ptrdiff_t depth = reinterpret_cast<const char*>(next) - top;
  Prefetch(top, 0, std::min(depth, kEnd));
  Prefetch(top, std::max(kEnd, depth - kEnd), depth);
  Prefetch(next->next_ready, 0, 2 * kCacheLine);
}

}  // namespace weft::internal
