// The fibers that may start on any loop, and that no loop has taken yet. offers.pml is a model of
// the hand-over.
//
// An offer goes straight to a free loop if there is one, and that loop alone is woken. Otherwise it
// waits in its own loop's queue. A loop that has finished running its fibers takes the oldest of
// its own offers or, if it has none, the oldest of another loop's. A loop that sleeps touches
// nothing, and no loop polls.
//
// Free loops are tried from the highest number down, so light use settles on the last few loops.
//
// Threads: a Seat is for its loop's thread, except where a method says otherwise.

#ifndef WEFT_CORO_INTERNAL_FIBER_OFFERS_H_
#define WEFT_CORO_INTERNAL_FIBER_OFFERS_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/time/time.h"
#include "weft/coro/internal/scheduler/fiber_record.h"
#include "weft/coro/internal/scheduler/scheduler.h"
#include "weft/loop/instant.h"
#include "weft/loop/loop.h"
#include "weft/loop/timer.h"
#include "weft/queue/list.h"

namespace weft::internal {

// An offered fiber that runs this long without waiting delays its loop's other work noticeably.
inline constexpr absl::Duration kLongWork = absl::Milliseconds(1);
// A loop that has had some kind of work is expected to have more of it for this long.
inline constexpr absl::Duration kLately = absl::Seconds(2);

class Seat;

// What the loops of one runtime share.
class Offers {
 private:
  friend class Seat;

  std::vector<Seat*> seats_;  // Complete before any loop runs.
  // How many seats have offers. Each loop reads this after each phase, so it has a cache line of
  // its own, and changes only when a queue ceases or begins to be empty.
  alignas(64) std::atomic<size_t> queues_in_use_ = 0;
};

// One loop's part.
class Seat {
 public:
  Seat(Offers& offers, Scheduler& scheduler);
  ~Seat() { Stop(); }

  // `fiber` was created on this loop, by one of its fibers. This loop leaves it to the others until
  // `not_here_before`, and the caller sees that LookSoon is called then. Returns whether another
  // loop was free to take it.
  bool Offer(Fiber& fiber, Instant not_here_before);
  // Has the loop look for an offer at the end of this turn or the next.
  void LookSoon();
  // For when the runtime's fibers have all ended.
  void Stop();

  void OnPhaseBegin() {
    if (state_.load(std::memory_order_relaxed) == State::kFree) Occupy(State::kBusy);
  }
  void OnPhaseEnd(Instant now);
  // Called by a fiber that this loop has taken, as it ends.
  void OnTakenFiberEnd();

  // Until this time, some other loop's present work may yet prove to be brief.
  Instant WhenOthersCountAsHeld(Instant now) const;

  // From any thread: whether the loop has lately been held by a fiber that it took.
  bool DoesLongWork(Instant now) const;

 private:
  // Only the loop itself leaves kBusy and kReserved. Whoever takes it out of kFree may give it one
  // fiber.
  enum class State : uint8_t { kBusy, kFree, kReserved };

  void Look();
  void StartOwn(bool is_busy, Instant now);
  void BecomeFree();
  void Steal(Instant now);
  Seat* FindVictim(Instant now);
  // Hands this loop's oldest offer to a free loop, if there are both.
  bool PassOn(Instant now);
  // Finds another loop that is free and that `suits`, and reserves it.
  Seat* Reserve(absl::FunctionRef<bool(const Seat&)> suits) const;
  void Start(Fiber& fiber);

  // From any thread.
  // Returns whether the loop was free.
  bool Occupy(State state) {
    State expected = State::kFree;
    return state_.compare_exchange_strong(expected, state);
  }
  // Removes the oldest offer that this loop itself may start at `time`. Null if there is none.
  Fiber* Pop(Instant time);
  // With the mutex.
  void Remove(Fiber& fiber);
  // Has this loop, which the caller has reserved, start the fiber.
  void Hand(Fiber& fiber);
  bool MayTakeFrom(const Seat& owner, Instant now) const;
  size_t TakenLately(Instant now) const;

  Offers& offers_;
  Scheduler& scheduler_;
  Task look_;
  Timer lead_lapses_;
  bool look_due_ = false;
  int looks_put_off_ = 0;
  Instant first_put_off_;
  size_t batch_ = 1;                // How many of its own offers it starts at once.
  size_t taken_ = 0;                // Fibers that this loop has taken, and that have not ended.
  bool taken_fiber_ended_ = false;  // In this phase.

  alignas(64) std::mutex mutex_;  // Guards `queue_`, and writes of `has_offers_`.
  // An offer is not yet among any scheduler's fibers, so the queue borrows that link.
  List<Fiber, AliveTag> queue_;
  std::atomic<bool> others_took_some_ = false;  // Since this loop last started its own.
  alignas(64) std::atomic<bool> has_offers_ = false;

  alignas(64) std::atomic<State> state_ = State::kFree;
  // Only this loop writes the rest.
  std::atomic<size_t> taken_lately_ = 0;  // Of `taken_`, those since the count began.
  std::atomic<Instant> count_began_ = Instant::Past();
  std::atomic<Instant> long_work_until_ = Instant::Past();
};

}  // namespace weft::internal

#endif  // WEFT_CORO_INTERNAL_FIBER_OFFERS_H_
