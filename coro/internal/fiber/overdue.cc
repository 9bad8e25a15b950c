#include "weft/coro/internal/fiber/overdue.h"

#include <algorithm>
#include <array>
#include <utility>

#include "weft/coro/internal/scheduler/scheduler.h"

namespace weft::internal {
namespace {

// What the fibers under a block are doing, as far as its loop can see.
struct Survey {
  // It looks at a bounded number, so that deep or wide trees cost no more.
  explicit Survey(const TimedBlock& timed) {
    std::array<std::pair<const Fiber*, const CancelBlock*>, 256> found;
    found[0] = {&timed.fiber, &timed.block};
    for (size_t next = 0, size = 1; next < size && !has_input; ++next) {
      auto [fiber, block] = found[next];
      for (; block != nullptr && !block->shield; block = block->inner) {
        if (block->children == nullptr) continue;
        for (const Fiber& child : block->children->own) {
          if (size == found.size()) break;
          found[size++] = {&child, &child.root};
        }
      }
      if (block != nullptr) continue;  // The timeout does not apply under a shield.
      ready = ready || fiber->waiting_for == nullptr;
      has_input = fiber->has_io_result;
    }
  }

  bool ready = false;
  bool has_input = false;
};

}  // namespace

void OverdueTimeouts::Judge(TimedBlock& timed) {
  constexpr int kRoundsAfterInput = 4;  // So that the input can reach the fiber that needs it.
  constexpr int kMaxRounds = 16;
  Scheduler& scheduler = timed.fiber.scheduler;
  if (timed.block.reason == CancelReason::kNone && scheduler.ready_count() > 0) {
    const Survey survey(timed);
    if (survey.has_input)
      timed.rounds_allowed = std::min(timed.rounds + kRoundsAfterInput, kMaxRounds);
    if (timed.rounds == 0 || (survey.ready && timed.rounds < timed.rounds_allowed)) {
      ++timed.rounds;
      timed.round_ends_at = scheduler.turns_taken() + scheduler.ready_count();
      waiting_.PushBack(timed);
      return LookNextTurn(scheduler.loop());
    }
  }
  Cancel(timed.fiber, timed.block, CancelReason::kTimedOut);
}

void OverdueTimeouts::Remove(TimedBlock& timed) {
  timed.Unlink();
  if (waiting_.empty()) timer_.Stop();
}

// A timer is used because timers fire after the loop has collected all the I/O that is ready.
void OverdueTimeouts::LookNextTurn(Loop& loop) {
  if (!timer_.active()) timer_.StartAt(loop, Instant::Past(), [this] { EndRounds(); });
}

void OverdueTimeouts::EndRounds() {
  while (TimedBlock* timed = waiting_.front()) {
    Scheduler& scheduler = timed->fiber.scheduler;
    if (timed->round_ends_at > scheduler.turns_taken()) return LookNextTurn(scheduler.loop());
    timed->Unlink();
    Judge(*timed);
  }
}

}  // namespace weft::internal
