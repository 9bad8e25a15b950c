// Counts the frames with which an HTTP/2 peer costs this end work and achieves nothing. nghttp2 has
// rate limits of its own, but they read the real clock, which would keep a seed from replaying.
//
// Every frame but DATA with a payload spends from an allowance. A frame that turns out to be useful
// is refunded, and frames that this end sends, and the passing of time, add to the allowance.

#ifndef WEFT_NET_HTTP_INTERNAL_HTTP2_ABUSE_GUARD_H_
#define WEFT_NET_HTTP_INTERNAL_HTTP2_ABUSE_GUARD_H_

#include <algorithm>
#include <cstddef>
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
  // Cancelling a request is ordinary. If its handler has started, the limit on running handlers
  // bounds the work, and the RST_STREAM is refunded. If not, it costs a sixteenth of a frame.
  void OnReset(bool was_started) { allowance_ += was_started ? kFrame : kFrame - 1; }
  // A frame of headers or data may be answered with a PING, an RST_STREAM and two WINDOW_UPDATEs.
  // Some clients, such as Go's, also return credit every few kilobytes.
  void OnSent(size_t size) {
    const int64_t answers = 4 + static_cast<int64_t>(size / 512);
    allowance_ = std::min(allowance_ + answers * kFrame, kMostSaved * kFrame);
  }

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
  static constexpr int64_t kMostSaved = 100'000;  // Enough to answer 50 MB that are on their way.
  static constexpr absl::Duration kBetweenFrames = absl::Milliseconds(10);

  int64_t allowance_;
  Instant refilled_at_;
};

}  // namespace weft::http::internal

#endif  // WEFT_NET_HTTP_INTERNAL_HTTP2_ABUSE_GUARD_H_
