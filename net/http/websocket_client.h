// Opens a WebSocket. "weft/net/http/websocket.h" says how to use one.
//
//   auto greet = [](weft::http::WebSocket& socket) { return socket.Send("hi"); };
//   return weft::http::ConnectWebSocket(client, {.url = "wss://example.com/feed"}, greet);
//
// Threads: fibers only.

#ifndef WEFT_NET_HTTP_WEBSOCKET_CLIENT_H_
#define WEFT_NET_HTTP_WEBSOCKET_CLIENT_H_

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "weft/net/http/client.h"
#include "weft/net/http/websocket.h"

namespace weft::http {

// Makes the handshake, calls `use`, and closes the socket. The URL may also begin with "ws://" or
// "wss://". It returns the error of `use`, unless that only says that the socket has closed
// cleanly. It also fails if the server does not answer 101, if the socket is lost, or if the server
// closes it with an error code that Receive did not show.
absl::Status ConnectWebSocket(Client& client, Call call,
                              absl::FunctionRef<absl::Status(WebSocket&)> use,
                              const WebSocketOptions& options = {});

}  // namespace weft::http

#endif  // WEFT_NET_HTTP_WEBSOCKET_CLIENT_H_
