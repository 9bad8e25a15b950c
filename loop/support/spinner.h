// Waits by spinning, where that has lately been quicker than sleeping and being woken.
//
// Each spin that comes to nothing doubles the number of waits that then sleep at once. So a thread
// that is lightly loaded, or that shares its core with the one it waits for, almost never spins.

#ifndef WEFT_LOOP_SUPPORT_SPINNER_H_
#define WEFT_LOOP_SUPPORT_SPINNER_H_

#include <algorithm>
#include <chrono>

namespace weft::support {

class Spinner {
 public:
  // Longer than a wake-up takes, or two threads could never get each other to stop sleeping.
  static constexpr std::chrono::microseconds kLimit{20};
  static constexpr int kMaxSkipped = 511;

  // Asked once for each wait.
  bool Worthwhile() {
    if (to_skip_ == 0) return true;
    --to_skip_;
    return false;
  }

  // Returns whether `ready()` became true in time.
  template <typename Ready>
  bool SpinUntil(Ready ready) {
    for (const auto end = Clock::now() + kLimit; !ready(); Relax()) {
      if (Clock::now() >= end) return Failed();
    }
    return Succeeded();
  }

  // The same for a microsecond or two, with that many pauses before each look.
  template <typename Ready>
  bool SpinBriefly(int pauses, Ready ready) {
    for (int paused = 0; paused < kBriefPauses; paused += pauses) {
      Relax(pauses);
      if (ready()) return Succeeded();
    }
    return Failed();
  }

  // Steps of a spin, which let the core's other thread run.
  static void Relax(int pauses = 1) {
    while (pauses-- > 0) {
#ifdef __x86_64__
      __builtin_ia32_pause();
#else
      asm volatile("yield");
#endif
    }
  }

 private:
  using Clock = std::chrono::steady_clock;

  static constexpr int kBriefPauses = 64;

  bool Failed() {
    to_skip_ = back_off_ = std::min(2 * back_off_ + 2, kMaxSkipped);
    return false;
  }
  bool Succeeded() {
    back_off_ = back_off_ * 3 / 4;
    return true;
  }

  int back_off_ = 0;
  int to_skip_ = 0;
};

}  // namespace weft::support

#endif  // WEFT_LOOP_SUPPORT_SPINNER_H_
