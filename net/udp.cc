#include "weft/net/udp.h"

#include <utility>

#include "absl/cleanup/cleanup.h"
#include "weft/coro/io.h"
#include "weft/coro/status.h"
#include "weft/net/address.h"

namespace weft::net {

absl::StatusOr<UdpSocket> UdpSocket::Bind(const SocketAddress& address,
                                          const BindOptions& options) {
  WEFT_ASSIGN_OR_RETURN(auto bound,
                        internal::BindSocket(internal::Role::kDatagram, address, options));
  return UdpSocket(std::move(bound));
}

absl::StatusOr<UdpSocket> UdpSocket::Bind(std::string_view address, const BindOptions& options) {
  WEFT_ASSIGN_OR_RETURN(const SocketAddress parsed, ParseAddress(address));
  return Bind(parsed, options);
}

absl::StatusOr<UdpSocket> UdpSocket::Connect(const SocketAddress& peer) {
  WEFT_ASSIGN_OR_RETURN(Descriptor socket, internal::ConnectSocket(SOCK_DGRAM, peer));
  const Result<SocketAddress> own = LocalAddress(socket);
  if (!own.ok()) return ErrnoStatus(own.error(), "connect", peer.ToString());
  return UdpSocket({std::move(socket), *own});
}

absl::StatusOr<UdpSocket> UdpSocket::Connect(std::string_view host_and_port) {
  WEFT_ASSIGN_OR_RETURN(const HostAndPort target, HostAndPort::Parse(host_and_port));
  WEFT_ASSIGN_OR_RETURN(const auto addresses, Resolve(target));
  absl::Status first_error;
  for (const SocketAddress& address : addresses) {
    absl::StatusOr<UdpSocket> socket = Connect(address);
    if (socket.ok()) return socket;
    first_error.Update(socket.status());
  }
  return first_error;
}

absl::StatusOr<UdpSocket> UdpSocket::Adopt(UniqueFd fd) {
  WEFT_ASSIGN_OR_RETURN(auto adopted,
                        internal::AdoptSocket(std::move(fd), internal::Role::kDatagram, false));
  return UdpSocket(std::move(adopted));
}

absl::StatusOr<IncomingDatagram> UdpSocket::Receive(std::span<char> buffer) {
  IncomingDatagram datagram{.buffer = buffer};
  WEFT_RETURN_IF_ERROR(ReceiveBatch({&datagram, 1}).status());
  return datagram;
}

absl::StatusOr<size_t> UdpSocket::ReceiveBatch(std::span<IncomingDatagram> batch) {
  if (calls_.closed()) return PendingCalls::ClosedError("receive");
  if (batch.empty()) return InvalidInput("receive: the batch is empty");
  const PendingCalls::Call call(calls_);
  const IoResult count = AwaitIo(IoRequest::ReceiveBatch(socket_, batch));
  if (!count.ok()) return ErrnoStatus(count.error(), "receive on", address_.ToString());
  return *count;
}

absl::Status UdpSocket::Send(std::string_view bytes, const SocketAddress& to) {
  const OutgoingDatagram datagram{bytes, to};
  return SendBatch({&datagram, 1});
}

absl::Status UdpSocket::SendBatch(std::span<const OutgoingDatagram> batch) {
  if (calls_.closed()) return PendingCalls::ClosedError("send");
  const PendingCalls::Call call(calls_);
  WEFT_RETURN_IF_ERROR(sender_->Acquire());
  const absl::Cleanup release = [this] { sender_->Release(); };
  while (!batch.empty()) {
    const IoResult count = AwaitIo(IoRequest::SendBatch(socket_, batch));
    if (!count.ok()) {
      const bool addressed = batch[0].to.size() > 0;
      return ErrnoStatus(count.error(), addressed ? "send to" : "send from",
                         (addressed ? batch[0].to : address_).ToString());
    }
    batch = batch.subspan(*count);
  }
  return absl::OkStatus();
}

absl::Status UdpSocket::Close() {
  return calls_.Close(
      [this] { return ErrnoStatus(socket_.Close(), "close", address_.ToString()); });
}

}  // namespace weft::net
