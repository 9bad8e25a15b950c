// A cancellable condition variable for the fibers and callbacks of one loop.

#ifndef WEFT_CORO_SUPPORT_CONDITION_H_
#define WEFT_CORO_SUPPORT_CONDITION_H_

#include "absl/status/status.h"
#include "weft/coro/waiter.h"
#include "weft/queue/list.h"

namespace weft::support {

class Condition {
 public:
  // `waiting_for` is a string literal, for debugging.
  absl::Status Wait(const char* waiting_for) {
    Waiting waiting{.waiter = Waiter(waiting_for)};
    queue_.PushBack(waiting);
    absl::Status status = waiting.waiter.Wait();
    waiting.Unlink();
    return status;
  }

  void NotifyAll() {
    while (Waiting* next = queue_.PopFront()) {
      if (next->waiter.Claim()) next->waiter.Wake();
    }
  }

 private:
  struct Waiting : ListNode<> {
    Waiter waiter;
  };

  List<Waiting> queue_;
};

}  // namespace weft::support

#endif  // WEFT_CORO_SUPPORT_CONDITION_H_
