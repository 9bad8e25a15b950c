#include "weft/coro/internal/scheduler/scheduler.h"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "absl/strings/str_cat.h"
#include "weft/coro/internal/scheduler/meter.h"
#include "weft/coro/status.h"
#include "weft/queue/prefetch.h"

namespace weft::internal {
namespace {

// Fibers that become ready during the phase may run in it until either of these is used up.
constexpr absl::Duration kSlice = absl::Microseconds(200);
constexpr size_t kMaxExtraSwitches = 4096;
// Reading the clock costs several switches, so it is read after at most this many.
constexpr size_t kMaxSwitchesUntimed = 32;
constexpr int64_t kLoadWindowNanos = 50'000'000;

}  // namespace

Scheduler::Scheduler(Loop& loop, StackPool& stacks, SchedulerOptions options)
    : loop_(loop),
      pick_(std::move(options.pick)),
      index_(options.index),
      asked_stack_size_(options.stack_size),
      default_stack_size_(StackPool::RoundUp(options.stack_size)),
      max_fibers_(options.max_fibers),
      stack_pool_(stacks),
      stacks_(stacks, options.stack_size) {
  if (pick_) random_state_ = pick_(SIZE_MAX);  // So that it decides Select's choices too.
}

absl::StatusOr<Fiber*> Scheduler::Create(size_t stack_size, const Closure& closure,
                                         Context::Entry entry, bool shared, bool packed) {
  if (fiber_count() >= max_fibers_) {
    return FromDependency(absl::ResourceExhaustedError(
        absl::StrCat("spawn: loop ", index_, " has its max_fibers_per_loop of ", fiber_count())));
  }
  if (stack_size == 0) stack_size = asked_stack_size_;
  if (closure.size + closure.alignment > std::max(stack_size, kMinStackSize) / 2) {
    return InvalidInput(absl::StrCat("spawn: a function that captures ", closure.size,
                                     " bytes needs a larger stack_size"));
  }

  const bool here = !shared || IsCurrent();
  if (here) ReleaseEnded();
  WEFT_ASSIGN_OR_RETURN(const Stack stack,
                        here ? stacks_.Acquire(stack_size) : stack_pool_.Acquire(stack_size));
  Fiber& fiber = Build(stack, RecordOn(stack, packed), closure, entry);
  if (shared) {
    fiber.shared.emplace(loop_);
    shared_fibers_.fetch_add(1, std::memory_order_relaxed);
  } else {
    own_fibers_.Add();
  }
  return &fiber;
}

[[gnu::noinline]] Fiber* Scheduler::TryCreateInBlock(const Closure& closure, Context::Entry entry) {
  if (closure.size > RecordBlocks::kMaxCaptured || closure.alignment > RecordBlocks::kAlignment)
    return nullptr;
  char* const block = blocks_.Take();
  if (block == nullptr) return nullptr;
  // The stack is reserved now, so that it is still the spawn that fails for want of one.
  const absl::StatusOr<Stack> stack = stacks_.Acquire(default_stack_size_);
  if (!stack.ok()) {
    blocks_.Keep(block);
    return nullptr;
  }
  Fiber& fiber = *new (block) Fiber(*this, *stack, entry);
  fiber.is_in_block = true;
  SetFunction(fiber, block + RecordBlocks::kRecordSize, closure);
  own_fibers_.Add();
  return &fiber;
}

[[gnu::noinline]] void Scheduler::GiveWarmStack(Fiber& fiber) {
  if (stacks_.Has(default_stack_size_)) {
    const Stack reserved = std::exchange(fiber.stack, stacks_.Take());
    stacks_.Release(reserved);
  }
  fiber.context.SetStack({fiber.stack.memory.data(), RecordOn(fiber.stack)});
}

// A record's scheduler never changes, which spares its users a load. So the record is made again.
Fiber& Scheduler::TakeOver(Fiber& unlaunched) {
  const Context::Entry entry = unlaunched.context.entry_point();
  unlaunched.scheduler.shared_fibers_.fetch_sub(1, std::memory_order_relaxed);
  shared_fibers_.fetch_add(1, std::memory_order_relaxed);
  Fiber old(*this, unlaunched.stack, entry);
  auto move_spawn = [](Fiber& from, Fiber& to) {
    to.root.deadline = from.root.deadline;
    to.locals = std::move(from.locals);
    to.meter = from.meter;
    to.owner = from.owner;
    to.closure = from.closure;
    to.run = from.run;
    to.parent = from.parent;
    to.identity = from.identity;
  };
  move_spawn(unlaunched, old);
  unlaunched.~Fiber();
  Fiber& fiber = *new (&unlaunched) Fiber(*this, old.stack, entry);
  move_spawn(old, fiber);
  fiber.context.SetStack({fiber.stack.memory.data(), static_cast<char*>(fiber.closure)});
  fiber.shared.emplace(loop_);
  return fiber;
}

void Scheduler::Discard(Fiber& unstarted) { stack_pool_.Release(Destroy(unstarted)); }

void Scheduler::Launch(Fiber& fiber, bool goes_first) {
  if (IsCurrent()) return Admit(fiber, goes_first);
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

[[gnu::noinline]] void Scheduler::YieldSlowly(Fiber& self) {
  Enqueue(self);
  Park(self, nullptr);
}

void Scheduler::Charge() {
  const int64_t now = loop_.Now().nanos();
  const int64_t ran = now - std::exchange(charged_until_, now);
  metering_ = true;
  plain_queue_ = 0;
  Meter* const meter = current_fiber != nullptr ? current_fiber->meter : nullptr;
  if (meter != nullptr && meter->moved_to.load(std::memory_order_relaxed) != index_)
    meter->ran_nanos.fetch_add(ran, std::memory_order_relaxed);
}

void Scheduler::DropLocals(Fiber& self) {
  if (self.meter != nullptr && metering_) Charge();
  self.meter = nullptr;
  self.locals.reset();
}

double Scheduler::Load(Instant now) const {
  if (now.nanos() - kLateNanos > running_since_.load(std::memory_order_relaxed)) return 2;
  const int64_t age = now.nanos() - window_start_.load(std::memory_order_relaxed);
  return age > 2 * kLoadWindowNanos ? 0 : load_.load(std::memory_order_relaxed);
}

void Scheduler::NoteLoad(int64_t now) {
  running_since_.store(INT64_MAX, std::memory_order_relaxed);
  const int64_t window = now - window_start_.load(std::memory_order_relaxed);
  if (window < kLoadWindowNanos) return;
  const uint64_t ran = run_nanos_.get() - std::exchange(run_nanos_before_window_, run_nanos_.get());
  load_.store(static_cast<float>(ran) / static_cast<float>(window), std::memory_order_relaxed);
  window_start_.store(now, std::memory_order_relaxed);
}

Context& Scheduler::NextSlowly() {
  if (metering_) Charge();
  if (ready_.size() == 0 || (switches_.get() >= switch_limit_ && !ExtendPhase())) {
    if (stopwatches_ > 0) SwitchStopwatches(current_fiber, nullptr);
    current_fiber = nullptr;
    return *loop_context_;
  }
  Fiber& next = pick_ ? ready_.Take(pick_(ready_.size())) : ready_.Pop();
  if (ready_.size() > 1 && ready_.size() >= plain_queue_) PrefetchNext();
  if (stopwatches_ > 0) SwitchStopwatches(current_fiber, &next);
  return Enter(next);
}

void Scheduler::SwitchStopwatches(const Fiber* from, const Fiber* to) {
  // A phase may begin inside a fiber of another scheduler, which is running this loop.
  RunTime* const leaving = from != nullptr && &from->scheduler == this ? from->stopwatch : nullptr;
  RunTime* const entering = to != nullptr ? to->stopwatch : nullptr;
  if (leaving == entering) return;
  const int64_t now = loop_.Now().nanos();
  if (leaving != nullptr) leaving->Pause(now);
  if (entering != nullptr) entering->Resume(now);
}

// Allows more switches if the time slice has room. Each extension doubles the last, up to a limit,
// so slow fibers have the clock read after every switch and quick ones seldom.
bool Scheduler::ExtendPhase() {
  if (extra_switches_ >= kMaxExtraSwitches || loop_.Now() >= end_of_slice_) return false;
  const size_t more = std::clamp<size_t>(extra_switches_, 1, kMaxSwitchesUntimed);
  extra_switches_ += more;
  switch_limit_ = switches_.get() + more;
  return true;
}

void Scheduler::SpendTime(Fiber& self) {
  if (loop_.Now() >= end_of_slice_) {
    switch_limit_ = 0;
    budget_ = 0;
  }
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
  running_since_.store(phase_start_.nanos(), std::memory_order_relaxed);
  OnPhaseBegin();

  // Everyone who is ready now runs, however long that takes.
  switch_limit_ = switches_.get() + ready_.size();
  extra_switches_ = 0;
  plain_queue_ = PlainQueue();
  loop_context.SwitchTo(Next());
  const int64_t end = loop_.Now().nanos();
  OnPhaseEnd(Instant::FromNanos(end));
  run_nanos_.Add(end - phase_start_.nanos());
  NoteLoad(end);
  // The input that piled up meanwhile may take many turns to read.
  if (end - phase_start_.nanos() > kLateNanos) late_until_nanos_ = end + 100 * kLateNanos;

  current_fiber = outer;
  loop_context_ = nullptr;
  ReleaseEnded();
  phase_due_ = false;
  if (ready_.size() > 0) SchedulePhase();
}

// Prefetches the next fiber's innermost and outermost frames, and the record of the one after.
void Scheduler::PrefetchNext() {
  constexpr ptrdiff_t kEnd = 896;
  const Fiber* const next = &ready_.front();
  const char* const top = static_cast<const char*>(next->context.stack_pointer());
  if (top == nullptr) return Prefetch(next->next_ready, 0, RecordBlocks::kRecordSize);
  const char* const bottom =
      next->is_in_block ? RecordOn(next->stack) : reinterpret_cast<const char*>(next);
  const ptrdiff_t depth = bottom - top;
  Prefetch(top, 0, std::min(depth, kEnd));
  Prefetch(top, std::max(kEnd, depth - kEnd), depth);
  Prefetch(next->next_ready, 0, 2 * kCacheLine);
}

}  // namespace weft::internal
