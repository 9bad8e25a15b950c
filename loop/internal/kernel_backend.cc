#include "weft/loop/internal/kernel_backend.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <csignal>
#include <ctime>
#include <tuple>

#include "weft/loop/internal/messages.h"
#include "weft/loop/socket.h"
#include "weft/loop/support/block_signals.h"

namespace weft::internal {
namespace {

bool IsPipe(const IoRequest& request) {
  return request.descriptor->kind() == Descriptor::Kind::kPipe;
}

// Pipes have no MSG_NOSIGNAL, so block SIGPIPE and swallow the one that this write raises.
IoResult WritePipe(int fd, absl::Span<const iovec> pieces) {
  const support::BlockSigpipe blocked;
  const IoResult result = ResultOf(writev(fd, pieces.data(), static_cast<int>(pieces.size())));
  size_t offered = 0;
  for (const iovec& piece : pieces) offered += piece.iov_len;
  // A reader that leaves in mid-write raises it too, with a short count instead of an error.
  if (result.ok() ? *result < offered : result.error() == EPIPE) blocked.Swallow();
  return result;
}

IoResult WriteVector(const IoRequest& request) {
  msghdr message{};
  message.msg_iov = static_cast<iovec*>(request.data);
  message.msg_iovlen = std::min<size_t>(request.size, IOV_MAX);
  if (IsPipe(request)) return WritePipe(request.fd, {message.msg_iov, message.msg_iovlen});
  return ResultOf(sendmsg(request.fd, &message, MSG_NOSIGNAL | MSG_DONTWAIT));
}

IoResult Accept(const IoRequest& request) {
  sockaddr_storage storage;
  auto* peer = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof storage;
  const int fd = accept4(request.fd, peer, &size, SOCK_NONBLOCK | SOCK_CLOEXEC);
  // These belong to a connection that died in the queue. The next may be fine.
  if (fd < 0)
    return Errno{errno == ECONNABORTED || errno == EPROTO || errno == ENOPROTOOPT ? EINTR : errno};
  *static_cast<Descriptor*>(request.data) = {Host::Kernel(), fd, request.descriptor->kind()};
  if (request.detail != nullptr) *static_cast<SocketAddress*>(request.detail) = {peer, size};
  return 0;
}

// If nothing listens on a local port, the kernel may pick that very port to connect from. The
// socket would then read its own bytes, and keep the server from starting.
int RefuseItself(const Descriptor& socket, uint16_t port) {
  const Result<SocketAddress> local = LocalAddress(socket);
  if (!local.ok() || local->port() != port) return 0;
  if (const Result<SocketAddress> peer = PeerAddress(socket); !peer.ok() || *peer != *local)
    return 0;
  const sockaddr nowhere{.sa_family = AF_UNSPEC};
  std::ignore = connect(socket.fd(), &nowhere, sizeof nowhere);
  return ECONNREFUSED;
}

// Asking connect again, not SO_ERROR, means that a spurious wake-up cannot pass for success.
IoResult Connect(const IoRequest& request) {
  const auto& address = *static_cast<const SocketAddress*>(request.detail);
  const int error = ErrorOf(connect(request.fd, address.data(), address.size()));
  if (error == EINPROGRESS || error == EALREADY) return Errno{Backend::kPending};
  if (error == 0 && request.descriptor->kind() == Descriptor::Kind::kTcp)
    return Errno{RefuseItself(*request.descriptor, address.port())};
  // A Unix listener's backlog is full, or UDP has no port left. Neither can be waited for.
  if (error == EAGAIN) return Errno{address.family() == AF_UNIX ? ECONNREFUSED : EADDRNOTAVAIL};
  return Errno{error};
}

IoResult Reap(const IoRequest& request) {
  constexpr int kByPidfd = 3;  // P_PIDFD, which older C libraries lack.
  auto& info = *static_cast<siginfo_t*>(request.data);
  info.si_pid = 0;
  if (syscall(SYS_waitid, kByPidfd, request.fd, &info, WEXITED | WNOHANG, nullptr) < 0)
    return Errno{};
  return Errno{info.si_pid == 0 ? Backend::kPending : 0};
}

IoResult Poll(const IoRequest& request, size_t events) {
  pollfd entry{.fd = request.fd, .events = static_cast<short>(events)};
  if (poll(&entry, 1, 0) < 0) return Errno{};
  if (request.fd < 0 || (entry.revents & POLLNVAL) != 0) return Errno{EBADF};
  if (entry.revents == 0) return Errno{Backend::kPending};
  return entry.revents;
}

IoResult AttemptOnce(const IoRequest& request) {
  switch (request.kind) {
    case IoRequest::Kind::kRead:
      return ResultOf(read(request.fd, request.data, request.size));
    case IoRequest::Kind::kReceive:
      return ReceiveMessage(request.fd, {request.data, request.size},
                            *static_cast<Envelope*>(request.detail));
    case IoRequest::Kind::kSend:
      return SendMessage(*request.descriptor, {request.data, request.size},
                         *static_cast<const Envelope*>(request.detail));
    case IoRequest::Kind::kReceiveBatch:
      return ReceiveBatch(request.fd, {static_cast<IncomingDatagram*>(request.data), request.size});
    case IoRequest::Kind::kSendBatch:
      return SendBatch(*request.descriptor,
                       {static_cast<const OutgoingDatagram*>(request.data), request.size});
    case IoRequest::Kind::kReap:
      return Reap(request);
    case IoRequest::Kind::kAccept:
      return Accept(request);
    case IoRequest::Kind::kWrite:
      return WritePipe(request.fd, {iovec{request.data, request.size}});
    case IoRequest::Kind::kWriteVector:
      return WriteVector(request);
    case IoRequest::Kind::kConnect:
      return Connect(request);
    case IoRequest::Kind::kPoll:
      return Poll(request, request.size);
    case IoRequest::Kind::kReadable:
      return Poll(request, POLLIN);
    default:
      WEFT_DIE("a close, or a call on a file, is never attempted");
  }
}

}  // namespace

Instant KernelBackend::Now() {
  timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return Instant::FromNanos(now.tv_sec * 1'000'000'000 + now.tv_nsec);
}

void KernelBackend::Wake() {
  const int saved_errno = errno;
  eventfd_write(wake_.get(), 1);
  errno = saved_errno;
}

IoResult KernelBackend::AttemptOther(const IoRequest& request) {
  for (;;) {
    const IoResult result = AttemptOnce(request);
    if (result.error() != EINTR) return result;
  }
}

// An accept that finds nobody has made and freed a socket by then, which costs ten times this. A
// socket that does not listen is writable, so it still gets its error.
bool KernelBackend::NobodyWaits(const IoRequest& accept) {
  pollfd listener{.fd = accept.fd, .events = POLLIN | POLLOUT};
  return poll(&listener, 1, 0) == 0;
}

}  // namespace weft::internal
