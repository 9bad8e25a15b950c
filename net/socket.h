// What TCP and Unix streams and listeners have in common.
//
// Threads and lifetime: as Stream, for listeners too. One fiber may wait in Accept at a time.

#ifndef WEFT_NET_SOCKET_H_
#define WEFT_NET_SOCKET_H_

#include <cstdint>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "weft/coro/descriptor_stream.h"
#include "weft/coro/pending_calls.h"
#include "weft/coro/status.h"
#include "weft/loop/address.h"
#include "weft/loop/descriptor.h"
#include "weft/loop/socket.h"
#include "weft/loop/unique_fd.h"

namespace weft::net {

// As setsockopt, on any of this layer's sockets. T is the option's own type: an `int` for a flag.
template <typename Socket, typename T>
absl::Status SetSocketOption(Socket& socket, int level, int name, const T& value) {
  return ErrnoStatus(SetOption(socket.descriptor(), level, name, value), "setsockopt");
}

template <typename T = int, typename Socket>
absl::StatusOr<T> GetSocketOption(Socket& socket, int level, int name) {
  const Result<T> value = GetOption<T>(socket.descriptor(), level, name);
  if (!value.ok()) return ErrnoStatus(value.error(), "getsockopt");
  return *value;
}

class SocketStream : public DescriptorStream {
 public:
  // A closed stream.
  SocketStream() = default;
  SocketStream(Descriptor socket, const SocketAddress& peer)
      : DescriptorStream(std::move(socket)), peer_(peer) {}

  const SocketAddress& peer_address() const { return peer_; }
  absl::StatusOr<SocketAddress> LocalAddress() const;

 protected:
  std::string Name() const override;

 private:
  SocketAddress peer_;
};

namespace internal {
class Acceptor;
}

class Listener {
 public:
  // With the port that was really bound.
  const SocketAddress& address() const { return address_; }
  Descriptor& descriptor() { return socket_; }

  // Cancels a pending Accept, waits for it, and frees the address. It ignores cancellation itself.
  absl::Status Close();

 protected:
  Listener(Descriptor socket, const SocketAddress& address)
      : socket_(std::move(socket)), address_(address) {}

  template <typename Stream>
  absl::StatusOr<Stream> AcceptAs() {
    Descriptor socket;
    SocketAddress peer;
    WEFT_RETURN_IF_ERROR(AcceptInto(socket, peer));
    return Stream(std::move(socket), peer);
  }

 private:
  friend class internal::Acceptor;

  absl::Status AcceptInto(Descriptor& socket, SocketAddress& peer);

  Descriptor socket_;
  SocketAddress address_;
  PendingCalls calls_;
};

namespace internal {

struct AddressedSocket {
  Descriptor socket;
  SocketAddress address;  // Its peer's if it is a connected stream, else its own.
};

enum class Role : uint8_t { kStream, kListener, kDatagram };

// Outside a fiber, on the real machine: binding before the runtime starts is usual.
absl::StatusOr<AddressedSocket> BindSocket(Role role, const SocketAddress& address,
                                           const BindOptions& options);
absl::StatusOr<Descriptor> ConnectSocket(int type, const SocketAddress& address);
// Fails unless `fd` has that role, and is a Unix socket exactly if `is_unix`.
absl::StatusOr<AddressedSocket> AdoptSocket(UniqueFd fd, Role role, bool is_unix);

}  // namespace internal
}  // namespace weft::net

#endif  // WEFT_NET_SOCKET_H_
