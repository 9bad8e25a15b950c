// What one kind of work has cost, which decides where a Spreader runs its next piece.
//
// Threads: any. Loops update it without a lock, since a lost sample does no harm. A cheap kind's is
// never written, so every core can keep it in its cache.

#ifndef WEFT_CORO_INTERNAL_FIBER_WORK_COST_H_
#define WEFT_CORO_INTERNAL_FIBER_WORK_COST_H_

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "absl/time/time.h"
#include "weft/coro/internal/fiber/offers.h"
#include "weft/coro/internal/scheduler/stopwatch.h"
#include "weft/loop/instant.h"

namespace weft::internal {

class WorkCost {
 public:
  bool is_worth_moving() const { return Get(gain_) >= kLeastGain; }
  // Whether it has been costly lately, so that every piece should be timed.
  bool is_suspect() const { return Get(gain_) > 0; }
  // Whether its pieces are usually brief, though some have lately been long.
  bool IsMixed(Instant now) const { return now < Get(long_pieces_until_) && Usual() < kLongWork; }

  // For how long a piece should wait for another loop, before it holds up cheap work.
  absl::Duration Patience() const {
    // Above this share the other loops cannot carry the work, and waiting would only lower its
    // rate.
    constexpr float kMostOftenTaken = 0.5F;
    const bool waits = Usual() >= kLongWork && Get(share_without_loop_) < kMostOftenTaken;
    return waits ? 2 * Usual() : absl::ZeroDuration();
  }

  // A piece has ended. It ran for `nanos`, apart from its calls back to its caller's loop.
  void NotePiece(int64_t nanos, int bound_calls, Instant now) {
    // With that many calls the time is not known, and may have gone mostly on them.
    const int64_t gain = bound_calls > Stopwatch::kMaxBoundCalls
                             ? -kMostGain / 4
                             : nanos - kMoveNanos - bound_calls * kBoundCallNanos;
    const int64_t total = std::clamp<int64_t>(Get(gain_) + gain, 0, kMostGain);
    Set(gain_, total);
    // This falls at once and rises slowly, so a kind that is often cheap never waits for long.
    const int64_t usual = std::min(nanos, 4 * Get(usual_nanos_) + kMoveNanos);
    Set(usual_nanos_, total > 0 ? usual : 0);
    if (absl::Nanoseconds(nanos) >= kLongWork) Set(long_pieces_until_, now + kLately);
  }

  void NoteOffer(bool found_free_loop) {
    const float share = Get(share_without_loop_);
    Set(share_without_loop_, share + ((found_free_loop ? 0.0F : 1.0F) - share) / 64);
  }

  // Makes this the record for the pieces of `whole` that have that `key`, unless it is already.
  // Until they show otherwise, they are taken to be like the rest.
  void StandFor(size_t key, const WorkCost& whole) {
    if (Get(key_) == key) return;
    Set(key_, key);
    Set(gain_, std::min(Get(whole.gain_), 10 * kLeastGain));
    Set(usual_nanos_, Get(whole.usual_nanos_));
    Set(long_pieces_until_, Get(whole.long_pieces_until_));
    Set(share_without_loop_, 0.0F);
  }

 private:
  // What moving a piece costs in delay, and what each call back to its own loop then adds.
  static constexpr int64_t kMoveNanos = 40'000;
  static constexpr int64_t kBoundCallNanos = 15'000;
  // A page fault or two must not make a kind move.
  static constexpr int64_t kLeastGain = 1'000'000;
  // A kind that has turned cheap comes back after 2,500 pieces at most.
  static constexpr int64_t kMostGain = 2'500 * kMoveNanos;

  template <typename T>
  static T Get(const std::atomic<T>& value) {
    return value.load(std::memory_order_relaxed);
  }
  template <typename T>
  static void Set(std::atomic<T>& value, T to) {
    if (Get(value) != to) value.store(to, std::memory_order_relaxed);
  }

  absl::Duration Usual() const { return absl::Nanoseconds(Get(usual_nanos_)); }

  // The time that recent pieces have taken beyond what moving them would cost.
  std::atomic<int64_t> gain_ = 0;
  std::atomic<int64_t> usual_nanos_ = 0;
  std::atomic<Instant> long_pieces_until_ = Instant::Past();
  std::atomic<size_t> key_ = 0;
  // Of the recent offers, those for which no other loop was free.
  std::atomic<float> share_without_loop_ = 0;
};

}  // namespace weft::internal

#endif  // WEFT_CORO_INTERNAL_FIBER_WORK_COST_H_
