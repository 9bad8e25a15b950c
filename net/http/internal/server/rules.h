// What a server allows its clients and its handlers, in any version of HTTP.

#ifndef WEFT_NET_HTTP_INTERNAL_SERVER_RULES_H_
#define WEFT_NET_HTTP_INTERNAL_SERVER_RULES_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "weft/coro/cancel.h"
#include "weft/coro/fiber.h"
#include "weft/coro/status.h"
#include "weft/loop/instant.h"

namespace weft::http::internal {

// How long a handler runs before anything is spent on watching it, or its client.
inline constexpr absl::Duration kPrompt = absl::Milliseconds(100);

// Applies Limits::body_timeout. It restarts after each 4 KiB: if it did after each read, a trickle
// could hold the connection for good.
class BodyTimeout {
 public:
  // Calls `wait`, when `received` bytes have come so far. Empty if the time ran out.
  template <typename Wait>
  auto Run(absl::Duration limit, uint64_t received, Wait wait) -> std::optional<decltype(wait())> {
    if (limit == absl::InfiniteDuration()) {
      waited_ = absl::ZeroDuration();
      return wait();
    }
    if (received - timed_from_ >= 4096) {
      timed_from_ = received;
      waited_ = absl::ZeroDuration();
    }
    const Instant start = Now();
    const Timeout timeout(limit - waited_);
    auto result = wait();
    waited_ += Now() - start;
    if (!result.ok() && timeout.expired()) return std::nullopt;
    return result;
  }

 private:
  uint64_t timed_from_ = 0;  // Since that much of the body had come, reads have waited...
  absl::Duration waited_;    // ...for this long.
};

// What a handler may still write once it is cancelled, so that a fallback arrives but a loop ends.
class LateWrites {
 public:
  // Counts a write that is not the last, when `backlog` bytes are waiting to be sent.
  bool Allow(const absl::Status& cancelled, size_t backlog) {
    // Each timeout that expires has its own allowance, as for a heartbeat.
    if (absl::IsDeadlineExceeded(cancelled) && std::exchange(deadline_, Deadline()) != Deadline())
      Reset();
    return ++count_ <= 16 && backlog <= size_t{64} << 10;
  }
  // After a write that was not late.
  void Reset() { count_ = 0; }

 private:
  int count_ = 0;
  Instant deadline_;
};

// What a handler may write of a body that is not sent, as for HEAD.
class DroppedBody {
 public:
  // Returns whether the handler had already written too much.
  bool Add(size_t size) {
    return std::exchange(size_, size_ + std::max<size_t>(size, 1024)) > size_t{1} << 20;
  }

 private:
  size_t size_ = 0;
};

// For the Date header. It is good until the fiber next waits.
std::string_view CurrentDate();

// What a write gives after an abort or a dismissal.
inline absl::Status Ended() {
  return FromDependency(absl::CancelledError("the client has left, or wants no body"));
}

}  // namespace weft::http::internal

#endif  // WEFT_NET_HTTP_INTERNAL_SERVER_RULES_H_
