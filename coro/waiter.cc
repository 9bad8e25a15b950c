#include "weft/coro/waiter.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "weft/coro/internal/scheduler.h"

namespace weft {

using internal::CancelReason;

void Waiter::Wake() {
  if (fiber_ == nullptr) {
    // The waiter may be gone after the store. Waking a stale futex address is harmless.
    void* const address = &woken_;
    woken_.store(1, std::memory_order_release);
    syscall(SYS_futex, address, FUTEX_WAKE_PRIVATE, 1, nullptr, nullptr, 0);
  } else if (fiber_->scheduler.IsCurrent()) {
    WakeHere();
  } else {
    fiber_->scheduler.loop().Post(wake_task_, [this] { WakeHere(); });
  }
}

void Waiter::WakeHere() {
  WEFT_REQUIRE(woken_.load(std::memory_order_relaxed) == 0, "a waiter is woken once");
  woken_.store(1, std::memory_order_relaxed);
  if (!parked_) return;
  fiber_->on_cancel = nullptr;
  fiber_->scheduler.MakeReady(*fiber_);
}

absl::Status Waiter::Wait() {
  bool cancelled = false;
  WaitUntilWoken([this, &cancelled] {
    cancelled = woken_.load(std::memory_order_relaxed) == 0 && Claim();
    if (cancelled) WakeHere();
  });
  return cancelled ? StatusOf(fiber_->cancel_reason()) : absl::OkStatus();
}

void Waiter::WaitUntilWoken(const Callback<>& on_cancel) {
  WEFT_REQUIRE(fiber_ == internal::current_fiber, "only the maker of a waiter may wait on it");
  if (fiber_ == nullptr) {
    WEFT_REQUIRE(Loop::Current() == nullptr,
                 "a loop callback cannot wait, nor can a pool job in a simulation");
    while (woken_.load(std::memory_order_acquire) == 0) {
      syscall(SYS_futex, &woken_, FUTEX_WAIT_PRIVATE, 0, nullptr, nullptr, 0);
    }
    return;
  }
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
