// Sends a file's pages to a socket without copying them, by sendfile(2).
//
// Such pages stay shared with the file until they have been read. For a peer on this machine that
// is long after it has acknowledged them, and truncating the file zeroes a part of them. So the
// last bytes of a body, as many as the sockets can hold, are left to be copied. By the time that
// the last of those is read from the file the shared pages are gone, and WasTruncated has the
// answer.
//
// Threads: a fiber that is the socket's only writer. Nobody may close the socket meanwhile.

#ifndef WEFT_NET_HTTP_INTERNAL_HTTP1_SPLICE_H_
#define WEFT_NET_HTTP_INTERNAL_HTTP1_SPLICE_H_

#include <cstddef>
#include <cstdint>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "weft/coro/file.h"
#include "weft/coro/stream.h"
#include "weft/net/http/internal/http1/truncation_watch.h"

namespace weft::http::internal {

// What is left to send of a file.
struct FileRange {
  void Skip(uint64_t bytes) {
    offset += static_cast<int64_t>(bytes);
    size -= bytes;
  }

  const File& file;
  int64_t offset;
  uint64_t size;
  TruncationWatch watch;
};

// Whether SpliceStart could send any of it. It makes no system call.
bool MaySplice(const FileRange& range, const Stream& to);

// Whether the file has been cut back since SpliceStart first sent any of it.
absl::StatusOr<bool> WasTruncated(const FileRange& range);

// Sends the start of `range`, and skips that. It stops early at anything that copying handles
// better: the file's end, an unreadable page, a full pool. `timeout` is for each `slice` of bytes.
absl::Status SpliceStart(FileRange& range, Stream& to, absl::Duration timeout, size_t slice);

}  // namespace weft::http::internal

#endif  // WEFT_NET_HTTP_INTERNAL_HTTP1_SPLICE_H_
