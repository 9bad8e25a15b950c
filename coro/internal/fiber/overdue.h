// Timeouts whose deadline has passed while their fibers were waiting for the loop, not for a peer.
//
// A loop that was held, stopped or overloaded finds input and the deadline together. So the
// cancellation is put off by rounds, in each of which every fiber that is ready runs once. There is
// a first round if any fiber is ready, and a second if one under the timeout is. More follow only
// while I/O keeps completing under it, as a request may take several reads and a reply, and there
// are at most 16.
//
// Threads: the loop's.

#ifndef WEFT_CORO_INTERNAL_FIBER_OVERDUE_H_
#define WEFT_CORO_INTERNAL_FIBER_OVERDUE_H_

#include <cstdint>

#include "weft/coro/internal/scheduler/fiber_record.h"
#include "weft/loop/timer.h"
#include "weft/queue/list.h"

namespace weft::internal {

// The part of a Timeout that these rounds need.
struct TimedBlock : ListNode<> {
  Fiber& fiber = CurrentFiber();
  CancelBlock block;
  uint64_t round_ends_at = 0;  // In the scheduler's count of switches.
  uint8_t rounds = 0;
  uint8_t rounds_allowed = 2;
};

class OverdueTimeouts {
 public:
  // At the deadline, and after each round: cancels the block, or gives it another round.
  void Judge(TimedBlock& timed);
  // For a block that ends during a round.
  void Remove(TimedBlock& timed);

 private:
  void LookNextTurn(Loop& loop);
  void EndRounds();

  List<TimedBlock> waiting_;  // In order of `round_ends_at`.
  Timer timer_;
};

}  // namespace weft::internal

#endif  // WEFT_CORO_INTERNAL_FIBER_OVERDUE_H_
