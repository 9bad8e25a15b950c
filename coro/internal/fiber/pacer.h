// One loop's queue for RunPaced, in "weft/coro/fiber.h".
//
// Threads: the loop's.

#ifndef WEFT_CORO_INTERNAL_FIBER_PACER_H_
#define WEFT_CORO_INTERNAL_FIBER_PACER_H_

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "weft/coro/waiter.h"
#include "weft/loop/timer.h"
#include "weft/queue/list.h"

namespace weft::internal {

class Pacer {
 public:
  absl::Status Run(Loop& loop, absl::FunctionRef<void()> step);

 private:
  struct Waiting : ListNode<> {
    Waiter waiter{"its pace"};
  };

  absl::Status AwaitTurn(Loop& loop);
  void Release(Loop& loop);

  List<Waiting> queue_;
  Timer timer_;
  uint64_t turn_ = 0;
  int64_t nanos_in_turn_ = 0;
  int64_t mean_nanos_ = 1;
  int64_t others_since_ = 0;  // When steps were last released, plus the time that they then took.
};

}  // namespace weft::internal

#endif  // WEFT_CORO_INTERNAL_FIBER_PACER_H_
