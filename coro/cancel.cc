#include "weft/coro/cancel.h"

#include <atomic>
#include <mutex>

#include "weft/coro/internal/fiber/runtime_loop.h"
#include "weft/coro/internal/scheduler/brief_mutex.h"

namespace weft {

using internal::CancelReason;
using internal::RuntimeLoop;

Timeout::Timeout(absl::Duration duration) {
  const Instant now = timed_.fiber.scheduler.loop().Now();
  deadline_ = now + duration;
  Begin(now);
}

Timeout::Timeout(Instant deadline) : deadline_(deadline) {
  Begin(timed_.fiber.scheduler.loop().Now());
}

void Timeout::Begin(Instant now) {
  timed_.block.deadline = deadline_;
  timed_.fiber.Push(timed_.block);
  if (deadline_ <= now) {
    internal::Cancel(timed_.fiber, timed_.block, CancelReason::kTimedOut);
  } else if (deadline_ != Instant::Never()) {
    timer_.StartAt(timed_.fiber.scheduler.loop(), deadline_,
                   [this] { RuntimeLoop::Of(timed_.fiber).overdue().Judge(timed_); });
  }
}

void Timeout::EndDuringRound() { RuntimeLoop::Of(timed_.fiber).overdue().Remove(timed_); }

bool Timeout::expired() const { return timed_.fiber.scheduler.loop().Now() >= deadline_; }

Shield::Shield() : block_{.shield = fiber_.scheduler.shields_hold()} { fiber_.Push(block_); }

struct CancelHandle::State {
  internal::BriefMutex mutex;
  std::atomic<bool> cancelled = false;  // Written under `mutex`.
  List<CancelOn> blocks;
};

CancelHandle::CancelHandle() : state_(std::make_shared<State>()) {}

bool CancelHandle::cancelled() const { return state_->cancelled.load(std::memory_order_acquire); }

void CancelHandle::Cancel() const {
  const std::shared_ptr<State> state = state_;  // A cancelled fiber may destroy this handle.
  List<CancelOn> here;
  {
    const std::lock_guard lock(state->mutex);
    state->cancelled.store(true, std::memory_order_release);
    while (CancelOn* block = state->blocks.PopFront()) {
      internal::Scheduler& scheduler = block->fiber_.scheduler;
      if (scheduler.IsCurrent()) {
        here.PushBack(*block);
      } else {
        scheduler.loop().Post(block->cancel_task_, [block] { block->CancelHere(); });
      }
    }
  }
  while (CancelOn* block = here.PopFront()) block->CancelHere();
}

CancelOn::CancelOn(const CancelHandle& handle) : state_(handle.state_) {
  fiber_.Push(block_);
  const std::lock_guard lock(state_->mutex);
  if (state_->cancelled.load(std::memory_order_relaxed)) {
    CancelHere();
  } else {
    state_->blocks.PushBack(*this);
  }
}

CancelOn::~CancelOn() {
  fiber_.Pop(block_);
  const std::lock_guard lock(state_->mutex);
  if (!linked()) fiber_.scheduler.loop().Withdraw(cancel_task_);
  Unlink();
}

void CancelOn::CancelHere() { internal::Cancel(fiber_, block_, CancelReason::kCancelled); }

}  // namespace weft
