#include "weft/coro/internal/scheduler.h"

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <new>
#include <utility>

#include "absl/cleanup/cleanup.h"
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

constexpr size_t kCacheLine = 64;

char* AlignDown(char* pointer, size_t alignment) {
  return pointer - reinterpret_cast<uintptr_t>(pointer) % alignment;
}

// Stack tops at one page offset would compete for the same cache sets. The spread is kept small so
// that a parked fiber still fits in one page.
char* StaggeredTop(Stack stack) {
  char* const top = stack.memory.data() + stack.memory.size();
  return top - reinterpret_cast<uintptr_t>(top) / 4096 % 23 * kCacheLine;
}

}  // namespace

Scheduler::Scheduler(Runtime& runtime, size_t index, Loop& loop, StackPool& stacks,
                     ReadyOrder* order)
    : order_(order),
      loop_(loop),
      runtime_(runtime),
      index_(index),
      stack_pool_(stacks),
      stacks_(stacks, runtime.options().stack_size) {
  if (order != nullptr) random_state_ = order->Pick(SIZE_MAX);  // It decides Select too.
}

absl::StatusOr<Fiber*> Scheduler::Create(size_t stack_size, const Closure& closure, bool shared) {
  const RuntimeOptions& options = runtime_.options();
  if (fiber_count() >= options.max_fibers_per_loop) {
    return absl::ResourceExhaustedError(
        absl::StrCat("spawn: loop ", index_, " has its max_fibers_per_loop of ", fiber_count()));
  }
  if (stack_size == 0) stack_size = options.stack_size;
  if (closure.size + closure.alignment > std::max(stack_size, kMinStackSize) / 2) {
    return absl::InvalidArgumentError(absl::StrCat("spawn: a function that captures ", closure.size,
                                                   " bytes needs a larger stack_size"));
  }

  const bool here = !shared || IsCurrent();
  if (here) ReleaseEnded();
  WEFT_ASSIGN_OR_RETURN(const Stack stack,
                        here ? stacks_.Acquire(stack_size) : stack_pool_.Acquire(stack_size));
  char* const record = AlignDown(StaggeredTop(stack) - sizeof(Fiber), kCacheLine);
  char* const captures = AlignDown(record - closure.size, closure.alignment);
  absl::Cleanup release = [&] { stack_pool_.Release(stack); };
  closure.construct(captures, closure.source);
  std::move(release).Cancel();

  auto* fiber = new (record) Fiber(*this, stack, {stack.memory.data(), captures}, RunFiber);
  fiber->closure = captures;
  fiber->run = closure.run_and_destroy;
  fiber->shared = shared;
  if (shared) {
    shared_fibers_.fetch_add(1, std::memory_order_relaxed);
  } else {
    own_fibers_.Add();
  }
  return fiber;
}

void Scheduler::Launch(Fiber& fiber) {
  if (IsCurrent()) return Admit(fiber);
  loop_.Post(fiber.start_task, [this, &fiber] { Admit(fiber); });
}

void Scheduler::Admit(Fiber& fiber) {
  started_.Add();
  alive_.PushBack(fiber);
  MakeReady(fiber);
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
  fiber.locals.reset();
  if (fiber.shared) {
    self.shared_fibers_.fetch_sub(1, std::memory_order_relaxed);
  } else {
    self.own_fibers_.Add(-1);
  }
  if (fiber.owner != nullptr) fiber.owner->OnExit(fiber, std::move(outcome));

  fiber.ListNode<AliveTag>::Unlink();
  self.ReleaseEnded();
  self.ended_ = &fiber;
  return self.Next();
}

void Scheduler::ReleaseEnded() {
  Fiber* const fiber = std::exchange(ended_, nullptr);
  if (fiber == nullptr) return;
  const Stack stack = fiber->stack;
  fiber->~Fiber();
  stacks_.Release(stack);
}

void Scheduler::SpendTime(Fiber& self) {
  if (loop_.Now() >= end_of_slice_) switches_left_ = budget_ = 0;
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
  if (watch_) watch_->NoteActivity(switches_.get());

  // First everyone who is ready now. Then more, in grants that grow while fibers prove quick.
  switches_left_ = ready_count_;
  for (size_t extra = 0;; extra += switches_left_ = std::clamp<size_t>(extra, 1, kMaxGrant)) {
    loop_context.SwitchTo(Next());
    const Instant now = loop_.Now();
    if (ready_count_ > 0 && extra < kMaxExtraSwitches && now < end_of_slice_) continue;
    run_nanos_.Add(now.nanos() - phase_start_.nanos());
    break;
  }

  current_fiber = outer;
  loop_context_ = nullptr;
  ReleaseEnded();
  phase_due_ = false;
  if (ready_count_ > 0) SchedulePhase();
}

// The next fiber's innermost frames, and for the one after, its record and outermost frames.
void Scheduler::PrefetchNext() {
  const auto next = ready_.begin();
  Prefetch(next->context.stack_pointer(), 0, 896);
  Prefetch(&*std::next(next), -768, 256);
}

void Scheduler::ChooseNext() {
  Fiber& chosen = *std::next(ready_.begin(), static_cast<ptrdiff_t>(order_->Pick(ready_count_)));
  chosen.ListNode<ReadyTag>::Unlink();
  ready_.PushFront(chosen);
}

}  // namespace weft::internal
