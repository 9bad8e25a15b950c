// Runs one loop's fibers. They run in the loop's last phase, switching straight to one another, and
// hand the thread back when none is ready or their time slice is over.
//
// Threads: the loop's thread, except where a method says otherwise.

#ifndef WEFT_CORO_INTERNAL_SCHEDULER_SCHEDULER_H_
#define WEFT_CORO_INTERNAL_SCHEDULER_SCHEDULER_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <new>
#include <utility>

#include "absl/status/statusor.h"
#include "weft/coro/context.h"
#include "weft/coro/internal/scheduler/closure.h"
#include "weft/coro/internal/scheduler/fiber_record.h"
#include "weft/coro/internal/scheduler/outcome.h"
#include "weft/coro/internal/scheduler/ready_queue.h"
#include "weft/coro/internal/scheduler/record_blocks.h"
#include "weft/coro/stack.h"
#include "weft/loop/counter.h"
#include "weft/loop/loop.h"
#include "weft/loop/support/spinner.h"
#include "weft/queue/list.h"
#include "weft/queue/prefetch.h"

namespace weft::internal {

struct SchedulerOptions {
  size_t index = 0;  // The loop's number, for messages.
  size_t stack_size = kDefaultStackSize;
  size_t max_fibers = SIZE_MAX;
  // If set, chooses which of that many ready fibers runs next, counting from the oldest.
  std::function<size_t(size_t)> pick;
};

class Scheduler {
 public:
  // It may be made and destroyed on any thread.
  Scheduler(Loop& loop, StackPool& stacks, SchedulerOptions options);
  virtual ~Scheduler() = default;

  // From any thread.
  size_t index() const { return index_; }
  Loop& loop() const { return loop_; }
  size_t default_stack_size() const { return default_stack_size_; }
  StackPool& stack_pool() const { return stack_pool_; }
  // Whether the caller is one of this loop's fibers or callbacks.
  bool IsCurrent() const { return Loop::Current() == &loop_; }
  size_t fiber_count() const {
    return own_fibers_.get() + shared_fibers_.load(std::memory_order_relaxed);
  }
  uint64_t started() const { return started_.get(); }
  uint64_t switches() const { return switches_.get(); }
  absl::Duration run_time() const { return absl::Nanoseconds(run_nanos_.get()); }
  // The share of the last moments that fibers had the thread. Over 1 while they hold on to it.
  double Load(Instant now) const;

  // From the loop's thread.
  // The fibers that have parked since they were last taken off this list.
  List<Fiber, ParkedLatelyTag>& parked_lately() { return parked_lately_; }
  // Charges the running fiber's meter up to now. From the first call on, every switch does.
  void Charge();
  // While there is a stopwatch, each switch to or from a fiber that it times tells it so.
  void AddStopwatch() {
    ++stopwatches_;
    plain_queue_ = 0;
  }
  void RemoveStopwatch() {
    --stopwatches_;
    plain_queue_ = PlainQueue();
  }
  List<Fiber, AliveTag>& fibers() { return alive_; }
  void FlushStacks() {
    stacks_.Flush();
    blocks_.Flush();
  }
  bool is_half_full() const { return fiber_count() >= max_fibers_ / 2; }
  bool has_cached_stacks() const { return stacks_.Has(default_stack_size_); }
  // The switches to fibers that had waited their turn. When this has grown by ready_count(), all
  // that are ready now have run.
  uint64_t turns_taken() const { return switches() - overtakes_; }
  // Empty unless a test or a simulation makes this loop's choices.
  const std::function<size_t(size_t)>& pick() const { return pick_; }
  uint64_t& random_state() { return random_state_; }
  Instant phase_start() const { return phase_start_; }
  // From any thread: when its fibers began to run, or Instant::Never() between phases.
  Instant running_since() const {
    return Instant::FromNanos(running_since_.load(std::memory_order_relaxed));
  }
  bool IsLate(Instant now) const {
    return now.nanos() < late_until_nanos_ || now.nanos() - phase_start_.nanos() > kLateNanos;
  }
  size_t ready_count() const { return ready_.size(); }
  // For a fiber that expects another thread to answer at once. Null if it should park instead.
  support::Spinner* SpinnerIfIdle() {
    return ready_.size() == 0 && spinner_.Worthwhile() ? &spinner_ : nullptr;
  }

  // Makes a fiber for this loop, which Launch then starts. Any thread, if `shared`. `entry` is
  // given the Fiber: it calls Run, deals with the outcome, and returns what Exit gives.
  absl::StatusOr<Fiber*> Create(size_t stack_size, const Closure& closure, Context::Entry entry,
                                bool shared, bool packed = false);
  // Create's fast path, for the default stack size on this loop's thread. Null if no stack is
  // cached or a limit may be reached, and the caller then falls back to Create.
  [[gnu::always_inline]] Fiber* TryCreate(const Closure& closure, Context::Entry entry) {
    if (fiber_count() >= max_fibers_ || closure.size + closure.alignment > kMinStackSize / 2) {
      return nullptr;
    }
    if (ready_.size() >= kBurst) [[unlikely]] {
      if (Fiber* const fiber = TryCreateInBlock(closure, entry)) return fiber;
    }
    Stack stack;
    void* record = ended_;
    if (ended_ != nullptr && !ended_->is_in_block &&
        ended_->stack.memory.size() == default_stack_size_) {
      stack = ended_->stack;
      std::exchange(ended_, nullptr)->~Fiber();
    } else if (stacks_.Has(default_stack_size_)) {
      stack = stacks_.Take();
      record = RecordOn(stack);
      if (const Stack* const soon = stacks_.Upcoming())
        Prefetch(RecordOn(*soon), -128, sizeof(Fiber));
    } else {
      return nullptr;
    }
    Fiber& fiber = Build(stack, static_cast<char*>(record), closure, entry);
    own_fibers_.Add();
    return &fiber;
  }
  // Makes a `shared` fiber that another scheduler has created, and none has launched, this one's.
  // Any thread.
  Fiber& TakeOver(Fiber& unlaunched);
  void Launch(Fiber& fiber, bool goes_first = false);
  // The part of Launch that runs on this loop's thread.
  void Admit(Fiber& fiber, bool goes_first = false) {
    fiber.number = static_cast<uint32_t>(started_.get());
    started_.Add();
    alive_.PushBack(fiber);
    if (goes_first && switches() >= next_overtake_) return Overtake(fiber);
    Enqueue(fiber);
  }

  // Runs the new fiber's function, and destroys that function and the fiber's locals.
  [[gnu::always_inline]] Outcome Run(Fiber& self) {
    Outcome outcome = Outcome::Of([&self] { return self.run(self.closure); });
    if (self.locals != nullptr) DropLocals(self);
    if (self.shared) {
      shared_fibers_.fetch_sub(1, std::memory_order_relaxed);
    } else {
      own_fibers_.Add(-1);
    }
    return outcome;
  }
  // Ends the running fiber, and returns the context to continue with.
  [[gnu::always_inline]] Context& Exit(Fiber& self) {
    self.ListNode<AliveTag>::Unlink();
    self.ListNode<ParkedLatelyTag>::Unlink();
    ReleaseEnded();
    ended_ = &self;
    return Next();
  }

  void CancelThroughShields();
  bool shields_hold() const { return shields_hold_; }

  void MakeReady(Fiber& fiber) {
    WEFT_REQUIRE(std::exchange(fiber.waiting_for, nullptr) != nullptr, "a fiber is woken once");
    Enqueue(fiber);
  }

  // Suspends the running fiber until MakeReady.
  [[gnu::always_inline]] void Park(Fiber& self, const char* waiting_for) {
    self.waiting_for = waiting_for;
    self.waiting_since = phase_start_;
    if (waiting_for != nullptr) ++self.waits;
    if (!self.ListNode<ParkedLatelyTag>::linked()) parked_lately_.PushBack(self);
    Context& next = Next();
    if (&next != &self.context) self.context.SwitchTo(next);
  }

  // Sends the running fiber to the back of the ready queue.
  [[gnu::always_inline]] void Yield(Fiber& self) {
    if (!NextIsPlain()) [[unlikely]]
      return YieldSlowly(self);
    Fiber& next = ready_.Exchange(self);
    self.context.SwitchTo(Enter(next));
  }

  // Spends from the running fiber's budget, and yields when there is none left.
  void Spend(Fiber& self) {
    if (--budget_ < 0) SpendTime(self);
  }

  // For a fiber that goes on to other work, which might have had a new fiber.
  void RenewBudget() { budget_ = kBudget; }

  // For callers that may have computed for long: also yields when the time slice is over.
  void SpendTime(Fiber& self);

 private:
  // Calls that a fiber may finish at once before it must let others run.
  static constexpr int kBudget = 64;
  // With more fibers than this, their stacks leave the CPU's cache and are worth prefetching.
  static constexpr size_t kFitInCache = 128;
  // A fiber that is spawned behind this many ready ones gets its record from `blocks_`.
  static constexpr size_t kBurst = 128;
  static constexpr size_t kCacheLine = 64;
  static constexpr int64_t kLateNanos = 10'000'000;

  // Called on the loop's own stack, before and after it runs its fibers.
  virtual void OnPhaseBegin() {}
  virtual void OnPhaseEnd(Instant /*now*/) {}

  void DropLocals(Fiber& self);
  void NoteLoad(int64_t now);
  void SchedulePhase();
  void RunPhase();
  bool ExtendPhase();
  void YieldSlowly(Fiber& self);
  Context& NextSlowly();
  void PrefetchNext();
  void SwitchStopwatches(const Fiber* from, const Fiber* to);
  size_t PlainQueue() const {
    if (pick_ || metering_ || stopwatches_ > 0) return 0;
    return fiber_count() > kFitInCache ? 2 : kFitInCache;
  }
  Fiber* TryCreateInBlock(const Closure& closure, Context::Entry entry);
  void GiveWarmStack(Fiber& fiber);
  // Puts a fiber's record and function on `stack`, which it releases if the function throws.
  [[gnu::always_inline]] Fiber& Build(const Stack& stack, char* record, const Closure& closure,
                                      Context::Entry entry) {
    char* const captures = AlignDown(record - closure.size, closure.alignment);
    Fiber& fiber = *new (record) Fiber(*this, stack, entry);
    fiber.context.SetStack({stack.memory.data(), captures});
    return SetFunction(fiber, captures, closure);
  }
  [[gnu::always_inline]] Fiber& SetFunction(Fiber& fiber, char* captures, const Closure& closure) {
    try {
      closure.construct(captures, closure.source);
    } catch (...) {
      Discard(fiber);
      throw;
    }
    fiber.closure = captures;
    fiber.run = closure.run_and_destroy;
    return fiber;
  }

  static char* AlignDown(char* pointer, size_t alignment) {
    return pointer - (reinterpret_cast<uintptr_t>(pointer) & (alignment - 1));
  }

  // Stack tops at one page offset would compete for the same cache sets. The spread is kept small
  // so that a parked fiber still fits in one page.
  static char* RecordOn(const Stack& stack, bool packed = false) {
    char* const top = stack.memory.data() + stack.memory.size();
    const auto page = packed ? 0 : static_cast<uint32_t>(reinterpret_cast<uintptr_t>(top) / 4096);
    return AlignDown(top - page % 23 * kCacheLine - sizeof(Fiber), kCacheLine);
  }

  [[gnu::always_inline]] void ReleaseEnded() {
    Fiber* const fiber = std::exchange(ended_, nullptr);
    if (fiber == nullptr) return;
    stacks_.Release(Destroy(*fiber));
  }
  // Returns the fiber's stack.
  [[gnu::always_inline]] Stack Destroy(Fiber& fiber) {
    const Stack stack = fiber.stack;
    const bool is_in_block = fiber.is_in_block;
    fiber.~Fiber();
    if (is_in_block) blocks_.Keep(&fiber);
    return stack;
  }
  void Discard(Fiber& unstarted);

  void Enqueue(Fiber& fiber) {
    ready_.Push(fiber);
    if (!phase_due_) SchedulePhase();
  }

  void Overtake(Fiber& fiber) {
    ready_.PushFront(fiber);
    ++overtakes_;
    ++switch_limit_;  // No fiber that is ready loses its place in this phase.
    // One fiber from the queue runs between any two that overtake, so that the queue keeps moving.
    next_overtake_ = switches() + 2;
    if (!phase_due_) SchedulePhase();
  }

  // Whether the oldest ready fiber may run with no clock read, prefetch or `pick_`.
  bool NextIsPlain() const {
    return switches_.get() < switch_limit_ && ready_.size() - 1 < plain_queue_;
  }

  // Takes the next fiber, or else the loop, and makes it current.
  [[gnu::always_inline]] Context& Next() {
    return NextIsPlain() ? Enter(ready_.Pop()) : NextSlowly();
  }

  Context& Enter(Fiber& fiber) {
    switches_.Add();
    budget_ = kBudget;
    current_fiber = &fiber;
    if (fiber.context.stack_pointer() == nullptr) [[unlikely]]
      GiveWarmStack(fiber);
    return fiber.context;
  }

  ReadyQueue ready_;
  uint64_t switch_limit_ = 0;  // When `switches_` gets here, the clock is read.
  size_t plain_queue_ = 0;     // Up to this many ready fibers need neither prefetching nor `pick_`.
  int budget_ = 0;
  bool phase_due_ = false;  // The phase is running or deferred.
  bool shields_hold_ = true;
  Context* loop_context_ = nullptr;
  Loop& loop_;
  Instant phase_start_;
  Counter switches_;

  const std::function<size_t(size_t)> pick_;
  const size_t index_;
  const size_t asked_stack_size_;
  const size_t default_stack_size_;  // Rounded up.
  const size_t max_fibers_;
  Instant end_of_slice_;
  int64_t late_until_nanos_ = INT64_MIN;
  size_t extra_switches_ = 0;  // What ExtendPhase has allowed in this phase.
  uint64_t overtakes_ = 0;
  uint64_t next_overtake_ = 0;  // The value of `switches_` from which another is allowed.
  Task phase_task_;
  // A fiber cannot release the stack that it runs on, so the next spawn or exit does.
  Fiber* ended_ = nullptr;
  StackPool& stack_pool_;
  StackCache stacks_;
  RecordBlocks blocks_;
  // Counted apart so that a spawn within the loop needs no atomic read-modify-write.
  Counter own_fibers_;
  std::atomic<size_t> shared_fibers_ = 0;
  Counter started_;
  Counter run_nanos_;
  List<Fiber, AliveTag> alive_;
  List<Fiber, ParkedLatelyTag> parked_lately_;
  uint64_t random_state_ = 0;
  support::Spinner spinner_;
  size_t stopwatches_ = 0;
  bool metering_ = false;
  int64_t charged_until_ = 0;

  // For Load. The window is the time since it was last worked out.
  uint64_t run_nanos_before_window_ = 0;
  std::atomic<int64_t> running_since_ = INT64_MAX;
  std::atomic<int64_t> window_start_ = 0;
  std::atomic<float> load_ = 0;
};

// Begins every call that may wait. Returns whether the fiber is cancelled.
inline CancelReason Checkpoint(Fiber& self) {
  self.scheduler.Spend(self);
  return self.cancel_reason();
}

}  // namespace weft::internal

#endif  // WEFT_CORO_INTERNAL_SCHEDULER_SCHEDULER_H_
