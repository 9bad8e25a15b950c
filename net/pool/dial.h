// Opens a client's connection: a socket, and TLS over that if it is wanted.
//
// Threads: fibers only.

#ifndef WEFT_NET_POOL_DIAL_H_
#define WEFT_NET_POOL_DIAL_H_

#include <memory>
#include <optional>
#include <string_view>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "weft/coro/stream.h"
#include "weft/net/socket.h"
#include "weft/net/tls/context.h"
#include "weft/net/tls/stream.h"

namespace weft::net::pool {

struct Transport {
  Stream& stream() { return tls ? static_cast<Stream&>(*tls) : *socket; }

  std::unique_ptr<SocketStream> socket;
  std::optional<tls::Stream> tls;
};

// As the arguments of tls::ClientContext::Connect. Without a context, there is no TLS.
struct Security {
  const tls::ClientContext* context = nullptr;
  std::string_view host;
  absl::Span<const std::string_view> protocols;
};

using Socket = absl::StatusOr<std::unique_ptr<SocketStream>>;

// For `connect` to return the result of TcpStream::Connect or UnixStream::Connect.
template <typename Kind>
Socket SocketOf(absl::StatusOr<Kind> stream) {
  if (!stream.ok()) return stream.status();
  return std::make_unique<Kind>(*std::move(stream));
}

// It calls `connect` again if the server fails a handshake that offered an earlier session.
absl::StatusOr<std::unique_ptr<Transport>> Dial(absl::FunctionRef<Socket()> connect,
                                                const Security& security);

}  // namespace weft::net::pool

#endif  // WEFT_NET_POOL_DIAL_H_
