// One non-blocking recvmsg or sendmsg, with an Envelope in place of the raw control data.

#ifndef WEFT_LOOP_INTERNAL_MESSAGES_H_
#define WEFT_LOOP_INTERNAL_MESSAGES_H_

#include <sys/uio.h>

#include "weft/loop/operation.h"
#include "weft/loop/result.h"

namespace weft::internal {

IoResult ReceiveMessage(int fd, iovec buffer, Envelope& envelope);
IoResult SendMessage(int fd, iovec bytes, const Envelope& envelope);

}  // namespace weft::internal

#endif  // WEFT_LOOP_INTERNAL_MESSAGES_H_
