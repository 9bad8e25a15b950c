#include "weft/loop/socket.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include "weft/loop/internal/arrival.h"

namespace weft {
namespace {

Result<Descriptor> OpenBound(Host& host, const SocketAddress& address, int type,
                             const BindOptions& options) {
  Result<Descriptor> socket = OpenSocket(host, address.family(), type);
  if (!socket.ok()) return socket;
  int error = 0;
  auto set = [&](int level, int name, int value) {
    if (error == 0) error = SetOption(*socket, level, name, value);
  };
  // On UDP this would let a second server take the port silently.
  if (socket->kind() == Descriptor::Kind::kTcp) set(SOL_SOCKET, SO_REUSEADDR, 1);
  if (options.reuse_port) set(SOL_SOCKET, SO_REUSEPORT, 1);
  if (address.family() == AF_INET6) set(IPPROTO_IPV6, IPV6_V6ONLY, options.ipv6_only ? 1 : 0);
  if (error == 0 && type == SOCK_DGRAM) error = internal::NoteBinding(*socket, address);
  if (error == 0) error = host.Bind(socket->fd(), address);
  if (error == 0 && type == SOCK_STREAM) error = host.Listen(socket->fd(), options.backlog);
  if (error != 0) return Errno{error};
  return socket;
}

}  // namespace

Result<Descriptor> OpenSocket(Host& host, int family, int type) {
  const Result<int> fd = host.Socket(family, type);
  if (!fd.ok()) return Errno{fd.error()};
  const bool tcp = type == SOCK_STREAM && (family == AF_INET || family == AF_INET6);
  Descriptor socket(host, *fd, tcp ? Descriptor::Kind::kTcp : Descriptor::Kind::kSocket);
  // Accepted sockets inherit this from their listener.
  const int error = tcp ? SetOption(socket, IPPROTO_TCP, TCP_NODELAY, 1) : 0;
  if (error != 0) return Errno{error};
  return socket;
}

Result<Descriptor> Listen(Host& host, const SocketAddress& address, BindOptions options) {
  return OpenBound(host, address, SOCK_STREAM, options);
}

Result<Descriptor> BindDatagram(Host& host, const SocketAddress& address, BindOptions options) {
  return OpenBound(host, address, SOCK_DGRAM, options);
}

Result<SocketAddress> LocalAddress(const Descriptor& socket) {
  return socket.host().LocalAddress(socket.fd());
}

Result<SocketAddress> PeerAddress(const Descriptor& socket) {
  return socket.host().PeerAddress(socket.fd());
}

int ShutdownWrite(Descriptor& socket) { return socket.host().Shutdown(socket.fd(), SHUT_WR); }

int ResetOnClose(Descriptor& socket) {
  return SetOption(socket, SOL_SOCKET, SO_LINGER, linger{.l_onoff = 1, .l_linger = 0});
}

}  // namespace weft
