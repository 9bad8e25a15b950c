// The progress of one read, write or sync, which may take several system calls. The ring and the
// pool both step through it, and that is what keeps their behaviour the same.
//
// Threads: one at a time.
// Lifetime: the pieces, and what they point to, outlive it.

#ifndef WEFT_THREADPOOL_FILE_TRANSFER_H_
#define WEFT_THREADPOOL_FILE_TRANSFER_H_

#include <sys/uio.h>

#include <cstddef>
#include <cstdint>
#include <stop_token>

#include "absl/types/span.h"
#include "weft/loop/operation.h"
#include "weft/loop/result.h"
#include "weft/threadpool/file_system.h"

namespace weft {

// Copying more than this would keep a loop from its other work for too long.
inline constexpr size_t kMaxInlineRead = size_t{256} << 10;

class FileTransfer {
 public:
  enum class Kind : uint8_t { kRead, kWrite, kSync, kSyncData };

  FileTransfer(Kind kind, FileHandle file, absl::Span<const iovec> pieces = {}, int64_t offset = 0);

  bool done() const { return done_; }
  // Whether any bytes have moved.
  bool begun() const { return total_ > 0; }
  // Once done. A read is short only at the end of the file, or at kCurrentPosition.
  IoResult result() const { return error_ != 0 ? IoResult(Errno{error_}) : total_; }

  bool SuitsRing() const;
  bool is_buffered() const { return !syncs() && !file_.direct; }
  // The next step, which points into this object.
  IoRequest NextRequest();
  void Advance(IoResult step);

  // Takes the remaining steps as blocking calls. `stop` ends a wait for a FIFO or a terminal.
  IoResult Finish(FileSystem& files, const std::stop_token& stop);

 private:
  bool syncs() const { return kind_ == Kind::kSync || kind_ == Kind::kSyncData; }
  absl::Span<const iovec> Rest();
  void Skip(size_t bytes);
  IoResult Step(FileSystem& files, const std::stop_token& stop);

  Kind kind_;
  bool done_ = false;
  int error_ = 0;
  FileHandle file_;
  absl::Span<const iovec> pieces_;
  size_t into_first_ = 0;
  iovec rest_of_first_{};
  int64_t offset_;
  size_t total_ = 0;
};

}  // namespace weft

#endif  // WEFT_THREADPOOL_FILE_TRANSFER_H_
