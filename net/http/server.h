// An HTTP/1.1 server, with keep-alive and pipelining.
//
//   return weft::http::Serve(listener, [](weft::http::Request&, weft::http::Response& response) {
//     return response.Send("Hello, World!");
//   });
//
// A handler that returns OK without sending anything answers with its status and an empty body. If
// it fails or throws before its response has begun, the client gets the status below, without the
// error's message. If the response is unfinished, the connection is reset. Either way
// net::ReportError is told, unless the client was at fault.
//
//   InvalidArgument 400   PermissionDenied 403   Unimplemented 501      Unavailable 503
//   Unauthenticated 401   NotFound 404           DeadlineExceeded 504   ResourceExhausted 503
//   Anything else 500
//
// Threads: fibers only. Serve calls the handler concurrently, on several threads.

#ifndef WEFT_NET_HTTP_SERVER_H_
#define WEFT_NET_HTTP_SERVER_H_

#include <functional>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "weft/coro/stream.h"
#include "weft/loop/address.h"
#include "weft/net/http/limits.h"
#include "weft/net/http/request.h"
#include "weft/net/http/response.h"
#include "weft/net/serve.h"
#include "weft/net/tcp.h"

namespace weft::http {

using Handler = absl::FunctionRef<absl::Status(Request&, Response&)>;

struct ServerOptions {
  Limits limits;
  net::ServeOptions serve;
  // Is told of each response once it has ended, whole or not, for logs and counters. Requests that
  // were too malformed to have a method are left out. It must not wait or throw.
  std::function<void(const Request&, const Response&)> on_response;
};

// As net::Serve. While it drains, requests under way are answered, with "Connection: close".
absl::Status Serve(net::TcpListener& listener, Handler handler, const ServerOptions& options = {});
absl::Status Serve(net::UnixListener& listener, Handler handler, const ServerOptions& options = {});

// Serves one connection, over any stream, until it should be closed. What the client does is never
// an error: this fails only if cancellation cuts a response short.
absl::Status ServeConnection(Stream& stream, Handler handler, const ServerOptions& options = {},
                             const SocketAddress& peer = {});

namespace internal {
void LimitUnsent(net::TcpListener& listener);
}  // namespace internal

}  // namespace weft::http

#endif  // WEFT_NET_HTTP_SERVER_H_
