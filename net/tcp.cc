#include "weft/net/tcp.h"

#include "absl/strings/str_cat.h"
#include "weft/coro/fiber.h"
#include "weft/coro/io.h"
#include "weft/coro/status.h"

namespace weft::net {

absl::StatusOr<SocketAddress> ParseAddress(std::string_view host_and_port) {
  if (const auto address = SocketAddress::Parse(host_and_port)) return *address;
  return absl::InvalidArgumentError(
      absl::StrCat("\"", EscapeForLog(host_and_port),
                   "\" is not an address such as 127.0.0.1:80, [::1]:80 or localhost:80"));
}

absl::StatusOr<TcpStream> TcpStream::Connect(const SocketAddress& address) {
  Result<Descriptor> socket = OpenSocket(CurrentLoop().host(), address.family(), SOCK_STREAM);
  const int error =
      socket.ok() ? AwaitIo(IoRequest::Connect(*socket, address)).error() : socket.error();
  if (error != 0) return ErrnoStatus(error, "connect", address.ToString());
  return TcpStream(*std::move(socket), address);
}

absl::StatusOr<TcpStream> TcpStream::Connect(std::string_view address) {
  WEFT_ASSIGN_OR_RETURN(const SocketAddress parsed, ParseAddress(address));
  return Connect(parsed);
}

absl::StatusOr<SocketAddress> TcpStream::LocalAddress() const {
  const Result<SocketAddress> address = weft::LocalAddress(descriptor());
  if (!address.ok()) return ErrnoStatus(address.error(), "getsockname", Name());
  return *address;
}

absl::StatusOr<TcpListener> TcpListener::Bind(const SocketAddress& address,
                                              const BindOptions& options) {
  // Binding before the runtime starts is usual, to drop privileges afterwards.
  Result<Descriptor> socket =
      Listen(InFiber() ? CurrentLoop().host() : Host::Kernel(), address, options);
  const Result<SocketAddress> bound = socket.ok() ? LocalAddress(*socket) : Errno{socket.error()};
  if (!bound.ok()) return ErrnoStatus(bound.error(), "listen on", address.ToString());
  return TcpListener(*std::move(socket), *bound);
}

absl::StatusOr<TcpListener> TcpListener::Bind(std::string_view address,
                                              const BindOptions& options) {
  WEFT_ASSIGN_OR_RETURN(const SocketAddress parsed, ParseAddress(address));
  return Bind(parsed, options);
}

absl::StatusOr<TcpStream> TcpListener::Accept() {
  if (calls_.closed()) return PendingCalls::ClosedError("accept");
  const PendingCalls::Call call(calls_);
  Descriptor socket;
  SocketAddress peer;
  const int error = AwaitIo(IoRequest::Accept(socket_, socket, &peer)).error();
  if (error != 0) return ErrnoStatus(error, "accept on", address_.ToString());
  return TcpStream(std::move(socket), peer);
}

absl::Status TcpListener::Close() {
  return calls_.Close(
      [this] { return ErrnoStatus(socket_.Close(), "close", address_.ToString()); });
}

}  // namespace weft::net
