#include "weft/threadpool/file_steps.h"

namespace weft::blocking {
namespace {

// Repeats `transfer` until every piece is done, or it moves nothing.
template <typename Transfer>
IoResult Repeat(absl::Span<const iovec> pieces, int64_t offset, Transfer transfer) {
  size_t total = 0;
  for (size_t into_first = 0;;) {
    while (!pieces.empty() && into_first >= pieces.front().iov_len) {
      into_first -= pieces.front().iov_len;
      pieces.remove_prefix(1);
    }
    if (pieces.empty()) return total;
    const iovec rest{static_cast<char*>(pieces.front().iov_base) + into_first,
                     pieces.front().iov_len - into_first};
    const IoResult moved =
        transfer(into_first == 0 ? pieces : absl::MakeConstSpan(&rest, 1), offset);
    if (!moved.ok()) return moved;
    if (*moved == 0) return total;
    total += *moved;
    into_first += *moved;
    if (offset != kCurrentPosition) offset += static_cast<int64_t>(*moved);
  }
}

}  // namespace

IoResult ReadFully(FileSystem& files, FileHandle file, absl::Span<const iovec> into,
                   int64_t offset) {
  if (offset == kCurrentPosition) return files.Read(file, into, offset);
  return Repeat(into, offset,
                [&](auto pieces, int64_t at) { return files.Read(file, pieces, at); });
}

IoResult WriteFully(FileSystem& files, FileHandle file, absl::Span<const iovec> from,
                    int64_t offset) {
  return Repeat(from, offset, [&](auto pieces, int64_t at) {
    const IoResult written = files.Write(file, pieces, at);
    return written.ok() && *written == 0 ? Errno{EIO} : written;
  });
}

}  // namespace weft::blocking
