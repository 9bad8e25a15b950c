// Pipes, socket pairs, and taking over a descriptor that was made elsewhere. These always belong to
// the real machine.
//
// Threads: any. No call blocks.

#ifndef WEFT_LOOP_PIPE_H_
#define WEFT_LOOP_PIPE_H_

#include <sys/socket.h>

#include <utility>

#include "weft/loop/descriptor.h"
#include "weft/loop/result.h"
#include "weft/loop/unique_fd.h"

namespace weft {

struct Pipe {
  Descriptor read_end;
  Descriptor write_end;
};

Result<Pipe> OpenPipe();

// Two connected Unix sockets.
Result<std::pair<Descriptor, Descriptor>> OpenSocketPair(int type = SOCK_STREAM);

// Takes over a socket, pipe, terminal or anything else that can be polled, and makes it
// close-on-exec and non-blocking. The last also affects its duplicates, in any process: for one
// that is shared, such as standard input, see "weft/threadpool/shared_stream.h". A file gives
// EPERM.
Result<Descriptor> Adopt(UniqueFd fd);

}  // namespace weft

#endif  // WEFT_LOOP_PIPE_H_
