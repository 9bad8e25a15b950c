// Has malloc return its free memory after a crowd of connections has left. By itself it returns
// only what lies at the end of a heap. This needs no timer while the number is steady.
//
// Threads: Opened from the fiber that accepts, and Closed from any.

#ifndef WEFT_NET_INTERNAL_TRIMMER_H_
#define WEFT_NET_INTERNAL_TRIMMER_H_

#include <malloc.h>

#include <atomic>
#include <cstdint>

#include "weft/coro/cancel.h"
#include "weft/coro/event.h"
#include "weft/coro/fiber.h"
#include "weft/coro/offload.h"
#include "weft/coro/scope.h"

namespace weft::net::internal {

class Trimmer {
 public:
  // The first crowd starts a fiber in `scope`, which runs until `stop` is cancelled.
  void Opened(Scope& scope, const CancelHandle& stop) {
    if (const int64_t open = ++open_; open > peak_) peak_ = open;
    if (started_ || peak_ < kCrowd) return;
    started_ = scope.Spawn({.name = "trim"}, [this, stop] { Run(stop); }).ok();
  }

  void Closed() {
    if (--open_ <= peak_ / 2 && peak_ >= kCrowd) fell_.Set();
  }

 private:
  static constexpr int64_t kCrowd = 256;

  void Run(const CancelHandle& stop) {
    const CancelOn block(stop);
    while (fell_.Wait().ok() && Sleep(absl::Seconds(1)).ok()) {
      fell_.Reset();
      peak_ = open_.load();
      Offload([] { malloc_trim(0); }, Lane::kSlow).IgnoreError();
    }
  }

  std::atomic<int64_t> open_ = 0;  // A connection may close before it is counted as open.
  std::atomic<int64_t> peak_ = 0;  // Since the last trim.
  bool started_ = false;
  Event fell_;
};

}  // namespace weft::net::internal

#endif  // WEFT_NET_INTERNAL_TRIMMER_H_
