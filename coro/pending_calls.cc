#include "weft/coro/pending_calls.h"

#include <cerrno>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "weft/coro/cancel.h"
#include "weft/coro/internal/scheduler/scheduler.h"
#include "weft/coro/status.h"

namespace weft {

absl::Status PendingCalls::ClosedError(std::string_view call) {
  Checkpoint(internal::CurrentFiber());
  return WithErrno(absl::FailedPreconditionError(absl::StrCat(call, ": it is closed")), EBADF);
}

PendingCalls& PendingCalls::operator=(PendingCalls&& other) noexcept {
  RequireIdle();
  other.RequireIdle();
  closed_ = other.closed_;
  return *this;
}

void PendingCalls::RequireIdle() const {
  WEFT_REQUIRE(
      calls_.empty() && followers_ == nullptr,
      "a stream or socket cannot be moved or destroyed while a fiber uses it; Close it first");
}

absl::Status PendingCalls::Close(absl::FunctionRef<absl::Status()> release) {
  if (std::exchange(closed_, true)) {
    if (followers_ == nullptr) return absl::OkStatus();
    Follower follower;
    followers_->PushBack(follower);
    follower.waiter.WaitUntilWoken();
    return absl::OkStatus();
  }

  List<Follower> followers;
  followers_ = &followers;
  const absl::Cleanup done = [&] {
    followers_ = nullptr;
    while (Follower* follower = followers.PopFront()) follower->waiter.Wake();
  };
  if (!calls_.empty()) {
    Waiter waiter("close");
    closer_ = &waiter;
    for (Call& call : calls_) {
      WEFT_REQUIRE(call.fiber_.scheduler.IsCurrent(),
                   "Close is called on the loop of the pending calls");
      Cancel(call.fiber_, call.block_, internal::CancelReason::kCancelled);
    }
    waiter.WaitUntilWoken();
    closer_ = nullptr;
  }
  const Shield shield;
  return release();
}

}  // namespace weft
