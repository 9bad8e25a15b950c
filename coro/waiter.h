// One wait, which any thread can end. Use it to turn a callback API into a straight-line call:
//
//   weft::Waiter waiter("reply");
//   client.Send(request, [&] { waiter.Wake(); });
//   waiter.WaitUntilWoken([&] { client.Abort(); });
//
// When several parties could end the wait, each first calls Claim, and only the winner calls Wake.
//
// Threads: a fiber or a plain thread makes it and waits on it, once. Claim and Wake may be called
// from anywhere. A loop callback cannot wait.
// Lifetime: the waiter may be gone as soon as Wake is called, or cancellation has claimed it. So
// call Claim under a lock that the waiting side takes to withdraw the waiter.

#ifndef WEFT_CORO_WAITER_H_
#define WEFT_CORO_WAITER_H_

#include <atomic>
#include <cstdint>

#include "absl/status/status.h"
#include "weft/coro/internal/scheduler/fiber_record.h"
#include "weft/loop/callback.h"
#include "weft/loop/loop.h"

namespace weft {
namespace internal {
class WaitingCall;
}

class Waiter {
 public:
  // `waiting_for` is a string literal, for debugging.
  explicit Waiter(const char* waiting_for) : waiting_for_(waiting_for ? waiting_for : "") {}

  // True for exactly one caller, which must then call Wake.
  [[nodiscard]] bool Claim() { return !claimed_.exchange(true, std::memory_order_relaxed); }

  // Ends the wait, or lets it return at once if it has not begun. What the caller did before is
  // visible after the wait. It never blocks, fails or allocates.
  void Wake();

  // Returns OK once woken, or an error if cancellation won the claim.
  absl::Status Wait();

  // Returns only once woken. If the fiber is or becomes cancelled first, `on_cancel` runs once, on
  // its loop, to hurry the waker along.
  void WaitUntilWoken(const Callback<>& on_cancel = {});

 private:
  friend class internal::WaitingCall;

  // In `woken_`: the fiber has not parked, and is watching that word.
  static constexpr uint32_t kSpinning = 2;

  inline void WakeHere();
  void WakeFromAfar();
  void BlockThread();

  internal::Fiber* const fiber_ = internal::current_fiber;
  Loop* const loop_ =
      Loop::Current();  // The fiber's, so that a waker on another core need not read that.
  const char* const waiting_for_;
  // Relaxed, as it only picks the winner: Wake is what publishes the winner's writes.
  std::atomic<bool> claimed_ = false;
  bool parked_ = false;
  // For a fiber, other threads change this only from kSpinning. For a plain thread it is a futex.
  std::atomic<uint32_t> woken_ = 0;
  Task wake_task_;
};

}  // namespace weft

#endif  // WEFT_CORO_WAITER_H_
