// File jobs that take several blocking calls. FileRequest and //coro run them on a pool.
//
// Each `int` returned is 0 or an errno. A job that sees its `stop` token undoes what it can and
// gives ECANCELED.
//
// Threads: pool threads, or any other that may block.

#ifndef WEFT_THREADPOOL_FILE_STEPS_H_
#define WEFT_THREADPOOL_FILE_STEPS_H_

#include <cstddef>
#include <cstdint>
#include <stop_token>
#include <string>
#include <string_view>

#include "absl/types/span.h"
#include "weft/loop/result.h"
#include "weft/threadpool/file_system.h"

namespace weft::blocking {

// Short only at the end of the file. At kCurrentPosition it makes one read, as a pipe needs.
IoResult ReadFully(FileSystem& files, FileHandle file, absl::Span<const iovec> into,
                   int64_t offset);

// Writes everything, or gives the error that stopped it. A part may have been written by then.
IoResult WriteFully(FileSystem& files, FileHandle file, absl::Span<const iovec> from,
                    int64_t offset);

}  // namespace weft::blocking

#endif  // WEFT_THREADPOOL_FILE_STEPS_H_
