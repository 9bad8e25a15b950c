#include "weft/net/tcp.h"

#include <netinet/tcp.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "weft/coro/patterns.h"
#include "weft/coro/status.h"

namespace weft::net {

absl::StatusOr<TcpStream> TcpStream::Connect(const SocketAddress& address) {
  WEFT_ASSIGN_OR_RETURN(Descriptor socket, internal::ConnectSocket(SOCK_STREAM, address));
  return TcpStream(std::move(socket), address);
}

absl::StatusOr<TcpStream> TcpStream::Connect(const HostAndPort& target) {
  WEFT_ASSIGN_OR_RETURN(const std::vector<SocketAddress> addresses, Resolve(target));
  if (addresses.size() == 1) return Connect(addresses[0]);
  return Hedge(addresses.size(), absl::Milliseconds(250),
               [&](size_t i) { return Connect(addresses[i]); });
}

absl::StatusOr<TcpStream> TcpStream::Connect(std::string_view host_and_port) {
  WEFT_ASSIGN_OR_RETURN(const HostAndPort target, HostAndPort::Parse(host_and_port));
  return Connect(target);
}

absl::StatusOr<TcpStream> TcpStream::Adopt(UniqueFd fd) {
  WEFT_ASSIGN_OR_RETURN(auto adopted,
                        internal::AdoptSocket(std::move(fd), internal::Role::kStream, false));
  return TcpStream(std::move(adopted.socket), adopted.address);
}

absl::Status TcpStream::SetKeepAlive(absl::Duration idle) {
  constexpr int kProbes = 4;
  const int seconds = static_cast<int>(std::clamp<int64_t>(absl::ToInt64Seconds(idle), 1, 32767));
  WEFT_RETURN_IF_ERROR(SetSocketOption(*this, IPPROTO_TCP, TCP_KEEPIDLE, seconds));
  WEFT_RETURN_IF_ERROR(
      SetSocketOption(*this, IPPROTO_TCP, TCP_KEEPINTVL, std::max(seconds / kProbes, 1)));
  WEFT_RETURN_IF_ERROR(SetSocketOption(*this, IPPROTO_TCP, TCP_KEEPCNT, kProbes));
  return SetSocketOption(*this, SOL_SOCKET, SO_KEEPALIVE, 1);
}

absl::StatusOr<TcpListener> TcpListener::Bind(const SocketAddress& address,
                                              const BindOptions& options) {
  WEFT_ASSIGN_OR_RETURN(auto bound,
                        internal::BindSocket(internal::Role::kListener, address, options));
  return TcpListener(std::move(bound.socket), bound.address);
}

absl::StatusOr<TcpListener> TcpListener::Bind(std::string_view address,
                                              const BindOptions& options) {
  WEFT_ASSIGN_OR_RETURN(const SocketAddress parsed, ParseAddress(address));
  return Bind(parsed, options);
}

absl::StatusOr<TcpListener> TcpListener::Adopt(UniqueFd fd) {
  WEFT_ASSIGN_OR_RETURN(auto adopted,
                        internal::AdoptSocket(std::move(fd), internal::Role::kListener, false));
  return TcpListener(std::move(adopted.socket), adopted.address);
}

}  // namespace weft::net
