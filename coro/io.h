// Any of the loop's operations, as a straight-line call.
//
//   weft::IoResult size = weft::AwaitIo(weft::IoRequest::Read(socket, buffer));
//
// Threads: fibers only.

#ifndef WEFT_CORO_IO_H_
#define WEFT_CORO_IO_H_

#include <poll.h>

#include <cstddef>
#include <span>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "weft/loop/operation.h"
#include "weft/loop/result.h"

namespace weft {

// Cancelling gives ECANCELED, or ETIMEDOUT for a timeout, and then nothing was transferred. A close
// ignores cancellation, and what it ends gives ECANCELED too.
IoResult AwaitIo(const IoRequest& request);

// Wait on a descriptor that Weft does not own, such as a database client's. They are
// level-triggered, and also return on an error or hang-up. A wait takes one system call. As with
// poll(2), closing the descriptor does not end a wait, so cancel that first.
absl::Status WaitReadable(int fd);
absl::Status WaitWritable(int fd);

// As poll(2): waits until any entry is ready, sets every `revents`, and returns how many are not 0.
// A negative descriptor is skipped.
absl::StatusOr<size_t> Poll(std::span<pollfd> entries);

}  // namespace weft

#endif  // WEFT_CORO_IO_H_
