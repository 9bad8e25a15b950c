#include "weft/coro/internal/scheduler/fiber_record.h"

#include <array>
#include <mutex>
#include <utility>

#include "absl/base/no_destructor.h"
#include "weft/coro/status.h"

namespace weft::internal {

constinit thread_local Fiber* current_fiber = nullptr;

namespace {

// Marks the roots of the children on this loop and adds them to `to_visit`. Posts to the others.
void CancelChildren(Children& children, CancelReason reason, Fiber*& to_visit) {
  auto mark = [&](Fiber& child) {
    if (child.root.reason != CancelReason::kNone) return;
    child.root.reason = reason;
    child.next_to_cancel = std::exchange(to_visit, &child);
  };
  for (Fiber& child : children.own) mark(child);

  const std::lock_guard lock(children.mutex);
  children.shared_reason = reason;
  for (Fiber& child : children.shared) {
    Posts& posts = *child.shared;
    if (&posts.loop == Loop::Current()) {
      mark(child);
    } else {
      posts.loop.Post(posts.cancel, [&child, reason] { Cancel(child, child.root, reason); });
    }
  }
}

}  // namespace

// Children go on a list instead of being visited by recursion, as the tree may be of any depth.
void Cancel(Fiber& first, CancelBlock& from, CancelReason reason) {
  if (from.reason != CancelReason::kNone) return;
  from.reason = reason;
  Fiber* waiting = nullptr;  // Their roots are marked, and nothing else yet.
  Fiber* fiber = &first;
  CancelBlock* block = &from;
  for (;;) {
    if (block->children != nullptr) CancelChildren(*block->children, reason, waiting);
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

absl::Status ErrorFor(CancelReason reason, WaitKind kind) {
  auto timed_out = [](const char* message) {
    return FromDependency(absl::DeadlineExceededError(message));
  };
  static const absl::NoDestructor<absl::Status> cancelled(
      FromDependency(absl::CancelledError("cancelled")));
  // These are in the order of WaitKind.
  static const absl::NoDestructor timeouts(std::array{
      timed_out("timed out"),
      timed_out("wait for a channel: timed out"),
      timed_out("wait for a semaphore: timed out"),
      timed_out("wait for an event: timed out"),
      timed_out("wait for a condition variable: timed out"),
      timed_out("wait for a topic: timed out"),
      timed_out("wait for the thread pool: timed out"),
  });
  if (reason != CancelReason::kTimedOut) return *cancelled;
  return (*timeouts)[static_cast<size_t>(kind)];
}

// Made at start-up, so that cancelling never needs memory.
// NOLINTNEXTLINE(bugprone-throwing-static-initialization)
[[maybe_unused]] static const bool kErrorsAreReady = !ErrorFor(CancelReason::kCancelled).ok();

}  // namespace weft::internal
