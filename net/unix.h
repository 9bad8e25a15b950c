// Unix stream sockets. A name is a path, or "@name" in the abstract namespace, of up to 107 bytes.
//
// Threads and lifetime: see "weft/net/socket.h".

#ifndef WEFT_NET_UNIX_H_
#define WEFT_NET_UNIX_H_

#include <sys/socket.h>

#include <cstddef>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "weft/loop/unique_fd.h"
#include "weft/net/socket.h"

namespace weft::net {

class UnixStream final : public SocketStream {
 public:
  // A listener whose backlog is full refuses at once.
  static absl::StatusOr<UnixStream> Connect(std::string_view name);
  static absl::StatusOr<std::pair<UnixStream, UnixStream>> Pair();
  static absl::StatusOr<UnixStream> Adopt(UniqueFd fd);

  using SocketStream::SocketStream;

  // As WriteAll, with copies of up to 253 descriptors. `bytes` is not empty.
  absl::Status WriteWithDescriptors(std::string_view bytes, absl::Span<const int> descriptors);
  // As Read, and appends any descriptors that came with the bytes. A plain Read would close them.
  // If the process has no room for them, the bytes are lost too, and that is an error.
  absl::StatusOr<size_t> ReadWithDescriptors(std::span<char> buffer,
                                             std::vector<UniqueFd>& descriptors);

  // The peer's process, user and group when it connected.
  absl::StatusOr<ucred> PeerCredentials() {
    return GetSocketOption<ucred>(*this, SOL_SOCKET, SO_PEERCRED);
  }
};

class UnixListener : public Listener {
 public:
  // Needs a fiber. A socket file that nobody listens on is replaced. The file stays after Close.
  static absl::StatusOr<UnixListener> Bind(std::string_view name, const BindOptions& options = {});
  static absl::StatusOr<UnixListener> Adopt(UniqueFd fd);

  // Cancelling loses no connection.
  absl::StatusOr<UnixStream> Accept() { return AcceptAs<UnixStream>(); }

 private:
  using Listener::Listener;
};

}  // namespace weft::net

#endif  // WEFT_NET_UNIX_H_
