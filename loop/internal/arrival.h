// Makes a UDP socket that is bound to every address reply from the one that it was asked at. Left
// to itself the kernel picks a source by its routes, and a connected client drops that reply.

#ifndef WEFT_LOOP_INTERNAL_ARRIVAL_H_
#define WEFT_LOOP_INTERNAL_ARRIVAL_H_

#include <netinet/in.h>
#include <sys/socket.h>

#include "weft/loop/address.h"
#include "weft/loop/descriptor.h"

namespace weft::internal {

// Room for the control messages of one datagram, also if the program has asked for others.
struct alignas(cmsghdr) ArrivalControl {
  char bytes[192];
};

// Sets the binding of a datagram socket whose address is or will be `local`. If that is every
// address, it asks for IP_PKTINFO. Returns 0 or an errno.
int NoteBinding(Descriptor& socket, const SocketAddress& local);

// The sender of a message that was received, with where it arrived.
SocketAddress SenderOf(msghdr& message);

// Sets the source of a message, if `to` came from SenderOf and `socket` has no address of its own.
void SetSource(const Descriptor& socket, const SocketAddress& to, msghdr& message,
               ArrivalControl& control);

}  // namespace weft::internal

#endif  // WEFT_LOOP_INTERNAL_ARRIVAL_H_
