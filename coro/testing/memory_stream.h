// Two connected streams in memory, for testing protocol code without sockets.
//
//   auto [client, server] = weft::testing::MemoryStreamPair();
//
// They behave as TCP does: a writer waits when its peer is `capacity` bytes behind, writing to a
// closed peer gives EPIPE, and reading from an aborted one gives ECONNRESET. A small capacity
// forces short reads.
//
// Threads and lifetime: as Stream. The two ends may be on different loops.

#ifndef WEFT_CORO_TESTING_MEMORY_STREAM_H_
#define WEFT_CORO_TESTING_MEMORY_STREAM_H_

#include <cstddef>
#include <memory>
#include <utility>

#include "weft/coro/stream.h"

namespace weft::testing {

std::pair<std::unique_ptr<Stream>, std::unique_ptr<Stream>> MemoryStreamPair(
    size_t capacity = 65536);

}  // namespace weft::testing

#endif  // WEFT_CORO_TESTING_MEMORY_STREAM_H_
