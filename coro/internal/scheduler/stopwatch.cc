#include "weft/coro/internal/scheduler/stopwatch.h"

namespace weft::internal {
namespace {

// Changes which stopwatch, if any, times the running fiber.
void HandOver(Fiber& self, RunTime* next) {
  if (self.stopwatch == next) return;
  const int64_t now = self.scheduler.loop().Now().nanos();
  if (self.stopwatch != nullptr) self.stopwatch->Pause(now);
  if (next != nullptr) next->Resume(now);
  self.stopwatch = next;
}

}  // namespace

void Stopwatch::BoundCall::Begin() {
  paused_ = static_cast<Stopwatch*>(current_fiber->stopwatch);
  HandOver(*current_fiber, nullptr);
}

void Stopwatch::BoundCall::End() {
  if (++paused_->bound_calls_ <= kMaxBoundCalls) HandOver(*current_fiber, paused_);
}

Stopwatch::Stopwatch() {
  fiber_.scheduler.AddStopwatch();
  HandOver(fiber_, this);
}

Stopwatch::~Stopwatch() {
  HandOver(fiber_, outer_);
  fiber_.scheduler.RemoveStopwatch();
}

int64_t Stopwatch::StopAndReadNanos() {
  HandOver(fiber_, outer_);
  return nanos;
}

}  // namespace weft::internal
