// One non-blocking call to receive or send messages, with Weft's types in place of the raw ones.

#ifndef WEFT_LOOP_INTERNAL_MESSAGES_H_
#define WEFT_LOOP_INTERNAL_MESSAGES_H_

#include <sys/uio.h>

#include <span>

#include "weft/loop/operation.h"
#include "weft/loop/result.h"

namespace weft::internal {

IoResult ReceiveMessage(int fd, iovec buffer, Envelope& envelope);
IoResult SendMessage(const Descriptor& socket, iovec bytes, const Envelope& envelope);
IoResult ReceiveBatch(int fd, std::span<IncomingDatagram> batch);
IoResult SendBatch(const Descriptor& socket, std::span<const OutgoingDatagram> batch);

}  // namespace weft::internal

#endif  // WEFT_LOOP_INTERNAL_MESSAGES_H_
