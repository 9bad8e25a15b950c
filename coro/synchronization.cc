// Event, Semaphore and Once.

#include <cstdint>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "weft/coro/event.h"
#include "weft/coro/internal/sync/waiting.h"
#include "weft/coro/once.h"
#include "weft/coro/semaphore.h"
#include "weft/coro/status.h"

namespace weft {

using internal::QueuedWait;
using internal::WaitingCall;
using internal::Wakeups;

void Event::Set() {
  Wakeups wakeups;
  const std::lock_guard lock(mutex_);
  set_ = true;
  wakeups.ClaimAll(waits_);
}

void Event::Reset() {
  const std::lock_guard lock(mutex_);
  set_ = false;
}

bool Event::is_set() const {
  const std::lock_guard lock(mutex_);
  return set_;
}

absl::Status Event::Wait() {
  const WaitingCall waiting;
  WEFT_RETURN_IF_ERROR(waiting.status());
  QueuedWait wait;
  internal::Lock lock(mutex_);
  if (set_ || waiting.WaitIn(waits_, wait, lock, "event")) return absl::OkStatus();
  return waiting.status(internal::WaitKind::kEvent);
}

absl::Status Semaphore::Acquire(size_t count) {
  const WaitingCall waiting;
  WEFT_RETURN_IF_ERROR(waiting.status());
  Request request;
  request.count = count;
  Wakeups wakeups;
  internal::Lock lock(mutex_);
  users_.NoteCaller();
  if (Take(count)) return absl::OkStatus();
  const auto queueing = users_.StandInLine();
  if (waiting.WaitIn(requests_, request, lock, "semaphore")) return absl::OkStatus();
  Grant(wakeups);  // This request may have held up smaller ones.
  return waiting.status(internal::WaitKind::kSemaphore);
}

bool Semaphore::TryAcquire(size_t count) {
  const std::lock_guard lock(mutex_);
  return Take(count);
}

void Semaphore::Release(size_t count) {
  Wakeups wakeups;
  const std::lock_guard lock(mutex_);
  WEFT_REQUIRE(!__builtin_add_overflow(available_, count, &available_), "a semaphore overflowed");
  Grant(wakeups);
}

size_t Semaphore::available() const {
  const std::lock_guard lock(mutex_);
  return available_;
}

bool Semaphore::Take(size_t count) {
  if (!requests_.empty() || available_ < count) return false;
  available_ -= count;
  return true;
}

void Semaphore::Grant(Wakeups& wakeups) {
  while (auto* request = static_cast<Request*>(requests_.front())) {
    if (request->count > available_) return;
    if (wakeups.Claim(*request)) available_ -= request->count;
  }
}

absl::Status Once::CallInTurn(absl::FunctionRef<absl::Status()> function) {
  WEFT_REQUIRE(caller_.load(std::memory_order_relaxed) != internal::Caller(),
               "a Once or a Lazy cannot be used by its own function");
  const absl::Status turn = turn_.Acquire();
  if (done()) return absl::OkStatus();
  WEFT_RETURN_IF_ERROR(turn);
  caller_.store(internal::Caller(), std::memory_order_relaxed);
  const absl::Cleanup pass_on = [this] {
    caller_.store(nullptr, std::memory_order_relaxed);
    turn_.Release(done() ? SIZE_MAX : 1);  // All at once, as one of them may be on a busy loop.
  };
  WEFT_RETURN_IF_ERROR(function());
  done_.store(true, std::memory_order_release);
  return absl::OkStatus();
}

}  // namespace weft
