#include "weft/loop/internal/arrival.h"

#include <cstring>

#include "weft/loop/socket.h"

namespace weft::internal {
namespace {

template <typename Info>
bool Extract(const cmsghdr& part, int level, int type, Info& info) {
  if (part.cmsg_level != level || part.cmsg_type != type || part.cmsg_len < CMSG_LEN(sizeof info))
    return false;
  std::memcpy(&info, CMSG_DATA(&part), sizeof info);
  return true;
}

template <typename Info>
void Attach(msghdr& message, ArrivalControl& control, int level, int type, const Info& info) {
  message.msg_control = std::memset(&control, 0, CMSG_SPACE(sizeof info));
  message.msg_controllen = CMSG_SPACE(sizeof info);
  cmsghdr* const part = CMSG_FIRSTHDR(&message);
  part->cmsg_len = CMSG_LEN(sizeof info);
  part->cmsg_level = level;
  part->cmsg_type = type;
  std::memcpy(CMSG_DATA(part), &info, sizeof info);
}

bool IsEveryAddress(const SocketAddress& address) {
  const std::string host = address.host();
  return host == "0.0.0.0" || host == "::" || host == "::ffff:0.0.0.0";
}

}  // namespace

int NoteBinding(Descriptor& socket, const SocketAddress& local) {
  using enum Descriptor::Binding;
  socket.set_binding(local.family() != AF_UNIX && IsEveryAddress(local) ? kEveryAddress
                                                                        : kOneAddress);
  if (socket.binding() == kOneAddress) return 0;
  const int error = SetOption(socket, IPPROTO_IP, IP_PKTINFO, 1);  // An IPv6 socket takes IPv4 too.
  if (error != 0 || local.family() == AF_INET) return error;
  return SetOption(socket, IPPROTO_IPV6, IPV6_RECVPKTINFO, 1);
}

SocketAddress SenderOf(msghdr& message) {
  SocketAddress sender(static_cast<sockaddr*>(message.msg_name), message.msg_namelen);
  for (cmsghdr* part = CMSG_FIRSTHDR(&message); part != nullptr;
       part = CMSG_NXTHDR(&message, part)) {
    // For a broadcast or a multicast, `ipi_spec_dst` is the interface's own address. IPv6 has no
    // such field, so there the kernel is left to choose.
    if (in_pktinfo v4; Extract(*part, IPPROTO_IP, IP_PKTINFO, v4)) {
      Arrival arrival{.family = AF_INET};
      // It is not set for a datagram that was already queued when the socket was adopted.
      if (v4.ipi_spec_dst.s_addr == INADDR_ANY) v4.ipi_spec_dst = v4.ipi_addr;
      std::memcpy(&arrival.address, &v4.ipi_spec_dst, sizeof v4.ipi_spec_dst);
      sender.set_arrival(arrival);
    } else if (in6_pktinfo v6; Extract(*part, IPPROTO_IPV6, IPV6_PKTINFO, v6) &&
                               !IN6_IS_ADDR_MULTICAST(&v6.ipi6_addr) &&
                               !IN6_IS_ADDR_V4MAPPED(&v6.ipi6_addr)) {
      sender.set_arrival({.family = AF_INET6,
                          .interface = IN6_IS_ADDR_LINKLOCAL(&v6.ipi6_addr) ? v6.ipi6_ifindex : 0,
                          .address = v6.ipi6_addr});
    }
  }
  return sender;
}

void SetSource(const Descriptor& socket, const SocketAddress& to, msghdr& message,
               ArrivalControl& control) {
  const Arrival arrival = to.arrival();
  if (arrival.family == AF_UNSPEC || socket.binding() != Descriptor::Binding::kEveryAddress) return;
  if (arrival.family == AF_INET6) {
    return Attach(message, control, IPPROTO_IPV6, IPV6_PKTINFO,
                  in6_pktinfo{.ipi6_addr = arrival.address, .ipi6_ifindex = arrival.interface});
  }
  in_pktinfo info{};
  std::memcpy(&info.ipi_spec_dst, &arrival.address, sizeof info.ipi_spec_dst);
  Attach(message, control, IPPROTO_IP, IP_PKTINFO, info);
}

}  // namespace weft::internal
