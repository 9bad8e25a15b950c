#include "weft/coro/support/home_loop.h"

#include "weft/coro/cancel.h"
#include "weft/coro/internal/scheduler/scheduler.h"
#include "weft/coro/waiter.h"
#include "weft/loop/instant.h"

namespace weft::support {
namespace {

// The size of the calling fiber's stack if that is over the default, or else 0.
size_t LargerStackOfCaller() {
  const internal::Fiber* const caller = internal::current_fiber;
  if (caller == nullptr) return 0;
  const size_t size = caller->stack.memory.size();
  return size > caller->scheduler.default_stack_size() ? size : 0;
}

}  // namespace

// Unlike CallOn, this works from another Runtime or a pool thread, and when already cancelled.
absl::Status HomeLoop::Visit(absl::FunctionRef<void()> function) const {
  const bool from_fiber = InFiber();
  const Instant deadline = from_fiber ? Deadline() : Instant::Never();
  const CancelHandle cancel;
  // The visiting fiber has the caller's deadline, and so reports a timeout as one. Any other
  // cancellation is passed on.
  auto pass_on = [&] {
    if (loop_->Now() < deadline) cancel.Cancel();
  };
  if (from_fiber && !BeginWait().ok()) pass_on();
  Waiter done("the connection's loop");
  absl::Status status;
  const SpawnOptions options{.name = "visit", .loop = index_, .stack_size = LargerStackOfCaller()};
  WEFT_RETURN_IF_ERROR(scope_->Spawn(options, [&] {
    {
      // A fiber may be shielded from the scope's cancellation. Only the scope can cancel a thread.
      std::optional<Shield> shield;
      if (from_fiber) shield.emplace();
      const Timeout timeout(deadline);
      const CancelOn block(cancel);
      status = CatchExceptions([&] {
        function();
        return absl::OkStatus();
      });
    }
    done.Wake();
  }));
  done.WaitUntilWoken(pass_on);
  return status;
}

}  // namespace weft::support
