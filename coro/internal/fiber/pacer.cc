#include "weft/coro/internal/fiber/pacer.h"

#include <algorithm>
#include <utility>

#include "weft/coro/status.h"
#include "weft/loop/instant.h"

namespace weft::internal {
namespace {

constexpr int64_t kFreeNanos = 200'000;  // Of steps in each turn, before any has to wait.
constexpr int64_t kMaxPerTurn = 64;

}  // namespace

absl::Status Pacer::Run(Loop& loop, absl::FunctionRef<void()> step) {
  if (!queue_.empty() || (turn_ == loop.turns() && nanos_in_turn_ >= kFreeNanos))
    WEFT_RETURN_IF_ERROR(AwaitTurn(loop));
  const int64_t start = loop.Now().nanos();
  step();
  const int64_t took = loop.Now().nanos() - start;
  if (std::exchange(turn_, loop.turns()) != loop.turns()) nanos_in_turn_ = 0;
  nanos_in_turn_ += took;
  others_since_ += took;
  mean_nanos_ += (took - mean_nanos_) / 8;
  return absl::OkStatus();
}

absl::Status Pacer::AwaitTurn(Loop& loop) {
  if (queue_.empty()) {
    others_since_ = loop.Now().nanos();
    timer_.StartAt(loop, loop.Now(), [this, &loop] { Release(loop); });
  }
  Waiting waiting;
  queue_.PushBack(waiting);
  absl::Status status = waiting.waiter.Wait();
  waiting.Unlink();
  if (queue_.empty()) timer_.Stop();
  return status;
}

// Steps get as much time as everything else had in the last turn, and at least one runs.
void Pacer::Release(Loop& loop) {
  const Instant now = loop.Now();
  const int64_t others = now.nanos() - std::exchange(others_since_, now.nanos());
  int64_t count = std::clamp<int64_t>(others / std::max<int64_t>(mean_nanos_, 1), 1, kMaxPerTurn);
  for (; count > 0 && !queue_.empty(); --count) {
    if (Waiter& waiter = queue_.PopFront()->waiter; waiter.Claim()) waiter.Wake();
  }
  if (!queue_.empty()) timer_.StartAt(loop, now, [this, &loop] { Release(loop); });
}

}  // namespace weft::internal
