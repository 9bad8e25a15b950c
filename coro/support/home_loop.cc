#include "weft/coro/support/home_loop.h"

#include "weft/coro/cancel.h"
#include "weft/coro/waiter.h"
#include "weft/loop/instant.h"

namespace weft::support {

// Unlike CallOn, this works from another Runtime or a pool thread, and when already cancelled.
absl::Status HomeLoop::Visit(absl::FunctionRef<void()> function) const {
  const Instant deadline = InFiber() ? Deadline() : Instant::Never();
  const CancelHandle cancel;
  // The visiting fiber has the caller's deadline, and so reports a timeout as one. Any other
  // cancellation is passed on.
  auto pass_on = [&] {
    if (loop_->Now() < deadline) cancel.Cancel();
  };
  if (InFiber() && !BeginWait().ok()) pass_on();
  Waiter done("the connection's loop");
  absl::Status status;
  WEFT_RETURN_IF_ERROR(scope_->Spawn({.name = "visit", .loop = index_}, [&] {
    {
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
