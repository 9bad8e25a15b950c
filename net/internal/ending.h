// What a server does with a connection whose handler has returned.

#ifndef WEFT_NET_INTERNAL_ENDING_H_
#define WEFT_NET_INTERNAL_ENDING_H_

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "weft/net/internal/server.h"

namespace weft::net::internal {

// How long a drain waits for a request that is already on its way.
inline constexpr absl::Duration kLastCall = absl::Milliseconds(50);

// For a handler that asked to be parked. If it cannot be, `status` becomes the reason.
bool MayPark(Connection& connection, absl::Status& status);

// Reports `status`, and leaves the connection ready to be closed: cleanly, or with a reset.
void EndConnection(Connection& connection, absl::Status status, const Served& own);

}  // namespace weft::net::internal

#endif  // WEFT_NET_INTERNAL_ENDING_H_
