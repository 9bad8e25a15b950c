#include "weft/net/http/server.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include "weft/coro/status.h"
#include "weft/net/http/internal/server/http1_server.h"
#include "weft/net/http/internal/server/http2_server.h"
#include "weft/net/socket.h"

namespace weft::http {
namespace {

// Left to itself the kernel takes megabytes at a time, and a slow client would look stalled.
constexpr int kMaxUnsent = 256 << 10;

}  // namespace

absl::Status ServeConnection(Stream& stream, Handler handler, const ServerOptions& options,
                             const SocketAddress& peer) {
  return internal::Http1Server(stream, options, peer).Serve(handler, false);
}

absl::Status internal::ServeOrPark(Stream& stream, Handler handler, const ServerOptions& options,
                                   const SocketAddress& peer, bool agreed_on_http2) {
  return Http1Server(stream, options, peer)
      .Serve(handler, true, agreed_on_http2 || ParkedAsHttp2());
}

net::ServeOptions internal::ServeOptionsOf(const ServerOptions& options) {
  net::ServeOptions serve = options.serve;
  serve.idle_ones_make_room = true;
  return serve;
}

// Connections inherit it. Without it they still work.
void internal::LimitUnsent(net::TcpListener& listener) {
  net::SetSocketOption(listener, IPPROTO_TCP, TCP_NOTSENT_LOWAT, kMaxUnsent).IgnoreError();
}

namespace {

template <typename Listener>
absl::Status ServeOn(Listener& listener, Handler handler, const ServerOptions& options) {
  auto serve = [&](net::SocketStream& stream) {
    WEFT_RETURN_IF_ERROR(internal::ServeOrPark(stream, handler, options, stream.peer_address()));
    stream.Close().IgnoreError();  // It has lingered already, if it needed to.
    return absl::OkStatus();
  };
  return net::Serve(listener, serve, internal::ServeOptionsOf(options));
}

}  // namespace

absl::Status Serve(net::TcpListener& listener, Handler handler, const ServerOptions& options) {
  internal::LimitUnsent(listener);
  return ServeOn(listener, handler, options);
}

absl::Status Serve(net::UnixListener& listener, Handler handler, const ServerOptions& options) {
  return ServeOn(listener, handler, options);
}

}  // namespace weft::http
