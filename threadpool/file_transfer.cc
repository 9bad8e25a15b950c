#include "weft/threadpool/file_transfer.h"

#include <poll.h>

#include <cerrno>

namespace weft {
namespace {

constexpr size_t kSector = 512;
// Pinning this many bytes takes about as long as copying kMaxInlineRead.
constexpr size_t kMaxPinnedOnLoop = size_t{2} << 20;

}  // namespace

FileTransfer::FileTransfer(Kind kind, FileHandle file, absl::Span<const iovec> pieces,
                           int64_t offset)
    : kind_(kind), file_(file), pieces_(pieces), offset_(offset) {
  if (kind == Kind::kWrite || (kind == Kind::kRead && offset != kCurrentPosition)) Skip(0);
}

// The ring takes no lock on a file's position, so two calls that relied on it could overlap. So
// could direct appends, since XFS moves the end of the file only when one completes.
bool FileTransfer::SuitsRing() const {
  return file_.suits_ring && !done_ &&
         (offset_ >= 0 ||
          (offset_ == kCurrentPosition && kind_ == Kind::kWrite && file_.appends && !file_.direct));
}

IoRequest FileTransfer::NextRequest() {
  if (syncs()) return IoRequest::SyncFile(file_.fd, kind_ == Kind::kSyncData);
  const absl::Span<const iovec> rest = Rest();
  size_t bytes = 0;
  for (const iovec& piece : rest) bytes += piece.iov_len;
  const bool reads = kind_ == Kind::kRead;
  IoRequest request = (reads ? IoRequest::ReadFile : IoRequest::WriteFile)(file_.fd, rest, offset_);
  // A buffered write on the loop's thread could raise SIGXFSZ there.
  request.on_thread = file_.direct ? bytes > kMaxPinnedOnLoop : !reads || bytes > kMaxInlineRead;
  return request;
}

void FileTransfer::Advance(IoResult step) {
  error_ = step.ok() && *step == 0 && kind_ == Kind::kWrite ? EIO : step.error();
  done_ = error_ != 0 || *step == 0;
  if (done_) return;
  total_ += *step;
  if (offset_ != kCurrentPosition) offset_ += static_cast<int64_t>(*step);
  Skip(*step);
  // A direct read ends inside a sector only where the file does, and no other could start there.
  if (kind_ == Kind::kRead &&
      (offset_ == kCurrentPosition || (file_.direct && *step % kSector != 0)))
    done_ = true;
}

IoResult FileTransfer::Finish(FileSystem& files, const std::stop_token& stop) {
  while (!done_) Advance(Step(files, stop));
  return result();
}

absl::Span<const iovec> FileTransfer::Rest() {
  if (into_first_ == 0) return pieces_;
  rest_of_first_ = {static_cast<char*>(pieces_.front().iov_base) + into_first_,
                    pieces_.front().iov_len - into_first_};
  return {&rest_of_first_, 1};
}

void FileTransfer::Skip(size_t bytes) {
  for (into_first_ += bytes; !pieces_.empty() && into_first_ >= pieces_.front().iov_len;) {
    into_first_ -= pieces_.front().iov_len;
    pieces_.remove_prefix(1);
  }
  done_ = pieces_.empty();
}

IoResult FileTransfer::Step(FileSystem& files, const std::stop_token& stop) {
  if (syncs())
    return Errno{files.Sync(file_, kind_ == Kind::kSync ? SyncMode::kAll : SyncMode::kDataOnly)};
  const bool reads = kind_ == Kind::kRead;
  const bool waits = file_.waits && (!reads || offset_ == kCurrentPosition);
  for (;;) {
    if (const int error = waits ? files.AwaitReady(file_, reads ? POLLIN : POLLOUT, stop) : 0)
      return Errno{error};
    const IoResult moved =
        reads ? files.Read(file_, Rest(), offset_) : files.Write(file_, Rest(), offset_);
    if (!waits || moved.error() != EAGAIN) return moved;
  }
}

}  // namespace weft
