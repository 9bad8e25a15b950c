#include "weft/net/unix.h"

#include <fcntl.h>

#include <algorithm>
#include <iterator>

#include "absl/strings/str_cat.h"
#include "weft/coro/io.h"
#include "weft/coro/paths.h"
#include "weft/coro/status.h"
#include "weft/loop/pipe.h"

namespace weft::net {
namespace {

absl::StatusOr<SocketAddress> ParseUnixName(std::string_view name) {
  if (const auto address = SocketAddress::Unix(name)) return *address;
  return InvalidInput(absl::StrCat("\"", EscapeForLog(name),
                                   "\" is not a Unix socket's name, which has 1 to 107 bytes"));
}

// A datagram socket asks without disturbing a listener, however busy: it is told EPROTOTYPE.
bool IsStale(std::string_view path, const SocketAddress& address) {
  if (path.starts_with('@')) return false;
  const absl::StatusOr<FileInfo> info = Stat(path, Symlinks::kDoNotFollow);
  return info.ok() && info->type == FileType::kSocket &&
         ErrnoOf(internal::ConnectSocket(SOCK_DGRAM, address).status()) == ECONNREFUSED;
}

}  // namespace

absl::StatusOr<UnixStream> UnixStream::Connect(std::string_view name) {
  WEFT_ASSIGN_OR_RETURN(const SocketAddress address, ParseUnixName(name));
  WEFT_ASSIGN_OR_RETURN(Descriptor socket, internal::ConnectSocket(SOCK_STREAM, address));
  return UnixStream(std::move(socket), address);
}

absl::StatusOr<std::pair<UnixStream, UnixStream>> UnixStream::Pair() {
  Result<std::pair<Descriptor, Descriptor>> pair = OpenSocketPair();
  if (!pair.ok()) return ErrnoStatus(pair.error(), "socketpair");
  return std::pair{UnixStream(std::move(pair->first), {}), UnixStream(std::move(pair->second), {})};
}

absl::StatusOr<UnixStream> UnixStream::Adopt(UniqueFd fd) {
  WEFT_ASSIGN_OR_RETURN(auto adopted,
                        internal::AdoptSocket(std::move(fd), internal::Role::kStream, true));
  return UnixStream(std::move(adopted.socket), adopted.address);
}

absl::Status UnixStream::WriteWithDescriptors(std::string_view bytes,
                                              absl::Span<const int> descriptors) {
  if (calls().closed() || aborted()) return WriteAll(bytes);  // Which says why not.
  const PendingCalls::Call call(calls());
  Envelope envelope;
  for (const int fd : descriptors) {
    if (!envelope.descriptors.emplace_back(fcntl(fd, F_DUPFD_CLOEXEC, 0)))
      return ErrnoStatus(errno, "dup");
  }
  const IoResult sent = AwaitIo(IoRequest::Send(descriptor(), bytes, envelope));
  if (sent.ok()) return *sent == bytes.size() ? absl::OkStatus() : WriteAll(bytes.substr(*sent));
  if (sent.error() != EINVAL) Abort();
  return ErrnoStatus(sent.error(), "send descriptors to", Name());
}

absl::StatusOr<size_t> UnixStream::ReadWithDescriptors(std::span<char> buffer,
                                                       std::vector<UniqueFd>& descriptors) {
  if (calls().closed() || buffer.empty()) return Read(buffer);  // Which says why not.
  const PendingCalls::Call call(calls());
  Envelope envelope;
  const IoResult size = AwaitIo(IoRequest::Receive(descriptor(), buffer, envelope));
  if (!size.ok() || envelope.truncated) {
    return ErrnoStatus(size.ok() ? EMFILE : size.error(), "receive descriptors from", Name());
  }
  std::ranges::move(envelope.descriptors, std::back_inserter(descriptors));
  return *size;
}

absl::StatusOr<UnixListener> UnixListener::Bind(std::string_view name, const BindOptions& options) {
  WEFT_ASSIGN_OR_RETURN(const SocketAddress address, ParseUnixName(name));
  auto bound = internal::BindSocket(internal::Role::kListener, address, options);
  if (ErrnoOf(bound.status()) == EADDRINUSE && IsStale(name, address)) {
    WEFT_RETURN_IF_ERROR(Unlink(name));
    bound = internal::BindSocket(internal::Role::kListener, address, options);
  }
  WEFT_RETURN_IF_ERROR(bound.status());
  return UnixListener(std::move(bound->socket), bound->address);
}

absl::StatusOr<UnixListener> UnixListener::Adopt(UniqueFd fd) {
  WEFT_ASSIGN_OR_RETURN(auto adopted,
                        internal::AdoptSocket(std::move(fd), internal::Role::kListener, true));
  return UnixListener(std::move(adopted.socket), adopted.address);
}

}  // namespace weft::net
