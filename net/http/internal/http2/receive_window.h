// Flow control for what one HTTP/2 stream receives: how large its window should be, and when the
// peer is due more credit. The window bounds the stream's unread input and the peer's credit
// together.
//
// Only streams' windows are back-pressure. The connection's is given back on receipt, so that a
// stalled stream cannot hold up another.

#ifndef WEFT_NET_HTTP_INTERNAL_HTTP2_RECEIVE_WINDOW_H_
#define WEFT_NET_HTTP_INTERNAL_HTTP2_RECEIVE_WINDOW_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "absl/time/time.h"
#include "weft/coro/fiber.h"
#include "weft/loop/instant.h"

namespace weft::http::internal {

class ReceiveWindow {
 public:
  // Enough for 1 Gbit/s with 50 ms of delay, although credit goes back in halves.
  static constexpr size_t kMaxSize = size_t{16} << 20;

  ReceiveWindow() = default;
  ReceiveWindow(size_t first_size, Instant now) : first_size_(first_size), judged_at_(now) {}

  size_t size() const { return first_size_ + growth_; }
  size_t first_size() const { return first_size_; }
  size_t growth() const { return growth_; }
  void Grow(size_t more) { growth_ += more; }
  // Shrinks it as near to `wanted` as its first size allows, and returns by how much.
  size_t ShrinkTo(size_t wanted) {
    const size_t less = std::min(growth_, size() - std::min(size(), wanted));
    growth_ -= less;
    return less;
  }

  // Counts bytes that have left the window, and returns whether the peer is due credit for them.
  bool Consume(size_t bytes) {
    consumed_ += bytes;
    if (consumed_ < size() / 2) return false;
    consumed_ = 0;
    return true;
  }

  // How much it should grow for a reader that has taken all `received` bytes, and is about to ask
  // for `expected` more. At most `left` can still come. Only a peer that has quickly filled half of
  // the window is held back by it.
  size_t GrowthWanted(uint64_t received, uint64_t expected, uint64_t left) {
    if (received - judged_received_ < size() / 2) return 0;
    judged_received_ = received;
    const Instant now = Now();
    if (now - std::exchange(judged_at_, now) >= kLongestRoundTrip) return 0;
    // Credit goes back in halves, so it takes twice as much to keep the peer sending.
    const uint64_t useful =
        std::max<uint64_t>(8 * size(), 2 * std::min<uint64_t>(expected, kMaxSize));
    const auto wanted = std::min<uint64_t>({useful, left, kMaxSize});
    return wanted - std::min<uint64_t>(wanted, size());
  }

  // Called about once a second: the size that would do for the peer's rate since the last call.
  size_t SizeInUse(uint64_t received) {
    return 2 * (received - std::exchange(sampled_received_, received));
  }

 private:
  // A peer that takes longer than this to fill half of a window is not held back by it.
  static constexpr absl::Duration kLongestRoundTrip = absl::Milliseconds(500);

  size_t first_size_ = 0;
  size_t growth_ = 0;
  size_t consumed_ = 0;  // Since the peer was last given credit.
  Instant judged_at_;
  uint64_t judged_received_ = 0;
  uint64_t sampled_received_ = 0;
};

}  // namespace weft::http::internal

#endif  // WEFT_NET_HTTP_INTERNAL_HTTP2_RECEIVE_WINDOW_H_
