// Counts the frames with which an HTTP/2 peer costs this end work and achieves nothing. nghttp2 has
// rate limits of its own, but they read the real clock, which would keep a seed from replaying.
//
// Every frame but DATA with a payload spends from an allowance. A frame that turns out to be useful
// is refunded, and frames that this end sends, and the passing of time, add to the allowance.

#ifndef WEFT_NET_HTTP_INTERNAL_HTTP2_ABUSE_GUARD_H_
#define WEFT_NET_HTTP_INTERNAL_HTTP2_ABUSE_GUARD_H_

#include <algorithm>
#include <cstdint>
#include <utility>

#include "absl/time/time.h"
#include "weft/loop/instant.h"

namespace weft::http::internal {

class AbuseGuard {
 public:
  AbuseGuard(uint32_t max_streams, Instant now)
      : allowance_((kBurst + 2 * int64_t{max_streams}) * kFrame), refilled_at_(now) {}

  void OnFrame() { allowance_ -= kFrame; }
  void OnUsefulFrame() { allowance_ += kFrame; }
  // Cancelling a request is ordinary, and costs no more than answering it. But a request that is
  // reset before any handler saw it takes no turn among the handlers, so nothing else slows a flood
  // of those.
  void OnReset(bool was_started) { allowance_ += was_started ? kFrame : kFrame - 1; }
  // Headers or data may be answered with two WINDOW_UPDATEs, a PING and an RST_STREAM.
  void OnSent() { allowance_ += 4 * kFrame; }

  // After each read: whether its frames came to more than the allowance.
  bool Overspent(Instant now) {
    if (allowance_ >= 0) return false;
    const absl::Duration passed = now - std::exchange(refilled_at_, now);
    allowance_ += std::min(passed / kBetweenFrames, kBurst) * kFrame;
    if (allowance_ >= 0) return false;
    allowance_ = 0;
    return true;
  }

 private:
  static constexpr int64_t kFrame = 16;  // The allowance is in sixteenths of a frame.
  static constexpr int64_t kBurst = 1000;
  static constexpr absl::Duration kBetweenFrames = absl::Milliseconds(10);

  int64_t allowance_;
  Instant refilled_at_;
};

}  // namespace weft::http::internal

#endif  // WEFT_NET_HTTP_INTERNAL_HTTP2_ABUSE_GUARD_H_
