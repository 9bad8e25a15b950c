// TCP, over IPv4 and IPv6. Every connection has TCP_NODELAY set.
//
//   WEFT_ASSIGN_OR_RETURN(auto stream, weft::net::TcpStream::Connect("127.0.0.1:7000"));
//   WEFT_RETURN_IF_ERROR(stream.WriteAll("ping"));
//
// Addresses are numeric, as in "127.0.0.1:80" and "[::1]:80", or "localhost:80".
//
// Threads and lifetime: as Stream, for listeners too. One fiber may wait in Accept at a time.

#ifndef WEFT_NET_TCP_H_
#define WEFT_NET_TCP_H_

#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "weft/coro/descriptor_stream.h"
#include "weft/coro/pending_calls.h"
#include "weft/loop/address.h"
#include "weft/loop/descriptor.h"
#include "weft/loop/socket.h"

namespace weft::net {

// As SocketAddress::Parse, with an error that says what is expected.
absl::StatusOr<SocketAddress> ParseAddress(std::string_view host_and_port);

class TcpStream final : public DescriptorStream {
 public:
  // Cancelling abandons the attempt. The peer may have seen a connection open and close.
  static absl::StatusOr<TcpStream> Connect(const SocketAddress& address);
  static absl::StatusOr<TcpStream> Connect(std::string_view address);

  // A closed stream.
  TcpStream() = default;
  TcpStream(Descriptor socket, const SocketAddress& peer)
      : DescriptorStream(std::move(socket)), peer_(peer) {}

  const SocketAddress& peer_address() const { return peer_; }
  absl::StatusOr<SocketAddress> LocalAddress() const;

 private:
  std::string Name() const override { return peer_.ToString(); }

  SocketAddress peer_;
};

class TcpListener {
 public:
  // Binds and listens. Port 0 picks a free one. "[::]" takes IPv4 connections too.
  static absl::StatusOr<TcpListener> Bind(const SocketAddress& address,
                                          const BindOptions& options = {});
  static absl::StatusOr<TcpListener> Bind(std::string_view address,
                                          const BindOptions& options = {});

  // With the port that was really bound.
  const SocketAddress& address() const { return address_; }
  Descriptor& descriptor() { return socket_; }

  // Cancelling loses no connection.
  absl::StatusOr<TcpStream> Accept();

  // Cancels a pending Accept, waits for it, and frees the port. It ignores cancellation itself.
  absl::Status Close();

 private:
  TcpListener(Descriptor socket, const SocketAddress& address)
      : socket_(std::move(socket)), address_(address) {}

  Descriptor socket_;
  SocketAddress address_;
  PendingCalls calls_;
};

}  // namespace weft::net

#endif  // WEFT_NET_TCP_H_
