// Event, Semaphore, Mutex, ConditionVariable and Once.

#include <cstdint>
#include <optional>

#include "absl/cleanup/cleanup.h"
#include "weft/coro/event.h"
#include "weft/coro/fiber.h"
#include "weft/coro/internal/scheduler/meter.h"
#include "weft/coro/internal/sync/waiting.h"
#include "weft/coro/mutex.h"
#include "weft/coro/once.h"
#include "weft/coro/semaphore.h"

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
  return set_ || waiting.WaitIn(waits_, wait, lock, "event") ? absl::OkStatus() : waiting.status();
}

absl::Status Semaphore::Acquire(size_t count, const char* waiting_for) {
  const WaitingCall waiting;
  WEFT_RETURN_IF_ERROR(waiting.status());
  Request request;
  request.count = count;
  Wakeups wakeups;
  internal::Lock lock(mutex_);
  const internal::Fiber* const fiber = internal::current_fiber;
  const uint64_t user = fiber != nullptr && fiber->meter != nullptr ? fiber->meter->id : 0;
  user_ = user_ == kUnused || user_ == user ? user : kShared;
  if (Take(count)) return absl::OkStatus();
  std::optional<internal::Queueing> queueing;
  if (user_ == kShared && user != 0) {
    queueing.emplace();
    fiber->meter->stood_in_line = true;
  }
  if (waiting.WaitIn(requests_, request, lock, waiting_for)) return absl::OkStatus();
  Grant(wakeups);  // It may have held up smaller requests.
  return waiting.status();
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

namespace {

const void* Caller() { return InFiber() ? internal::current_fiber : __builtin_thread_pointer(); }

}  // namespace

void Mutex::Lock() ABSL_NO_THREAD_SAFETY_ANALYSIS {
  WEFT_REQUIRE(owner_.load(std::memory_order_relaxed) != Caller(),
               "a mutex cannot be locked twice");
  internal::Fiber* const fiber = internal::current_fiber;
  internal::CancelBlock shield{.shield = true, .absolute = true};
  if (fiber != nullptr) fiber->Push(shield);
  permit_.Acquire(1, "mutex").IgnoreError();
  if (fiber != nullptr) fiber->Pop(shield);
  owner_.store(Caller(), std::memory_order_relaxed);
}

bool Mutex::TryLock() ABSL_NO_THREAD_SAFETY_ANALYSIS {
  if (!permit_.TryAcquire()) return false;
  owner_.store(Caller(), std::memory_order_relaxed);
  return true;
}

void Mutex::Unlock() ABSL_NO_THREAD_SAFETY_ANALYSIS {
  AssertHeld();
  owner_.store(nullptr, std::memory_order_relaxed);
  permit_.Release();
}

void Mutex::AssertHeld() const {
  WEFT_REQUIRE(owner_.load(std::memory_order_relaxed) == Caller(),
               "the caller must hold this mutex");
}

absl::Status ConditionVariable::Wait(Mutex& mutex) {
  const WaitingCall waiting;
  WEFT_RETURN_IF_ERROR(waiting.status());
  absl::Status status;
  {
    QueuedWait wait;
    // Taken before `mutex` is released, so that no notification can fall in between.
    internal::Lock lock(mutex_);
    mutex.Unlock();
    if (!waiting.WaitIn(waits_, wait, lock, "condition variable")) status = waiting.status();
  }
  mutex.Lock();
  return status;
}

void ConditionVariable::NotifyOne() {
  Wakeups wakeups;
  const std::lock_guard lock(mutex_);
  wakeups.ClaimFirst(waits_);
}

void ConditionVariable::NotifyAll() {
  Wakeups wakeups;
  const std::lock_guard lock(mutex_);
  wakeups.ClaimAll(waits_);
}

absl::Status Once::CallInTurn(absl::FunctionRef<absl::Status()> function) {
  WEFT_REQUIRE(caller_.load(std::memory_order_relaxed) != Caller(),
               "a Once or a Lazy cannot be used by its own function");
  const absl::Status turn = turn_.Acquire();
  if (done()) return absl::OkStatus();
  WEFT_RETURN_IF_ERROR(turn);
  caller_.store(Caller(), std::memory_order_relaxed);
  const absl::Cleanup pass_on = [this] {
    caller_.store(nullptr, std::memory_order_relaxed);
    turn_.Release(done() ? SIZE_MAX : 1);  // All at once, as one of them may be on a busy loop.
  };
  WEFT_RETURN_IF_ERROR(function());
  done_.store(true, std::memory_order_release);
  return absl::OkStatus();
}

}  // namespace weft
