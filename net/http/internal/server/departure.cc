#include "weft/net/http/internal/server/departure.h"

#include <cstddef>
#include <cstdint>

#include "absl/time/time.h"
#include "weft/coro/fiber.h"
#include "weft/coro/stream.h"

namespace weft::http::internal {
namespace {

// Beyond this much unread input the end cannot be read, so the socket is asked from time to time.
constexpr size_t kMaxReadAhead = size_t{64} << 10;
// Also keeps this fiber from competing with a handler that is reading a long body.
constexpr absl::Duration kBetweenReads = absl::Milliseconds(100);
// A half-close looks just like a close, so the handler gets this long to answer.
constexpr absl::Duration kHalfCloseGrace = absl::Milliseconds(750);

}  // namespace

bool AwaitDeparture(Wire& wire) {
  const Stream& stream = wire.stream();
  while (stream.StateOfPeer() == PeerState::kOpen) {
    if (wire.input().size() < kMaxReadAhead && !wire.Fill().value_or(false)) break;
    if (!Sleep(kBetweenReads).ok()) return false;
  }
  // Writing to a client that has really closed brings a reset.
  while (BeginWait().ok() && stream.StateOfPeer() != PeerState::kGone) {
    const uint64_t before = wire.activity();
    if (Sleep(kHalfCloseGrace).ok() && wire.activity() == before && !wire.writing()) break;
  }
  return BeginWait().ok();
}

}  // namespace weft::http::internal
