#include "weft/coro/waiter.h"

#include "weft/coro/internal/scheduler/scheduler.h"
#include "weft/loop/support/futex.h"

namespace weft {

using internal::CancelReason;

[[gnu::always_inline]] inline void Waiter::WakeHere() {
  WEFT_REQUIRE(woken_.load(std::memory_order_relaxed) == 0, "a waiter is woken once");
  woken_.store(1, std::memory_order_relaxed);
  if (!parked_) return;
  fiber_->on_cancel = nullptr;
  fiber_->scheduler.MakeReady(*fiber_);
}

void Waiter::Wake() {
  if (fiber_ != nullptr && loop_ == Loop::Current()) return WakeHere();
  WakeFromAfar();
}

[[gnu::noinline]] void Waiter::WakeFromAfar() {
  if (fiber_ != nullptr) {
    uint32_t expected = kSpinning;
    if (!woken_.compare_exchange_strong(expected, 1, std::memory_order_release,
                                        std::memory_order_relaxed))
      loop_->Post(wake_task_, [this] { WakeHere(); });
    return;
  }
  void* const address = &woken_;  // The waiter may be gone after the store.
  woken_.store(1, std::memory_order_release);
  support::FutexWake(address);
}

absl::Status Waiter::Wait() {
  bool cancelled = false;
  WaitUntilWoken([this, &cancelled] {
    cancelled = woken_.load(std::memory_order_relaxed) == 0 && Claim();
    if (cancelled) WakeHere();
  });
  return cancelled ? StatusOf(fiber_->cancel_reason()) : absl::OkStatus();
}

[[gnu::noinline]] void Waiter::BlockThread() {
  WEFT_REQUIRE(Loop::Current() == nullptr,
               "a loop callback cannot wait, nor can a pool job in a simulation");
  while (woken_.load(std::memory_order_acquire) == 0) support::FutexWait(woken_);
}

void Waiter::WaitUntilWoken(const Callback<>& on_cancel) {
  WEFT_REQUIRE(fiber_ == internal::current_fiber, "only the maker of a waiter may wait on it");
  if (fiber_ == nullptr) return BlockThread();
  if (woken_.load(std::memory_order_relaxed) != 0) return;
  if (on_cancel && fiber_->cancel_reason() != CancelReason::kNone) {
    on_cancel();
    if (woken_.load(std::memory_order_relaxed) != 0) return;
  } else if (on_cancel) {
    fiber_->on_cancel = &on_cancel;
  }
  parked_ = true;
  fiber_->scheduler.Park(*fiber_, waiting_for_);
}

}  // namespace weft
