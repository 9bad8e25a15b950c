// How a channel behaves.
//
// Threads: a plain value. Its interceptors are called concurrently, on several threads.

#ifndef WEFT_NET_GRPC_CHANNEL_OPTIONS_H_
#define WEFT_NET_GRPC_CHANNEL_OPTIONS_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "weft/net/grpc/client_call.h"
#include "weft/net/tls/context.h"

namespace weft::grpc {

struct ChannelOptions {
  // `.tls = weft::tls::ClientOptions()` turns it on, with the system's roots.
  std::optional<tls::ClientOptions> tls;
  // The name that the server is called by, and that its certificate must have. Empty means the
  // target's.
  std::string authority;
  // Of each reply, also once it is decompressed. Over it: ResourceExhausted.
  size_t max_message_size = size_t{4} << 20;
  uint32_t max_metadata_size = 64 << 10;
  // Requests are compressed with gzip.
  bool compress = false;
  // While no server can be reached, calls wait for one instead of giving Unavailable.
  bool wait_for_ready = false;
  // Sends the current trace (see "weft/net/http/trace.h").
  bool propagate_trace = false;
  // The first is the outermost.
  std::vector<ClientInterceptor> interceptors;

  // From each loop to each address. A loop opens another connection when its server's limit on
  // streams has filled those that it has. At this many, calls wait in order.
  size_t max_connections = 4;
  // For each attempt to connect, TLS included.
  absl::Duration connect_timeout = absl::Seconds(10);
  // After a failed attempt, an address is left alone for a pause that doubles from 100 ms up to
  // this.
  absl::Duration max_backoff = absl::Seconds(5);
  // A server that calls have waited on in silence for 10 seconds is sent a PING, and then one at
  // this interval. gRPC's servers drop a client that pings more often than every five minutes.
  absl::Duration keepalive_interval = absl::Minutes(5) + absl::Seconds(10);
  // With no answer in this time, the connection and its calls fail.
  absl::Duration keepalive_timeout = absl::Seconds(20);
  // A connection that has had no calls for this long is closed.
  absl::Duration idle_timeout = absl::Minutes(5);
};

}  // namespace weft::grpc

#endif  // WEFT_NET_GRPC_CHANNEL_OPTIONS_H_
