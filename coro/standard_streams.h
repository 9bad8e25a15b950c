// Standard input, output and error as streams, whether each is a pipe, a socket, a terminal or a
// file. They never block the loop, and leave the descriptors' flags alone. Nothing is buffered.
//
//   WEFT_ASSIGN_OR_RETURN(auto out, weft::OpenSharedStream(STDOUT_FILENO));
//   WEFT_RETURN_IF_ERROR(out->WriteAll("hello\n"));
//
// Threads and lifetime: as Stream. Closing, or CloseWrite, closes only the stream's own copy of the
// descriptor.

#ifndef WEFT_CORO_STANDARD_STREAMS_H_
#define WEFT_CORO_STANDARD_STREAMS_H_

#include <memory>

#include "absl/status/statusor.h"
#include "weft/coro/stream.h"

namespace weft {

// `fd` is any open descriptor. For a pipe of your own, see OpenPipe and DescriptorStream.
absl::StatusOr<std::unique_ptr<Stream>> OpenSharedStream(int fd);

}  // namespace weft

#endif  // WEFT_CORO_STANDARD_STREAMS_H_
