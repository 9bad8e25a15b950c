// UDP, over IPv4 and IPv6.
//
//   WEFT_ASSIGN_OR_RETURN(auto socket, weft::net::UdpSocket::Bind("127.0.0.1:5353"));
//   WEFT_ASSIGN_OR_RETURN(weft::IncomingDatagram query, socket.Receive(buffer));
//   if (!query.truncated) WEFT_RETURN_IF_ERROR(socket.Send(Answer(query.bytes()), query.from));
//
// A reply to `from`, or to a copy of it, leaves from the address that was asked, also on a socket
// that is bound to 0.0.0.0 or [::].
//
// Cancelling a call loses no datagram and sends none, except as SendBatch says.
//
// Threads: fibers of one loop at a time. One may receive while any number send.
// Lifetime: as Stream.

#ifndef WEFT_NET_UDP_H_
#define WEFT_NET_UDP_H_

#include <cstddef>
#include <memory>
#include <span>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "weft/coro/pending_calls.h"
#include "weft/coro/semaphore.h"
#include "weft/loop/operation.h"
#include "weft/net/socket.h"

namespace weft::net {

class UdpSocket {
 public:
  // The address is numeric, or "localhost". Port 0 picks a free one.
  static absl::StatusOr<UdpSocket> Bind(const SocketAddress& address,
                                        const BindOptions& options = {});
  static absl::StatusOr<UdpSocket> Bind(std::string_view address, const BindOptions& options = {});
  // Talks to one peer only, and hears ECONNREFUSED if nobody is there. A name stands for the first
  // of its addresses that this host has a route to.
  static absl::StatusOr<UdpSocket> Connect(const SocketAddress& peer);
  static absl::StatusOr<UdpSocket> Connect(std::string_view host_and_port);
  static absl::StatusOr<UdpSocket> Adopt(UniqueFd fd);

  const SocketAddress& address() const { return address_; }
  Descriptor& descriptor() { return socket_; }

  // What does not fit `buffer` is dropped, and `truncated` says so.
  absl::StatusOr<IncomingDatagram> Receive(std::span<char> buffer);
  // Waits for one, also takes those behind it (up to 64 in one system call), and returns how many.
  absl::StatusOr<size_t> ReceiveBatch(std::span<IncomingDatagram> batch);

  // A connected socket needs no address.
  absl::Status Send(std::string_view bytes, const SocketAddress& to = {});
  // Sends them all, in order. After an error or cancelling, only a leading part may have been sent.
  absl::Status SendBatch(std::span<const OutgoingDatagram> batch);

  // Cancels pending calls, waits for them, and closes. It ignores cancellation itself.
  absl::Status Close();

 private:
  explicit UdpSocket(internal::AddressedSocket bound)
      : socket_(std::move(bound.socket)), address_(bound.address) {}

  Descriptor socket_;
  SocketAddress address_;
  PendingCalls calls_;
  std::unique_ptr<Semaphore> sender_ = std::make_unique<Semaphore>(1);
};

}  // namespace weft::net

#endif  // WEFT_NET_UDP_H_
