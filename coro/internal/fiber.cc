#include "weft/coro/internal/fiber.h"

#include <utility>

#include "absl/base/no_destructor.h"
#include "weft/coro/scope.h"

namespace weft::internal {

// Children go on a list instead of being visited by recursion, as the tree may be of any depth.
void Cancel(Fiber& first, CancelBlock& from, CancelReason reason) {
  if (from.reason != CancelReason::kNone) return;
  from.reason = reason;
  Fiber* waiting = nullptr;  // Their roots are marked, and nothing else yet.
  Fiber* fiber = &first;
  CancelBlock* block = &from;
  for (;;) {
    if (block->scope != nullptr) block->scope->CancelChildren(reason, waiting);
    CancelBlock* const inner = block->inner;
    if (inner != nullptr && !inner->shield && inner->reason == CancelReason::kNone) {
      block = inner;
      block->reason = reason;
      continue;
    }
    if (inner == nullptr && fiber->on_cancel != nullptr) {
      (*std::exchange(fiber->on_cancel, nullptr))();
    }
    if (waiting == nullptr) return;
    fiber = std::exchange(waiting, waiting->next_to_cancel);
    block = &fiber->root;
  }
}

absl::Status ErrorFor(CancelReason reason) {
  static const absl::NoDestructor<absl::Status> cancelled(absl::CancelledError("cancelled"));
  static const absl::NoDestructor<absl::Status> timed_out(absl::DeadlineExceededError("timed out"));
  return reason == CancelReason::kTimedOut ? *timed_out : *cancelled;
}

}  // namespace weft::internal
