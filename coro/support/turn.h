// A fair, cancellable lock for the fibers of one loop. Unlike a Semaphore, it needs no atomic
// operation when it is free.

#ifndef WEFT_CORO_SUPPORT_TURN_H_
#define WEFT_CORO_SUPPORT_TURN_H_

#include <utility>

#include "absl/status/status.h"
#include "weft/coro/waiter.h"
#include "weft/queue/list.h"

namespace weft::support {

class Turn {
 public:
  // Has the turn for its lifetime, if `status` is OK.
  class Holder {
   public:
    explicit Holder(Turn& turn)
        : status(std::exchange(turn.taken_, true) ? turn.Await() : absl::OkStatus()), turn_(turn) {}
    Holder(const Holder&) = delete;
    ~Holder() {
      if (status.ok()) turn_.PassOn();
    }

    const absl::Status status;

   private:
    Turn& turn_;
  };

  bool taken() const { return taken_; }

 private:
  struct Waiting : ListNode<> {
    Waiter waiter{"its turn"};
  };

  [[gnu::noinline]] absl::Status Await() {
    Waiting waiting;
    queue_.PushBack(waiting);
    absl::Status status = waiting.waiter.Wait();
    waiting.Unlink();
    return status;
  }

  void PassOn() {
    while (Waiting* next = queue_.PopFront()) {
      if (next->waiter.Claim()) return next->waiter.Wake();
    }
    taken_ = false;
  }

  bool taken_ = false;
  List<Waiting> queue_;
};

}  // namespace weft::support

#endif  // WEFT_CORO_SUPPORT_TURN_H_
