#include "weft/net/linger.h"

#include <cstddef>
#include <vector>

#include "weft/coro/cancel.h"
#include "weft/coro/fiber.h"

namespace weft::net {
namespace {

constexpr absl::Duration kMaxTime = absl::Minutes(2);
constexpr size_t kMaxBytes = size_t{64} << 20;
// The kernel has no event for "everything has arrived".
constexpr absl::Duration kCheckEvery = absl::Milliseconds(100);

}  // namespace

void Linger(Stream& stream, absl::Duration at_least) {
  const Instant earliest = Now() + at_least;
  auto finished = [&] { return Now() >= earliest && stream.Undelivered() == 0; };
  const bool already = finished();
  const Timeout limit(kMaxTime);
  if (!stream.CloseWrite().ok() || already) return;

  std::vector<char> buffer(size_t{16} << 10);
  for (size_t dropped = 0; dropped < kMaxBytes && !finished() && CheckCancelled().ok();) {
    const Timeout check(kCheckEvery);
    const absl::StatusOr<size_t> size = stream.Read(buffer);
    if (size.ok() ? *size == 0 : !check.expired()) return;
    dropped += size.value_or(0);
  }
}

}  // namespace weft::net
