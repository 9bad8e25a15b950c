// Event, Semaphore, Mutex, ConditionVariable and Once.

#include <cstdint>
#include <iterator>
#include <optional>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "weft/coro/event.h"
#include "weft/coro/fiber.h"
#include "weft/coro/internal/scheduler/meter.h"
#include "weft/coro/internal/sync/waiting.h"
#include "weft/coro/mutex.h"
#include "weft/coro/once.h"
#include "weft/coro/semaphore.h"
#include "weft/loop/support/spinner.h"

namespace weft {

using internal::QueuedWait;
using internal::WaitingCall;
using internal::Wakeups;

namespace {

constexpr size_t kHandOffsInOrder = 256;
// How many waiters of other loops one Unlock looks past.
constexpr int kMaxLooks = 16;
constexpr int kMaxPauses = 32;

}  // namespace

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
  request.loop = Loop::Current();
  request.may_overtake = hand_offs_ >= kHandOffsInOrder;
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
  // A holder on another loop usually lets go sooner than a hand-off could reach this one. Looking
  // seldom lets it keep the cache line, and so finish several turns of its own.
  const Loop* const here = Loop::Current();
  for (int pauses = 8; pauses <= kMaxPauses; pauses *= 2) {
    const Loop* const holder = holders_loop_.load(std::memory_order_relaxed);
    if (holder == nullptr || holder == here) break;
    for (int i = 0; i < pauses; ++i) support::Spinner::Relax();
  }
  internal::CancelBlock shield{.shield = true, .absolute = true};
  if (fiber != nullptr) fiber->Push(shield);
  permit_.Acquire(1, "mutex").IgnoreError();
  if (fiber != nullptr) fiber->Pop(shield);
  holders_loop_.store(here, std::memory_order_relaxed);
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
  Wakeups wakeups;
  const std::lock_guard lock(permit_.mutex_);
  if (!permit_.requests_.empty()) return PassOn(wakeups);
  holders_loop_.store(nullptr, std::memory_order_relaxed);
  permit_.available_ = 1;
  permit_.hand_offs_ = 0;
  keeper_ = nullptr;
}

// Passing it to another loop takes ten times as long as to this one. No waiter ever leaves the
// queue by itself, so `passed_over_` holds until one is taken from the front.
void Mutex::PassOn(Wakeups& wakeups) {
  List<QueuedWait>& waits = permit_.requests_;
  const Loop* const here = Loop::Current();
  if (++permit_.hand_offs_ > kHandOffsInOrder && here != nullptr) {
    if (std::exchange(keeper_, here) != here) {
      keepers_turn_ = here->turns();
      passed_over_ = waits.end();
    }
    for (int looks = 0; looks < kMaxLooks && keepers_turn_ == here->turns(); ++looks) {
      const auto next = std::next(passed_over_);
      if (next == waits.end()) break;
      auto& request = static_cast<Semaphore::Request&>(*next);
      if (!request.may_overtake) break;
      if (request.loop == here) return static_cast<void>(wakeups.Claim(request));
      passed_over_ = next;
    }
  }
  keeper_ = nullptr;
  holders_loop_.store(static_cast<Semaphore::Request*>(wakeups.ClaimFirst(waits))->loop,
                      std::memory_order_relaxed);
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
