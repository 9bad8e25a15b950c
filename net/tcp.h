// TCP, over IPv4 and IPv6. Every connection has TCP_NODELAY set.
//
//   WEFT_ASSIGN_OR_RETURN(auto stream, weft::net::TcpStream::Connect("example.com:7000"));
//   WEFT_RETURN_IF_ERROR(stream.WriteAll("ping"));
//
// Threads and lifetime: see "weft/net/socket.h".

#ifndef WEFT_NET_TCP_H_
#define WEFT_NET_TCP_H_

#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "weft/loop/address.h"
#include "weft/loop/unique_fd.h"
#include "weft/net/address.h"
#include "weft/net/socket.h"

namespace weft::net {

class TcpStream final : public SocketStream {
 public:
  // Cancelling abandons the attempt. The peer may have seen a connection open and close.
  static absl::StatusOr<TcpStream> Connect(const SocketAddress& address);
  // Looks the name up, and races its addresses (RFC 8305): the next starts after 250 ms, or when
  // one fails. If all fail, the error is the first.
  static absl::StatusOr<TcpStream> Connect(const HostAndPort& target);
  static absl::StatusOr<TcpStream> Connect(std::string_view host_and_port);
  // Takes over a connected socket, such as one from inetd.
  static absl::StatusOr<TcpStream> Adopt(UniqueFd fd);

  using SocketStream::SocketStream;

  // Makes the stream fail if its peer vanishes: probes begin after `idle`, and take as long again.
  absl::Status SetKeepAlive(absl::Duration idle);
};

class TcpListener : public Listener {
 public:
  // Binds and listens, also outside a fiber. The address is numeric, or "localhost". Port 0 picks a
  // free one. "[::]" takes IPv4 connections too.
  static absl::StatusOr<TcpListener> Bind(const SocketAddress& address,
                                          const BindOptions& options = {});
  static absl::StatusOr<TcpListener> Bind(std::string_view address,
                                          const BindOptions& options = {});
  // Takes over a listening socket, such as one from systemd.
  static absl::StatusOr<TcpListener> Adopt(UniqueFd fd);

  // Cancelling loses no connection.
  absl::StatusOr<TcpStream> Accept() { return AcceptAs<TcpStream>(); }

 private:
  using Listener::Listener;
};

}  // namespace weft::net

#endif  // WEFT_NET_TCP_H_
