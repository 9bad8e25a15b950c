// Making and configuring sockets. Each `int` returned is 0 or an errno.
//
//   weft::Result<weft::Descriptor> listener = weft::Listen(loop.host(), address);
//
// Threads: whichever may use the descriptor. No call blocks.

#ifndef WEFT_LOOP_SOCKET_H_
#define WEFT_LOOP_SOCKET_H_

#include <sys/socket.h>

#include "weft/loop/address.h"
#include "weft/loop/descriptor.h"
#include "weft/loop/host.h"
#include "weft/loop/result.h"

namespace weft {

// `type` is SOCK_STREAM, SOCK_DGRAM or SOCK_SEQPACKET. TCP sockets have TCP_NODELAY set.
Result<Descriptor> OpenSocket(Host& host, int family, int type);

struct BindOptions {
  // Connections that may wait to be accepted. The kernel lowers it to net.core.somaxconn.
  int backlog = 65535;
  // Lets several sockets share the port (SO_REUSEPORT).
  bool reuse_port = false;
  // Keeps a socket bound to [::] from taking IPv4 traffic too.
  bool ipv6_only = false;
};

// A stream socket that listens on `address`. A TCP port can be taken again straight after a
// restart. Port 0 picks a free one, which LocalAddress tells.
Result<Descriptor> Listen(Host& host, const SocketAddress& address, BindOptions options = {});

// A datagram socket bound to `address`. On 0.0.0.0 or [::], what is sent to an address that came
// with a datagram, or to a copy of it, leaves from the address that the datagram was sent to.
Result<Descriptor> BindDatagram(Host& host, const SocketAddress& address, BindOptions options = {});

Result<SocketAddress> LocalAddress(const Descriptor& socket);
Result<SocketAddress> PeerAddress(const Descriptor& socket);

// Half-closes: the peer reads what was sent, then end of stream. Reading still works.
[[nodiscard]] int ShutdownWrite(Descriptor& socket);

// Makes closing reset a TCP connection and drop unsent bytes, so that the peer sees an error.
[[nodiscard]] int ResetOnClose(Descriptor& socket);

// As setsockopt and getsockopt. T is the option's own type: an `int` for a flag.
template <typename T>
[[nodiscard]] int SetOption(Descriptor& socket, int level, int name, const T& value) {
  return socket.host().SetOption(socket.fd(), level, name, &value, sizeof value);
}
template <typename T = int>
Result<T> GetOption(const Descriptor& socket, int level, int name) {
  T value{};
  const int error = socket.host().GetOption(socket.fd(), level, name, &value, sizeof value);
  return error == 0 ? Result<T>(value) : Result<T>(Errno{error});
}

}  // namespace weft

#endif  // WEFT_LOOP_SOCKET_H_
