// The server's end of an HTTP/2 connection. Each stream's handler has a fiber while it waits.

#ifndef WEFT_NET_HTTP_INTERNAL_SERVER_HTTP2_SERVER_H_
#define WEFT_NET_HTTP_INTERNAL_SERVER_HTTP2_SERVER_H_

#include <string_view>

#include "absl/status/status.h"
#include "weft/coro/stream.h"
#include "weft/loop/address.h"
#include "weft/net/http/handler.h"
#include "weft/net/http/server_options.h"

namespace weft::http::internal {

// As Http1Server::Serve. `unread` has been read from `stream`.
absl::Status ServeHttp2(Stream& stream, std::string_view unread, Handler handler,
                        const ServerOptions& options, const SocketAddress& peer, bool may_park);

// Whether that has parked the connection of the calling handler of net::Serve.
bool ParkedAsHttp2();

}  // namespace weft::http::internal

#endif  // WEFT_NET_HTTP_INTERNAL_SERVER_HTTP2_SERVER_H_
