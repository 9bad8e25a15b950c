// How one end of an HTTP/2 connection behaves.

#ifndef WEFT_NET_HTTP_INTERNAL_HTTP2_SETTINGS_H_
#define WEFT_NET_HTTP_INTERNAL_HTTP2_SETTINGS_H_

#include <cstdint>

#include "absl/time/time.h"

namespace weft::http::internal {

struct KeepAliveSettings {
  // When streams have waited this long on a silent peer, it is sent a PING.
  absl::Duration first_ping = absl::InfiniteDuration();
  // The same for further PINGs, until the peer sends headers or data again. gRPC's servers drop a
  // client that sends those often.
  absl::Duration interval = absl::InfiniteDuration();
  // For the answer.
  absl::Duration timeout = absl::InfiniteDuration();
};

struct Http2Settings {
  bool server = false;
  // The connection is a Unix socket, which has no host for a request to name.
  bool local = false;
  uint32_t max_streams = 0;  // That the peer may open.
  uint32_t max_header_size = 0;
  // Each stream's window to begin with.
  int32_t window = 65'535;
  // For the peer's SETTINGS, and for each header block once it has begun.
  absl::Duration header_timeout = absl::InfiniteDuration();
  // With no streams for this long, the connection drains.
  absl::Duration idle_timeout = absl::InfiniteDuration();
  // For the socket to take each batch of frames, which is under 256 KiB.
  absl::Duration write_timeout = absl::InfiniteDuration();
  // For the last frames to leave, once a connection that is closing has no streams.
  absl::Duration close_timeout = absl::InfiniteDuration();
  KeepAliveSettings keep_alive;
};

}  // namespace weft::http::internal

#endif  // WEFT_NET_HTTP_INTERNAL_HTTP2_SETTINGS_H_
