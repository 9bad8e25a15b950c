// The waiting side of a wait queue. It is all inline, since a hand-off between two fibers costs
// little more than the calls that this saves.

#ifndef WEFT_CORO_INTERNAL_SYNC_WAITING_H_
#define WEFT_CORO_INTERNAL_SYNC_WAITING_H_

#include <atomic>

#include "absl/status/status.h"
#include "weft/coro/internal/scheduler/scheduler.h"
#include "weft/coro/internal/sync/wait_queue.h"
#include "weft/coro/waiter.h"
#include "weft/loop/support/spinner.h"

namespace weft::internal {

// Tells apart the fibers and plain threads that may hold a lock.
inline const void* Caller() {
  return current_fiber != nullptr ? current_fiber : __builtin_thread_pointer();
}

// Covers a call that a fiber or a plain thread may wait in. Declare it first. It spends from the
// fiber's budget at the end, since yielding before joining a queue would lose the caller its place.
class WaitingCall {
 public:
  [[gnu::always_inline]] WaitingCall() {
    WEFT_REQUIRE(fiber_ != nullptr || Loop::Current() == nullptr,
                 "a loop callback cannot wait, nor can a pool job in a simulation");
  }
  WaitingCall(const WaitingCall&) = delete;
  [[gnu::always_inline]] ~WaitingCall() {
    if (fiber_ != nullptr) fiber_->scheduler.Spend(*fiber_);
  }

  bool cancelled() const {
    return fiber_ != nullptr && fiber_->cancel_reason() != CancelReason::kNone;
  }
  // Not OK if the fiber is cancelled. Give a `kind` once the call has waited.
  absl::Status status(WaitKind kind = WaitKind::kUnnamed) const {
    return cancelled() ? ErrorFor(fiber_->cancel_reason(), kind) : absl::OkStatus();
  }

  support::Spinner* SpinnerIfIdle() const {
    return fiber_ != nullptr ? fiber_->scheduler.SpinnerIfIdle() : nullptr;
  }

  // Joins `queue`, unlocks, and waits, at first by spinning if given a `spinner`. The caller was
  // not cancelled when it took the lock. Returns false if cancelled, and has then left the queue
  // and holds the lock again.
  template <typename Held>
  [[gnu::always_inline]] bool WaitIn(List<QueuedWait>& queue, QueuedWait& wait, Held& lock,
                                     const char* waiting_for,
                                     support::Spinner* spinner = nullptr) const {
    Waiter waiter(waiting_for);
    if (spinner != nullptr) waiter.woken_.store(Waiter::kSpinning, std::memory_order_relaxed);
    wait.waiter = &waiter;
    queue.PushBack(wait);
    lock.unlock();
    if (fiber_ == nullptr) {
      waiter.BlockThread();
      return true;
    }
    if (spinner != nullptr && Spin(*spinner, waiter.woken_)) return true;

    bool woken = true;
    const Callback<> on_cancel = [&waiter, &woken] {
      woken = !waiter.Claim();
      if (!woken) waiter.Wake();
    };
    fiber_->on_cancel = &on_cancel;
    waiter.parked_ = true;
    fiber_->scheduler.Park(*fiber_, waiting_for);
    if (woken) return true;
    lock.lock();
    wait.Unlink();
    return false;
  }

 private:
  // Returns whether it was woken.
  static bool Spin(support::Spinner& spinner, std::atomic<uint32_t>& woken) {
    uint32_t spinning = Waiter::kSpinning;
    return spinner.SpinBriefly(2, [&] { return woken.load(std::memory_order_acquire) == 1; }) ||
           !woken.compare_exchange_strong(spinning, 0, std::memory_order_acquire);
  }

  Fiber* const fiber_ = current_fiber;
};

}  // namespace weft::internal

#endif  // WEFT_CORO_INTERNAL_SYNC_WAITING_H_
