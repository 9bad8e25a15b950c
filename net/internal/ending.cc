#include "weft/net/internal/ending.h"

#include <cstddef>
#include <cstdint>
#include <utility>

#include "weft/coro/cancel.h"
#include "weft/coro/fiber.h"
#include "weft/coro/status.h"
#include "weft/net/internal/shard.h"
#include "weft/net/linger.h"

namespace weft::net::internal {
namespace {

// So that a client which has stopped reading cannot keep a handler that has returned.
constexpr absl::Duration kStalledClient = absl::Seconds(10);
constexpr absl::Duration kLongestLinger = absl::Minutes(2);
// Serve lingers before closing a socket with more unsent bytes than this: they take long enough to
// send that late input from the client could reset the connection first.
constexpr size_t kLongTail = size_t{16} << 10;

absl::Status SendStranded(SocketStream& stream) {
  if (!stream.has_stranded()) return absl::OkStatus();
  const Timeout timeout(kStalledClient);
  return stream.SendStranded();
}

// Input that is unread at the close, or comes later, makes the kernel drop what it has not sent.
// So Serve puts off the close for as long as the client keeps reading, and allows longer stalls
// if input is there already.
void LingerIfNeeded(SocketStream& stream) {
  const Descriptor& socket = stream.descriptor();
  if (!socket.is_open() || socket.input_ended()) return;
  size_t left = stream.Undelivered();
  const bool has_input = left > 0 && socket.host().HasInput(socket.fd());
  if (!has_input && left <= kLongTail) return;
  const Timeout limit(kLongestLinger);
  for (size_t before = SIZE_MAX; left > 0 && left < before;
       before = std::exchange(left, stream.Undelivered())) {
    const Timeout stalled(has_input ? kStalledClient : absl::Seconds(1));
    Linger(stream);
  }
}

}  // namespace

[[gnu::noinline]] bool MayPark(Connection& connection, absl::Status& status) {
  const SocketStream& stream = *connection.stream;
  if (stream.has_stranded() || stream.aborted() || !stream.descriptor().is_open()) {
    status = InvalidInput(
        "a handler that parks must leave its stream open; keep a TLS stream in ConnectionState");
    return false;
  }
  return true;
}

[[gnu::noinline]] void EndConnection(Connection& connection, absl::Status status,
                                     const Served& own) {
  SocketStream& stream = *connection.stream;
  connection.state = nullptr;
  const bool was_idle = absl::IsCancelled(status) && own.drained_while_idle;
  if (status.ok() || (was_idle && !own.shard.stop.cancelled())) status = SendStranded(stream);
  if (!status.ok() && (!absl::IsCancelled(status) || CheckCancelled().ok()))
    own.server->Report(status, stream.peer_address().ToString());
  if (!status.ok() && !stream.write_closed()) return stream.Abort();  // The reply may be cut short.
  LingerIfNeeded(stream);
}

}  // namespace weft::net::internal
