// Takes a server's connections off its listener, as fast as they come and can be served.
//
// Serve's own fiber does that. A few other loops stand by, and accept while its loop is held. They
// do not always take part, since each connection would then wake them all.

#ifndef WEFT_NET_INTERNAL_ACCEPTOR_H_
#define WEFT_NET_INTERNAL_ACCEPTOR_H_

#include <cstddef>
#include <mutex>

#include "absl/status/status.h"
#include "weft/coro/cancel.h"
#include "weft/coro/fiber.h"
#include "weft/coro/scope.h"
#include "weft/loop/instant.h"
#include "weft/net/internal/server.h"
#include "weft/net/socket.h"

namespace weft::net::internal {

class Acceptor {
 public:
  Acceptor(Server& server, Listener& listener) : server_(server), listener_(listener) {}

  // Returns OK when cancelled. Those that stand by run in `scope`, and end soon after.
  absl::Status Run(Scope& scope);

 private:
  absl::Status AcceptUntilCancelled();
  // Gives 0, or the errno of a shortage or a failure.
  int AcceptOne(bool was_full);
  bool WasQueued(bool was_full);
  void StandBy();
  bool AcceptForHeldLoop();
  // Whether a connection may be accepted: 0, or the errno of what it would lack. Under `mutex_`.
  int Shortage(Instant now);

  Server& server_;
  Listener& listener_;
  const size_t home_ = CurrentLoopIndex();
  const CancelHandle stand_down_;
  Instant last_accept_ = Instant::Past();
  size_t queued_ = 0;
  int streak_ = 0;

  std::mutex mutex_;  // Guards the rest, and other loops' use of the listener.
  bool accepting_ = true;
  size_t credit_ = 0;  // How many more may be accepted before descriptors are counted again.
  Instant counted_at_ = Instant::Past();
};

}  // namespace weft::net::internal

#endif  // WEFT_NET_INTERNAL_ACCEPTOR_H_
