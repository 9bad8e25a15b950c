#include "weft/coro/mutex.h"

#include <iterator>
#include <utility>

#include "weft/coro/internal/sync/waiting.h"
#include "weft/coro/waiter.h"
#include "weft/loop/support/spinner.h"
#include "weft/queue/require.h"

namespace weft {

using internal::Caller;
using internal::QueuedWait;
using internal::WaitingCall;
using internal::Wakeups;

namespace {

constexpr size_t kHandOffsInOrder = 256;
// How many waiters of other loops one Unlock looks past.
constexpr int kMaxLooks = 16;
constexpr int kMaxPauses = 64;

}  // namespace

struct Mutex::Request : QueuedWait {
  const Loop* loop = Loop::Current();
  const void* thread = __builtin_thread_pointer();
  bool may_overtake = false;
};

bool Mutex::Take() {
  State free = kFree;
  return state_.compare_exchange_strong(free, kHeld, std::memory_order_acquire,
                                        std::memory_order_relaxed);
}

void Mutex::Lock() ABSL_NO_THREAD_SAFETY_ANALYSIS {
  const WaitingCall waiting;
  if (!Take()) LockSlowly();
  users_.NoteCaller();
  holders_thread_.store(__builtin_thread_pointer(), std::memory_order_relaxed);
  owner_.store(Caller(), std::memory_order_relaxed);
}

[[gnu::noinline]] void Mutex::LockSlowly() {
  WEFT_REQUIRE(owner_.load(std::memory_order_relaxed) != Caller(),
               "a mutex cannot be locked twice");
  Request request;
  // A holder on another core usually lets go sooner than a hand-off could reach this one. Looking
  // seldom lets it keep the cache line, and so finish several turns of its own.
  for (int pauses = 8; pauses <= kMaxPauses; pauses *= 2) {
    if (holders_thread_.load(std::memory_order_relaxed) == request.thread) break;
    support::Spinner::Relax(pauses);
    if (state_.load(std::memory_order_relaxed) == kFree && Take()) return;
  }
  users_.NoteCaller();
  internal::Lock lock(queue_mutex_);
  for (State state = state_.load(std::memory_order_relaxed); state != kQueued;) {
    if (!state_.compare_exchange_weak(state, state == kFree ? kHeld : kQueued,
                                      std::memory_order_acquire))
      continue;
    if (state == kFree) return;
    break;
  }
  request.may_overtake = hand_offs_ >= kHandOffsInOrder;
  const auto queueing = users_.StandInLine();
  Waiter waiter("mutex");
  request.waiter = &waiter;
  requests_.PushBack(request);
  lock.unlock();
  waiter.WaitUntilWoken();
}

bool Mutex::TryLock() ABSL_NO_THREAD_SAFETY_ANALYSIS {
  if (!Take()) return false;
  holders_thread_.store(__builtin_thread_pointer(), std::memory_order_relaxed);
  owner_.store(Caller(), std::memory_order_relaxed);
  return true;
}

void Mutex::Unlock() ABSL_NO_THREAD_SAFETY_ANALYSIS {
  AssertHeld();
  owner_.store(nullptr, std::memory_order_relaxed);
  State held = kHeld;
  if (state_.load(std::memory_order_relaxed) == kQueued ||
      !state_.compare_exchange_strong(held, kFree, std::memory_order_release,
                                      std::memory_order_relaxed))
    PassOn();
}

[[gnu::noinline]] void Mutex::PassOn() {
  internal::Lock lock(queue_mutex_);
  Request& next = ChooseNext();
  next.Unlink();
  if (requests_.empty()) {
    state_.store(kHeld, std::memory_order_relaxed);
    hand_offs_ = 0;
    keeper_ = nullptr;
  }
  holders_thread_.store(next.thread, std::memory_order_relaxed);
  lock.unlock();
  next.waiter->Wake();
}

// Passing it to another loop takes ten times as long as to this one. No waiter ever leaves the
// queue by itself, so `passed_over_` holds until one is taken from the front.
Mutex::Request& Mutex::ChooseNext() {
  const Loop* const here = Loop::Current();
  if (++hand_offs_ > kHandOffsInOrder && here != nullptr) {
    if (std::exchange(keeper_, here) != here) {
      keepers_turn_ = here->turns();
      passed_over_ = requests_.end();
    }
    for (int looks = 0; looks < kMaxLooks && keepers_turn_ == here->turns(); ++looks) {
      const auto next = std::next(passed_over_);
      if (next == requests_.end()) break;
      auto& request = static_cast<Request&>(*next);
      if (!request.may_overtake) break;
      if (request.loop == here) return request;
      passed_over_ = next;
    }
  }
  keeper_ = nullptr;
  return static_cast<Request&>(*requests_.front());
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
    if (!waiting.WaitIn(waits_, wait, lock, "condition variable"))
      status = waiting.status(internal::WaitKind::kCondition);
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

}  // namespace weft
