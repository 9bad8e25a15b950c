// An HTTP server: HTTP/1.1 with keep-alive and pipelining, and on the same port HTTP/2 for clients
// that begin with it. A handler need not know which it has.
//
//   return weft::http::Serve(listener, [](weft::http::Request&, weft::http::Response& response) {
//     return response.Send("Hello, World!");
//   });
//
// A handler that returns OK without sending anything answers with its status and an empty body. If
// it fails or throws before its response has begun, "weft/net/http/error.h" says what the client
// gets. That reply keeps the headers that were added, except cookies and those that describe a
// body. If the response is unfinished, the connection is reset, or with HTTP/2 the stream. Either
// way net::ReportError is told, unless the client was at fault.
//
// If the client leaves before its reply is whole, the handler is cancelled within a second. Put
// work that must finish under a Shield. A client that only half-closes counts as gone after 750 ms
// in which nothing is read or written.
//
// Threads: fibers only. Serve calls the handler concurrently, on several threads, even for the
// requests of one connection.

#ifndef WEFT_NET_HTTP_SERVER_H_
#define WEFT_NET_HTTP_SERVER_H_

#include "absl/status/status.h"
#include "weft/coro/stream.h"
#include "weft/loop/address.h"
#include "weft/net/http/error.h"
#include "weft/net/http/handler.h"
#include "weft/net/http/limits.h"
#include "weft/net/http/request.h"
#include "weft/net/http/response.h"
#include "weft/net/http/server_options.h"
#include "weft/net/serve.h"
#include "weft/net/tcp.h"
#include "weft/net/unix.h"

namespace weft::http {

// As net::Serve. While it drains, requests under way are answered, with "Connection: close" or
// after a GOAWAY. An idle connection is parked, so its next request may have another fiber and
// another loop.
absl::Status Serve(net::TcpListener& listener, Handler handler, const ServerOptions& options = {});
absl::Status Serve(net::UnixListener& listener, Handler handler, const ServerOptions& options = {});

// Serves one connection, over any stream, until it should be closed. What the client does is never
// an error: this fails only if cancellation cuts a response short.
absl::Status ServeConnection(Stream& stream, Handler handler, const ServerOptions& options = {},
                             const SocketAddress& peer = {});

namespace internal {
// ServeConnection, for a handler of net::Serve that can be called again. See "weft/net/park.h".
absl::Status ServeOrPark(Stream& stream, Handler handler, const ServerOptions& options,
                         const SocketAddress& peer, bool agreed_on_http2 = false);
net::ServeOptions ServeOptionsOf(const ServerOptions& options);
void LimitUnsent(net::TcpListener& listener);
}  // namespace internal

}  // namespace weft::http

#endif  // WEFT_NET_HTTP_SERVER_H_
