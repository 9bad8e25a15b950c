#include "weft/coro/cancel.h"

#include <atomic>
#include <mutex>

#include "weft/coro/internal/brief_mutex.h"
#include "weft/coro/internal/scheduler.h"

namespace weft {

using internal::CancelReason;

Timeout::Timeout(absl::Duration duration) {
  const Instant now = fiber_.scheduler.loop().Now();
  deadline_ = now + duration;
  Begin(now);
}

Timeout::Timeout(Instant deadline) : deadline_(deadline) { Begin(fiber_.scheduler.loop().Now()); }

void Timeout::Begin(Instant now) {
  block_.deadline = deadline_;
  fiber_.Push(block_);
  auto expire = [this] { internal::Cancel(fiber_, block_, CancelReason::kTimedOut); };
  if (deadline_ <= now) {
    expire();
  } else if (deadline_ != Instant::Never()) {
    timer_.StartAt(fiber_.scheduler.loop(), deadline_, expire);
  }
}

bool Timeout::expired() const { return fiber_.scheduler.loop().Now() >= deadline_; }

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
