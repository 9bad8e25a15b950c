#include "weft/loop/sim/sim_backend.h"

#include <algorithm>

namespace weft::sim {
namespace {

constexpr int64_t kNanosPerClockRead = 20;
constexpr int64_t kNanosPerTurn = 1000;
// io_uring answers in a later turn even when it need not wait, so programs must allow for that.
constexpr double kChanceOfLateAnswer = 0.25;

}  // namespace

Instant SimBackend::Now() {
  host_->world().Spend(kNanosPerClockRead);
  return host_->world().now();
}

IoResult SimBackend::Start(Operation& operation) {
  const IoRequest& request = RequestOf(operation);
  if (request.descriptor == nullptr) return Errno{host_->AllowReal("a wait on a raw descriptor")};
  if (&request.descriptor->host() != host_.get()) {
    return Errno{host_->AllowReal("a real descriptor, or a socket of another host")};
  }
  host_->NoteStart(request);
  const IoResult result = host_->Attempt(request);
  if (result.error() == kPending) {
    host_->SetRetry(request, [this, &operation] {
      const IoResult outcome = host_->Attempt(RequestOf(operation));
      if (outcome.error() != kPending) Complete(operation, outcome);
    });
  } else if (host_->world().choices().Chance(Concern::kOrder, kChanceOfLateAnswer)) {
    Complete(operation, result);
  } else {
    host_->NoteResult(request, result);
    return result;
  }
  return Errno{kPending};
}

void SimBackend::Complete(Operation& operation, IoResult result) {
  host_->SetRetry(RequestOf(operation), {});
  host_->NoteResult(RequestOf(operation), result);
  Finish(operation, result);
  ++completions_;
}

void SimBackend::Wait(Instant deadline) {
  World& world = host_->world();
  const size_t before = completions_;
  world.Spend(kNanosPerTurn);
  world.AdvanceTo(world.now());
  while (completions_ == before && world.now() < deadline && !woken_.exchange(false)) {
    const Instant next = std::min(world.NextEvent(), deadline);
    if (next != Instant::Never()) {
      world.AdvanceTo(next);
    } else {
      woken_.wait(false);  // Only another thread's post can happen now.
    }
  }
}

void SimBackend::Wake() {
  woken_ = true;
  woken_.notify_one();
}

}  // namespace weft::sim
