#include "weft/net/socket.h"

#include <netinet/tcp.h>

#include "absl/strings/str_cat.h"
#include "weft/coro/fiber.h"
#include "weft/coro/io.h"
#include "weft/coro/status.h"
#include "weft/loop/pipe.h"

namespace weft::net {

absl::StatusOr<SocketAddress> SocketStream::LocalAddress() const {
  const Result<SocketAddress> address = weft::LocalAddress(descriptor());
  if (!address.ok()) return ErrnoStatus(address.error(), "getsockname", Name());
  return *address;
}

std::string SocketStream::Name() const {
  const std::string name = peer_.ToString();
  return name.empty() ? "socket" : name;
}

absl::Status Listener::AcceptInto(Descriptor& socket, SocketAddress& peer) {
  if (calls_.closed()) return PendingCalls::ClosedError("accept");
  const PendingCalls::Call call(calls_);
  const int error = AwaitIo(IoRequest::Accept(socket_, socket, &peer)).error();
  return error == 0 ? absl::OkStatus() : ErrnoStatus(error, "accept on", address_.ToString());
}

absl::Status Listener::Close() {
  return calls_.Close(
      [this] { return ErrnoStatus(socket_.Close(), "close", address_.ToString()); });
}

namespace internal {

absl::StatusOr<AddressedSocket> BindSocket(Role role, const SocketAddress& address,
                                           const BindOptions& options) {
  Host& host = Loop::Current() != nullptr ? Loop::Current()->host() : Host::Kernel();
  const bool listens = role == Role::kListener;
  Result<Descriptor> socket = (listens ? Listen : BindDatagram)(host, address, options);
  const Result<SocketAddress> bound = socket.ok() ? LocalAddress(*socket) : Errno{socket.error()};
  if (!bound.ok())
    return ErrnoStatus(bound.error(), listens ? "listen on" : "bind", address.ToString());
  return AddressedSocket{*std::move(socket), *bound};
}

absl::StatusOr<Descriptor> ConnectSocket(int type, const SocketAddress& address) {
  Result<Descriptor> socket = OpenSocket(CurrentLoop().host(), address.family(), type);
  const int error =
      socket.ok() ? AwaitIo(IoRequest::Connect(*socket, address)).error() : socket.error();
  if (error != 0) return ErrnoStatus(error, "connect", address.ToString());
  return *std::move(socket);
}

absl::StatusOr<AddressedSocket> AdoptSocket(UniqueFd fd, Role role, bool is_unix) {
  const std::string name = absl::StrCat("fd ", fd.get());
  if (const Loop* const loop = Loop::Current())
    WEFT_RETURN_IF_ERROR(ErrnoStatus(loop->host().AllowReal("a real socket"), "adopt", name));
  Result<Descriptor> socket = Adopt(std::move(fd));
  if (!socket.ok())
    return ErrnoStatus(socket.error() == EPERM ? ENOTSOCK : socket.error(), "adopt", name);
  const Result<SocketAddress> address =
      role == Role::kStream ? PeerAddress(*socket) : LocalAddress(*socket);
  if (!address.ok()) return ErrnoStatus(address.error(), "adopt", name);

  auto option = [&](int which) { return *GetOption(*socket, SOL_SOCKET, which); };
  if (option(SO_TYPE) != (role == Role::kDatagram ? SOCK_DGRAM : SOCK_STREAM) ||
      (option(SO_ACCEPTCONN) != 0) != (role == Role::kListener) ||
      (address->family() == AF_UNIX) != is_unix) {
    const char* const family = is_unix ? "Unix" : role == Role::kDatagram ? "UDP" : "TCP";
    return InvalidInput(absl::StrCat("adopt ", name, ": it is not a ",
                                     role == Role::kListener ? "listening " : "", family,
                                     " socket"));
  }
  if (socket->kind() == Descriptor::Kind::kTcp) {
    WEFT_RETURN_IF_ERROR(
        ErrnoStatus(SetOption(*socket, IPPROTO_TCP, TCP_NODELAY, 1), "adopt", name));
  }
  return AddressedSocket{*std::move(socket), *address};
}

}  // namespace internal
}  // namespace weft::net
