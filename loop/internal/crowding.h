// Whether a loop's turns have enough results for the ring to pay. Changing over costs system calls
// for each connection, so it stays crowded for longer the more waits it would have to move.

#ifndef WEFT_LOOP_INTERNAL_CROWDING_H_
#define WEFT_LOOP_INTERNAL_CROWDING_H_

#include <cstddef>

namespace weft::internal {

class Crowding {
 public:
  bool crowded() const { return crowded_; }

  void Note(size_t results, size_t in_ring) {
    if (results == 0) return;
    heat_ += results - heat_ / kTurnsAveraged;
    if (heat_ > kCrowded * kTurnsAveraged) crowded_ = true;
    calm_turns_ = heat_ < kCalm * kTurnsAveraged ? calm_turns_ + 1 : 0;
    if (calm_turns_ >= 16 * (in_ring + 2)) crowded_ = false;
  }

 private:
  static constexpr size_t kTurnsAveraged = 8;
  static constexpr size_t kCalm = 4;  // Results in an average turn.
  static constexpr size_t kCrowded = 8;

  bool crowded_ = true;
  size_t heat_ = 0;
  size_t calm_turns_ = 0;
};

}  // namespace weft::internal

#endif  // WEFT_LOOP_INTERNAL_CROWDING_H_
