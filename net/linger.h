// Ends a connection without destroying what was sent on it.
//
// If input is unread when a TCP socket closes, or arrives later, the kernel resets the connection
// and drops whatever the peer has not yet received.
//
// Threads: fibers only.

#ifndef WEFT_NET_LINGER_H_
#define WEFT_NET_LINGER_H_

#include "absl/time/time.h"
#include "weft/coro/stream.h"

namespace weft::net {

// Half-closes, then reads and drops input until the peer closes, or until it has received
// everything and `at_least` has passed. It gives up after two minutes or 64 MiB, or when cancelled.
// The caller then closes the stream.
void Linger(Stream& stream, absl::Duration at_least = absl::ZeroDuration());

}  // namespace weft::net

#endif  // WEFT_NET_LINGER_H_
