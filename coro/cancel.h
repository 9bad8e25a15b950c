// Blocks of code that can be cancelled, or protected from it.
//
//   weft::Timeout timeout(absl::Seconds(5));
//   WEFT_RETURN_IF_ERROR(Handshake(stream));  // Every wait in here ends within the 5 seconds.
//
// Each object covers the rest of its C++ block: every wait in it, and every child of a scope opened
// in it. A cancelled wait returns a status (DeadlineExceeded for a timeout, else Cancelled), and so
// does every later wait, until the block ends. Nothing is unwound.
//
// Threads: these are local variables of one fiber. CancelHandle is for any thread.

#ifndef WEFT_CORO_CANCEL_H_
#define WEFT_CORO_CANCEL_H_

#include <memory>

#include "absl/time/time.h"
#include "weft/coro/internal/fiber/overdue.h"
#include "weft/coro/internal/scheduler/fiber_record.h"
#include "weft/loop/instant.h"
#include "weft/loop/loop.h"
#include "weft/loop/timer.h"
#include "weft/queue/list.h"

namespace weft {

// Cancels its block at a deadline. An inner timeout cannot extend an outer one.
//
// If the loop is late, input that came in time still wins: fibers of this loop that are ready run
// first, and get a few turns to read it and reply. CheckCancelled and `expired` go by the clock.
class [[nodiscard]] Timeout {
 public:
  [[nodiscard]] explicit Timeout(absl::Duration duration);
  [[nodiscard]] explicit Timeout(Instant deadline);
  ~Timeout() {
    if (timed_.linked()) [[unlikely]]
      EndDuringRound();
    timed_.fiber.Pop(timed_.block);
  }

  // Whether this timeout's own deadline has passed.
  bool expired() const;

 private:
  void Begin(Instant now);
  void EndDuringRound();

  internal::TimedBlock timed_;
  Instant deadline_;
  Timer timer_;
};

// Holds off cancellation and timeouts from outside its block, so that clean-up can wait. Blocks
// inside it still work: give the clean-up a Timeout of its own.
class [[nodiscard]] Shield {
 public:
  [[nodiscard]] Shield();
  Shield(const Shield&) = delete;
  Shield& operator=(const Shield&) = delete;
  ~Shield() { fiber_.Pop(block_); }

 private:
  internal::Fiber& fiber_ = internal::CurrentFiber();
  internal::CancelBlock block_;
};

// Cancels blocks from outside. Copies share their state, and may outlive the blocks.
//
//   weft::CancelOn block(handle);  // In any number of fibers.
//   handle.Cancel();               // Anywhere.
class CancelHandle {
 public:
  CancelHandle();
  // Copied even when moved, so that no handle is ever empty.
  CancelHandle(const CancelHandle&) = default;
  CancelHandle& operator=(const CancelHandle&) = default;

  // Cancels every block on this handle, now and in future. It never waits. Blocks on other loops
  // see it shortly after.
  void Cancel() const;
  bool cancelled() const;

 private:
  friend class CancelOn;
  struct State;

  std::shared_ptr<State> state_;
};

class [[nodiscard]] CancelOn : private ListNode<> {
 public:
  [[nodiscard]] explicit CancelOn(const CancelHandle& handle);
  ~CancelOn();

 private:
  friend class CancelHandle;
  friend class List<CancelOn>;

  void CancelHere();

  internal::Fiber& fiber_ = internal::CurrentFiber();
  internal::CancelBlock block_;
  const std::shared_ptr<CancelHandle::State> state_;  // Its mutex guards the list node.
  Task cancel_task_;
};

}  // namespace weft

#endif  // WEFT_CORO_CANCEL_H_
