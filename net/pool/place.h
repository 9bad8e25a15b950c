// One call's place in a pool's line, which it keeps if a server refuses it and it is sent again.
//
// Threads: the caller's fiber.

#ifndef WEFT_NET_POOL_PLACE_H_
#define WEFT_NET_POOL_PLACE_H_

#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "weft/coro/retry.h"

namespace weft::net::pool {

class Pool;

class Place {
 public:
  // `pool` outlives it.
  explicit Place(Pool& pool) : pool_(pool) {}
  Place(const Place&) = delete;

  // After the server has refused the call unprocessed: whether to send it again. That goes on for
  // as long as the server takes other calls, and otherwise four times. If the connection that
  // refused it `stays_open`, this pauses first, for longer each time. Cancelling gives the error.
  absl::StatusOr<bool> MayResend(bool stays_open);
  // From now on the call takes no connection that is open already.
  void DistrustOpenConnections();

  // The call needs a connection to itself.
  bool exclusive = false;
  // While no server can be reached, it waits for one instead of failing.
  bool waits_for_server = false;

 private:
  friend class Pool;

  Pool& pool_;
  uint64_t ticket_ = 0;         // Earlier calls have lower ones. 0 until it first asks.
  uint64_t first_trusted_ = 0;  // The number of a connection.
  uint64_t progress_seen_ = 0;
  int futile_tries_ = 0;
  int tries_after_closing_ = 0;
  std::optional<Backoff> pauses_;
};

}  // namespace weft::net::pool

#endif  // WEFT_NET_POOL_PLACE_H_
