// Runs one loop's fibers. They run in the loop's last phase, switching straight to one another, and
// hand the thread back when none is ready or their time slice is over.
//
// Threads: the loop's thread, except where a method says otherwise.

#ifndef WEFT_CORO_INTERNAL_SCHEDULER_H_
#define WEFT_CORO_INTERNAL_SCHEDULER_H_

#include <atomic>
#include <cstddef>
#include <optional>

#include "absl/status/statusor.h"
#include "weft/coro/context.h"
#include "weft/coro/internal/closure.h"
#include "weft/coro/internal/debugger.h"
#include "weft/coro/internal/fiber.h"
#include "weft/coro/internal/thread_watch.h"
#include "weft/coro/runtime.h"
#include "weft/coro/stack.h"
#include "weft/coro/stats.h"
#include "weft/loop/counter.h"
#include "weft/loop/loop.h"
#include "weft/queue/list.h"

namespace weft::internal {

class Scheduler {
 public:
  // It may be made and destroyed on any thread, and its first three accessors used on any.
  Scheduler(Runtime& runtime, size_t index, Loop& loop, StackPool& stacks, ReadyOrder* order);

  Runtime& runtime() const { return runtime_; }
  size_t index() const { return index_; }
  Loop& loop() const { return loop_; }
  // Whether the caller is one of this loop's fibers or callbacks. Any thread.
  bool IsCurrent() const { return Loop::Current() == &loop_; }
  // Any thread.
  size_t fiber_count() const {
    return own_fibers_.get() + shared_fibers_.load(std::memory_order_relaxed);
  }
  // Any thread.
  FiberStats stats() const;

  List<Fiber, AliveTag>& fibers() { return alive_; }
  StackPool& stack_pool() const { return stack_pool_; }
  uint64_t& random_state() { return random_state_; }
  Instant phase_start() const { return phase_start_; }
  void CountStall() { stalls_.Add(); }
  // Set only where the loop has a real thread to itself.
  std::optional<ThreadWatch>& watch() { return watch_; }

  // Makes a fiber for this loop, which Launch then starts. Any thread, if `shared`.
  absl::StatusOr<Fiber*> Create(size_t stack_size, const Closure& closure, bool shared);
  void Launch(Fiber& fiber);
  // The part of Launch that runs on this loop's thread.
  void Admit(Fiber& fiber);

  void CancelThroughShields();
  bool shields_hold() const { return shields_hold_; }

  void MakeReady(Fiber& fiber) {
    ready_.PushBack(fiber);
    ++ready_count_;
    if (!phase_due_) SchedulePhase();
  }

  // Suspends the running fiber until MakeReady.
  void Park(Fiber& self, const char* waiting_for) {
    self.waiting_for = waiting_for;
    self.waiting_since = phase_start_;
    Context& next = Next();
    if (&next != &self.context) self.context.SwitchTo(next);
  }

  void Yield(Fiber& self) {
    MakeReady(self);
    Park(self, nullptr);
  }

  // Spends from the running fiber's budget, and yields when there is none left.
  void Spend(Fiber& self) {
    if (--budget_ < 0) SpendTime(self);
  }

  // For callers that may have computed for long: also yields when the time slice is over.
  void SpendTime(Fiber& self);

 private:
  // Calls that a fiber may finish at once before it must let others run.
  static constexpr int kBudget = 64;
  static constexpr size_t kFitInCache = 16;

  static Context& RunFiber(void* fiber) noexcept;

  void SchedulePhase();
  void RunPhase();
  void ChooseNext();
  void PrefetchNext();
  void ReleaseEnded();

  // Takes the next fiber, or else the loop, and makes it current.
  Context& Next() {
    if (ready_count_ == 0 || switches_left_ == 0) {
      current_fiber = nullptr;
      return *loop_context_;
    }
    if (order_ != nullptr) [[unlikely]]
      ChooseNext();
    --ready_count_;
    --switches_left_;
    switches_.Add();
    budget_ = kBudget;
    current_fiber = ready_.PopFront();
    if (ready_count_ > kFitInCache) PrefetchNext();
    return current_fiber->context;
  }

  List<Fiber, ReadyTag> ready_;
  size_t ready_count_ = 0;
  size_t switches_left_ = 0;
  int budget_ = 0;
  bool phase_due_ = false;  // The phase is running or deferred.
  bool shields_hold_ = true;
  ReadyOrder* const order_;
  Context* loop_context_ = nullptr;
  Loop& loop_;
  Instant phase_start_;
  Counter switches_;

  Runtime& runtime_;
  const size_t index_;
  Instant end_of_slice_;
  Task phase_task_;
  // A fiber cannot release the stack that it runs on, so that waits for the next chance.
  Fiber* ended_ = nullptr;
  StackPool& stack_pool_;
  StackCache stacks_;
  // Counted apart so that a spawn within the loop needs no atomic read-modify-write.
  Counter own_fibers_;
  std::atomic<size_t> shared_fibers_ = 0;
  Counter started_;
  Counter stalls_;
  Counter run_nanos_;
  List<Fiber, AliveTag> alive_;
  uint64_t random_state_ = 0;
  std::optional<ThreadWatch> watch_;
  DebuggerEntry debugger_{index_, &alive_};
};

// Begins every call that may wait. Returns whether the fiber is cancelled.
inline CancelReason Checkpoint(Fiber& self) {
  self.scheduler.Spend(self);
  return self.cancel_reason();
}

}  // namespace weft::internal

#endif  // WEFT_CORO_INTERNAL_SCHEDULER_H_
