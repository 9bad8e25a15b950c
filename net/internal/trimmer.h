// Gives memory back each time that a crowd of connections has fallen to half, until none is left.
// This needs no timer while the number is steady.
//
// Threads: Opened from the fiber that accepts, and Closed from any.

#ifndef WEFT_NET_INTERNAL_TRIMMER_H_
#define WEFT_NET_INTERNAL_TRIMMER_H_

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "weft/coro/cancel.h"
#include "weft/coro/event.h"
#include "weft/coro/fiber.h"
#include "weft/coro/scope.h"
#include "weft/coro/trim.h"

namespace weft::net::internal {

class Trimmer {
 public:
  // The first crowd starts a fiber in `scope`, which runs until `stop` is cancelled.
  void Opened(Scope& scope, const CancelHandle& stop) {
    const int64_t open = ++open_;
    if (open < kCrowd) return;
    if (open / 2 > mark_) mark_ = open / 2;
    if (!started_) started_ = scope.Spawn({.name = "trim"}, [this, stop] { Run(stop); }).ok();
  }

  void Closed() {
    if (--open_ <= mark_) fell_.Set();
  }

 private:
  static constexpr int64_t kCrowd = 256;
  static constexpr int64_t kNoCrowd = INT64_MIN;

  void Run(const CancelHandle& stop) {
    const CancelOn block(stop);
    while (fell_.Wait().ok() && Sleep(absl::Seconds(1)).ok()) {
      fell_.Reset();
      // Only another crowd raises the mark, so a few clients that come and go cannot keep this up.
      const int64_t left = std::min<int64_t>(open_, mark_);
      mark_ = left > 0 ? left / 2 : kNoCrowd;
      TrimMemory().IgnoreError();
    }
  }

  std::atomic<int64_t> open_ = 0;         // A connection may close before it is counted as open.
  std::atomic<int64_t> mark_ = kNoCrowd;  // The next trim is due when this few are open.
  bool started_ = false;
  Event fell_;
};

}  // namespace weft::net::internal

#endif  // WEFT_NET_INTERNAL_TRIMMER_H_
