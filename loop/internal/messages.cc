#include "weft/loop/internal/messages.h"

#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include "weft/loop/internal/arrival.h"

namespace weft::internal {
namespace {

constexpr size_t kMaxDescriptors = 253;  // The kernel's SCM_MAX_FD.

constexpr size_t kMaxBatch = 64;

// Only a connected socket can wait for room in a Unix receiver's queue. Another would spin.
int WhenFull(const SocketAddress& to) { return to.family() == AF_UNIX ? ENOBUFS : EAGAIN; }

// With room for whatever else a socket option may have asked for, such as credentials.
struct alignas(cmsghdr) Control {
  char bytes[CMSG_SPACE(kMaxDescriptors * sizeof(int)) + 256];
};

std::vector<UniqueFd> TakeDescriptors(msghdr& message) {
  std::vector<UniqueFd> descriptors;
  for (cmsghdr* part = CMSG_FIRSTHDR(&message); part != nullptr;
       part = CMSG_NXTHDR(&message, part)) {
    if (part->cmsg_level != SOL_SOCKET || part->cmsg_type != SCM_RIGHTS) continue;
    for (size_t at = 0; at < part->cmsg_len - CMSG_LEN(0); at += sizeof(int)) {
      int received = -1;
      std::memcpy(&received, CMSG_DATA(part) + at, sizeof received);
      descriptors.emplace_back(received);
    }
  }
  return descriptors;
}

// The host may have lost the address that a reply was to leave from. Returns whether to try again.
bool ForgetSource(IoResult sent, const SocketAddress& to, msghdr& message) {
  if (sent.error() != EINVAL && sent.error() != ENETUNREACH) return false;
  message.msg_controllen = 0;
  return to.arrival().family != AF_UNSPEC;
}

}  // namespace

IoResult ReceiveMessage(int fd, iovec buffer, Envelope& envelope) {
  sockaddr_storage sender;
  Control control;
  msghdr message{.msg_name = &sender,
                 .msg_namelen = sizeof sender,
                 .msg_iov = &buffer,
                 .msg_iovlen = 1,
                 .msg_control = &control,
                 .msg_controllen = sizeof control};
  const IoResult size = ResultOf(recvmsg(fd, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC));
  if (!size.ok()) return size;

  envelope.address = SenderOf(message);
  envelope.truncated = (message.msg_flags & (MSG_TRUNC | MSG_CTRUNC)) != 0;
  envelope.descriptors = TakeDescriptors(message);
  return size;
}

IoResult SendMessage(const Descriptor& socket, iovec bytes, const Envelope& envelope) {
  msghdr message{.msg_iov = &bytes, .msg_iovlen = 1};
  if (envelope.address.size() > 0) {
    message.msg_name = const_cast<sockaddr*>(envelope.address.data());
    message.msg_namelen = envelope.address.size();
  }

  ArrivalControl source;
  SetSource(socket, envelope.address, message, source);

  Control control;
  if (const size_t count = envelope.descriptors.size(); count > 0) {
    // The kernel would drop them silently on another family, or on a stream without a byte.
    int family = 0;
    socklen_t size = sizeof family;
    if (getsockopt(socket.fd(), SOL_SOCKET, SO_DOMAIN, &family, &size) < 0) return Errno{};
    if (family != AF_UNIX || count > kMaxDescriptors || bytes.iov_len == 0) return Errno{EINVAL};
    control = {};
    message.msg_control = &control;
    message.msg_controllen = CMSG_SPACE(count * sizeof(int));
    cmsghdr* const part = CMSG_FIRSTHDR(&message);
    part->cmsg_len = CMSG_LEN(count * sizeof(int));
    part->cmsg_level = SOL_SOCKET;
    part->cmsg_type = SCM_RIGHTS;
    for (size_t i = 0; i < count; ++i) {
      const int sent = envelope.descriptors[i].get();
      std::memcpy(CMSG_DATA(part) + i * sizeof sent, &sent, sizeof sent);
    }
  }
  auto send = [&] { return ResultOf(sendmsg(socket.fd(), &message, MSG_DONTWAIT | MSG_NOSIGNAL)); };
  IoResult sent = send();
  if (ForgetSource(sent, envelope.address, message)) sent = send();
  return sent.error() == EAGAIN ? Errno{WhenFull(envelope.address)} : sent;
}

IoResult ReceiveBatch(int fd, std::span<IncomingDatagram> batch) {
  batch = batch.first(std::min(batch.size(), kMaxBatch));
  std::array<mmsghdr, kMaxBatch> messages;
  std::array<iovec, kMaxBatch> buffers;
  std::array<sockaddr_un, kMaxBatch> senders;  // The largest kind of address.
  std::array<ArrivalControl, kMaxBatch> controls;
  for (size_t i = 0; i < batch.size(); ++i) {
    buffers[i] = {batch[i].buffer.data(), batch[i].buffer.size()};
    messages[i] = {{.msg_name = &senders[i],
                    .msg_namelen = sizeof senders[i],
                    .msg_iov = &buffers[i],
                    .msg_iovlen = 1,
                    .msg_control = &controls[i],
                    .msg_controllen = sizeof controls[i]}};
  }
  const int count =
      recvmmsg(fd, messages.data(), batch.size(), MSG_DONTWAIT | MSG_CMSG_CLOEXEC, nullptr);
  for (int i = 0; i < count; ++i) {
    msghdr& header = messages[i].msg_hdr;
    batch[i].size = messages[i].msg_len;
    batch[i].from = SenderOf(header);
    TakeDescriptors(header);  // A batch has no place for them, so this closes them.
    batch[i].truncated = (header.msg_flags & MSG_TRUNC) != 0;
  }
  return ResultOf(count);
}

IoResult SendBatch(const Descriptor& socket, std::span<const OutgoingDatagram> batch) {
  batch = batch.first(std::min(batch.size(), kMaxBatch));
  std::array<mmsghdr, kMaxBatch> messages;
  std::array<iovec, kMaxBatch> buffers;
  std::array<ArrivalControl, kMaxBatch> sources;
  for (size_t i = 0; i < batch.size(); ++i) {
    const auto& [bytes, to] = batch[i];
    buffers[i] = {const_cast<char*>(bytes.data()), bytes.size()};
    messages[i] = {{.msg_name = to.size() > 0 ? const_cast<sockaddr*>(to.data()) : nullptr,
                    .msg_namelen = to.size(),
                    .msg_iov = &buffers[i],
                    .msg_iovlen = 1}};
    SetSource(socket, to, messages[i].msg_hdr, sources[i]);
  }
  auto send = [&] {
    return ResultOf(
        sendmmsg(socket.fd(), messages.data(), batch.size(), MSG_DONTWAIT | MSG_NOSIGNAL));
  };
  IoResult sent = send();
  if (!batch.empty() && ForgetSource(sent, batch[0].to, messages[0].msg_hdr)) sent = send();
  return sent.error() == EAGAIN ? Errno{WhenFull(batch[0].to)} : sent;
}

}  // namespace weft::internal
