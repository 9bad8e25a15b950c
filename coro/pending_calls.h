// Lets an object's Close end the calls that other fibers are waiting in, and wait until they have
// left. Streams and listeners use it, so they may be destroyed as soon as Close returns.
//
//   absl::Status Receive() {
//     if (calls_.closed()) return weft::PendingCalls::ClosedError("receive");
//     weft::PendingCalls::Call call(calls_);
//     ...  // Close cancels every wait in here.
//   }
//   absl::Status Close() { return calls_.Close([&] { return Release(); }); }
//
// Threads: fibers of one loop while any call is pending. Otherwise any, one at a time.
// Lifetime: moving or destroying it during a call stops the program.

#ifndef WEFT_CORO_PENDING_CALLS_H_
#define WEFT_CORO_PENDING_CALLS_H_

#include <string_view>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "weft/coro/internal/scheduler/fiber_record.h"
#include "weft/coro/waiter.h"
#include "weft/queue/list.h"

namespace weft {

class PendingCalls {
 public:
  // A local variable that covers one call.
  class [[nodiscard]] Call : private ListNode<> {
   public:
    explicit Call(PendingCalls& owner) : owner_(owner) {
      fiber_.Push(block_);
      owner.calls_.PushBack(*this);
    }
    ~Call() {
      fiber_.Pop(block_);
      Unlink();
      if (owner_.closer_ != nullptr && owner_.calls_.empty()) owner_.closer_->Wake();
    }

   private:
    friend class List<Call>;
    friend class PendingCalls;

    PendingCalls& owner_;
    internal::Fiber& fiber_ = internal::CurrentFiber();
    internal::CancelBlock block_;
  };

  // EBADF. It spends from the fiber's budget, so that a retry loop cannot hold the thread.
  static absl::Status ClosedError(std::string_view call);

  PendingCalls() = default;
  PendingCalls(PendingCalls&& other) noexcept { *this = std::move(other); }
  PendingCalls& operator=(PendingCalls&& other) noexcept;
  ~PendingCalls() { RequireIdle(); }

  // True from when Close begins. No Call may begin after that.
  bool closed() const { return closed_; }

  // Cancels the calls, waits for them, and returns what `release` does. It ignores cancellation.
  // A later Close waits for the first, and returns OK.
  absl::Status Close(absl::FunctionRef<absl::Status()> release);

 private:
  struct Follower : ListNode<> {
    Waiter waiter{"close"};
  };

  void RequireIdle() const;

  List<Call> calls_;
  Waiter* closer_ = nullptr;
  List<Follower>* followers_ = nullptr;  // Set while the first Close runs.
  bool closed_ = false;
};

}  // namespace weft

#endif  // WEFT_CORO_PENDING_CALLS_H_
