// A WebSocket's options and messages.
//
// Threads: plain values.

#ifndef WEFT_NET_HTTP_WEBSOCKET_OPTIONS_H_
#define WEFT_NET_HTTP_WEBSOCKET_OPTIONS_H_

#include <cstddef>
#include <string>
#include <vector>

#include "absl/time/time.h"

namespace weft::http {

struct WebSocketOptions {
  // A longer one from the peer closes the socket with 1009. One that does not fit the server's
  // memory_budget closes it with 1013.
  size_t max_message_size = size_t{1} << 20;
  // A peer that is silent for this long is pinged, and is given as long again to answer.
  absl::Duration ping_interval = absl::Seconds(30);
  // For the peer to take each 256 KiB.
  absl::Duration write_timeout = absl::Seconds(30);
  // For the peer to answer a close, and for the function to return once the socket is closing.
  absl::Duration close_timeout = absl::Seconds(3);
  // Subprotocols, the best first.
  std::vector<std::string> protocols;
  // For a server: other sites whose pages may connect, as in "https://example.com", or "*" for any.
  // Pages of the request's own host always may, and so may clients that are not browsers.
  std::vector<std::string> origins;
};

struct WebSocketMessage {
  std::string data;
  bool binary = false;
};

}  // namespace weft::http

#endif  // WEFT_NET_HTTP_WEBSOCKET_OPTIONS_H_
