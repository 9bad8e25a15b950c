#include "weft/net/http/server.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include <string>

#include "weft/coro/status.h"
#include "weft/net/http/internal/http2_server.h"
#include "weft/net/http/internal/server_connection.h"
#include "weft/net/socket.h"

namespace weft::http {
namespace {

// Left to itself the kernel takes megabytes at a time, and a slow client would look stalled.
constexpr int kMaxUnsent = 256 << 10;

absl::Status ServeEither(Stream& stream, Handler handler, const ServerOptions& options,
                         const SocketAddress& peer, bool may_park) {
  std::string preface;
  {
    internal::ServerConnection connection(stream, options, peer);
    absl::Status status = connection.Serve(handler, may_park);
    if (connection.http2_input().empty()) return status;
    preface = connection.http2_input();
  }
  return internal::ServeHttp2(stream, preface, handler, options, peer, may_park);
}

}  // namespace

absl::Status ServeConnection(Stream& stream, Handler handler, const ServerOptions& options,
                             const SocketAddress& peer) {
  return ServeEither(stream, handler, options, peer, false);
}

absl::Status internal::ServeOrPark(Stream& stream, Handler handler, const ServerOptions& options,
                                   const SocketAddress& peer, bool agreed_on_http2) {
  return agreed_on_http2 || ParkedAsHttp2() ? ServeHttp2(stream, {}, handler, options, peer, true)
                                            : ServeEither(stream, handler, options, peer, true);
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
