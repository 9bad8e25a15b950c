#include "weft/coro/internal/scheduler.h"

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <new>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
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

void Add(std::atomic<size_t>& owned_counter, size_t change) {
  owned_counter.store(owned_counter.load(std::memory_order_relaxed) + change,
                      std::memory_order_relaxed);
}

}  // namespace

Scheduler::Scheduler(Runtime& runtime, size_t index, Loop& loop, StackPool& stacks,
                     ReadyOrder* order)
    : order_(order),
      loop_(loop),
      runtime_(runtime),
      index_(index),
      stack_pool_(stacks),
      stacks_(stacks, runtime.options().stack_size) {}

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
    Add(own_fibers_, 1);
  }
  return fiber;
}

void Scheduler::Launch(Fiber& fiber) {
  if (IsCurrent()) return MakeReady(fiber);
  loop_.Post(fiber.start_task, [this, &fiber] { MakeReady(fiber); });
}

Context& Scheduler::RunFiber(void* record) noexcept {
  Fiber& fiber = *static_cast<Fiber*>(record);
  Scheduler& self = fiber.scheduler;
  Outcome outcome = Outcome::Of([&fiber] { return fiber.run(fiber.closure); });
  fiber.locals.reset();
  if (fiber.shared) {
    self.shared_fibers_.fetch_sub(1, std::memory_order_relaxed);
  } else {
    Add(self.own_fibers_, -1);
  }
  fiber.owner->OnExit(fiber, std::move(outcome));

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
  end_of_slice_ = loop_.Now() + kSlice;

  // First everyone who is ready now. Then more, in grants that grow while fibers prove quick.
  switches_left_ = ready_count_;
  for (size_t extra = 0;; extra += switches_left_ = std::clamp<size_t>(extra, 1, kMaxGrant)) {
    loop_context.SwitchTo(Next());
    if (ready_count_ == 0 || extra >= kMaxExtraSwitches || loop_.Now() >= end_of_slice_) break;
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
