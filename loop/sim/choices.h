// The one source of a simulation's choices. Each concern has a stream of its own, so that one more
// packet does not change what the test draws. It is integer arithmetic of Weft's own, so that every
// build draws the same.
//
// Threads: the world's.

#ifndef WEFT_LOOP_SIM_CHOICES_H_
#define WEFT_LOOP_SIM_CHOICES_H_

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "absl/time/time.h"

namespace weft::sim {

enum class Concern : uint8_t {
  // These follow from the seed alone.
  kTest,     // Simulation::Random.
  kProgram,  // Host::Random.
  kPlan,     // Which faults there are.
  // These also follow from the variation, so that the same faults can be tried at other moments.
  kOrder,  // Of loops, fibers and jobs.
  kNetwork,
  kDisk,
  kPace,  // When each fault comes.
};

class Choices {
 public:
  explicit Choices(uint64_t seed, uint64_t variation = 0) : seed_(seed) {
    for (size_t i = 0; i < streams_.size(); ++i)
      streams_[i] =
          Mix(Mix(Mix(seed) + i) + (static_cast<Concern>(i) > Concern::kPlan ? variation : 0));
  }

  // What kPlan gives next then depends only on the seed and `key`, whatever was drawn before.
  void Plan(uint64_t key) { StreamOf(Concern::kPlan) = Mix(Mix(~seed_) + key); }

  uint64_t Bits(Concern concern) { return Recorded(Next(concern)); }
  uint64_t Below(Concern concern, uint64_t bound) {
    return bound <= 1 ? 0 : Recorded(Next(concern) % bound);
  }
  bool Chance(Concern concern, double probability) {
    return probability > 0 &&
           Recorded(static_cast<double>(Next(concern) >> 11) < probability * 0x1p53) != 0;
  }
  absl::Duration Between(Concern concern, absl::Duration low, absl::Duration high) {
    if (high <= low) return low;
    return low + absl::Nanoseconds(
                     static_cast<int64_t>(Below(concern, absl::ToInt64Nanoseconds(high - low))));
  }
  // As Between, but each doubling of `low`, which is positive, is as likely as any other.
  absl::Duration AnyScale(Concern concern, absl::Duration low, absl::Duration high) {
    const auto ratio = static_cast<uint64_t>(std::max<int64_t>(high / low, 1));
    low *= int64_t{1} << Below(concern, std::bit_width(ratio));
    return Between(concern, std::min(low, high), std::min(2 * low, high));
  }

  // Of every choice so far, in order. Two runs of one seed that disagree on it are not repeatable.
  uint64_t digest() const { return digest_; }

 private:
  static constexpr uint64_t kStep = 0x9e3779b97f4a7c15;

  // SplitMix64.
  static uint64_t Mix(uint64_t bits) {
    bits += kStep;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
  }
  uint64_t& StreamOf(Concern concern) { return streams_[static_cast<size_t>(concern)]; }
  uint64_t Next(Concern concern) { return Mix(StreamOf(concern) += kStep); }
  uint64_t Recorded(uint64_t choice) {
    digest_ = (digest_ + choice + 1) * kStep;
    return choice;
  }

  const uint64_t seed_;
  std::array<uint64_t, static_cast<size_t>(Concern::kPace) + 1> streams_;
  uint64_t digest_ = 0;
};

}  // namespace weft::sim

#endif  // WEFT_LOOP_SIM_CHOICES_H_
