// File calls with callbacks. Reads, writes and syncs on a local disk use the loop's io_uring if it
// has one, and all else runs on the pool. A request can be embedded:
//
//   class Loader {
//     void Start() { request_.Open(path_, {}, [this](weft::IoResult r) { OnOpen(r); }); }
//     weft::FileRequest request_{loop_, pool_};
//   };
//
// A request does one thing at a time. Its callback runs exactly once, on its loop, and never inside
// the call that started it. It gets an errno, or else 0 or a count of bytes; other results are read
// from the request. A call on the pool, other than a clean-up, may fail with kOverloaded.
//
// Threads: its loop's thread.
// Lifetime: the request, its buffers and its file stay until the callback begins; paths are copied.
// The callback may destroy or reuse the request. Destroying it earlier stops the program.

#ifndef WEFT_THREADPOOL_FILE_REQUEST_H_
#define WEFT_THREADPOOL_FILE_REQUEST_H_

#include <cstdint>
#include <exception>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/types/span.h"
#include "weft/loop/callback.h"
#include "weft/loop/loop.h"
#include "weft/threadpool/executor.h"
#include "weft/threadpool/file_operation.h"
#include "weft/threadpool/file_steps.h"
#include "weft/threadpool/file_system.h"
#include "weft/threadpool/replacement.h"

namespace weft {

class FileRequest {
 public:
  using Done = Callback<IoResult>;

  FileRequest(Loop& loop, Executor& pool) : FileRequest(loop, pool, pool.files()) {}
  // For a file that belongs to another file system than the pool's.
  FileRequest(Loop& loop, Executor& pool, FileSystem& files)
      : loop_(loop), files_(files), operation_(loop, pool) {}
  ~FileRequest() {
    WEFT_REQUIRE(!pending_, "a file request cannot be destroyed before it completes");
  }

  bool pending() const { return pending_; }
  // Whether the pool refused the last call. kOverloaded is EAGAIN, which a file can give too.
  bool refused() const { return refused_; }
  // What the last call threw on the pool, such as std::bad_alloc. Its error is then EIO.
  const std::exception_ptr& exception() const { return exception_; }

  // A call that has not begun fails with ECANCELED, and so does one that waits for a FIFO, a
  // terminal or a lease. Any other reports its true outcome.
  void Cancel() { operation_.Cancel(); }

  // Sets file().
  void Open(std::string_view path, const OpenOptions& options, Done done);
  // The file is closed even if this reports an error.
  void Close(FileHandle file, Done done);
  // Short only at the end of the file, or at kCurrentPosition. Cached data skips the pool.
  void Read(FileHandle file, std::span<char> into, int64_t offset, Done done);
  void ReadVector(FileHandle file, absl::Span<const iovec> into, int64_t offset, Done done);
  // As ReadVector, for after FileSystem::TryRead gave nothing.
  void ReadUncached(FileHandle file, absl::Span<const iovec> into, int64_t offset, Done done);
  // Writes everything, or gives the error that stopped it. A part may have been written by then.
  void Write(FileHandle file, std::string_view bytes, int64_t offset, Done done);
  void WriteVector(FileHandle file, absl::Span<const iovec> pieces, int64_t offset, Done done);
  void Sync(FileHandle file, SyncMode mode, Done done);
  void Truncate(FileHandle file, int64_t size, Done done);
  // Reserves disk space, so that writing there cannot fail for want of it.
  void Allocate(FileHandle file, int64_t offset, int64_t size, Growth growth, Done done);
  // As flock(2). EAGAIN if another open file holds a lock in the way. Unlocking is a clean-up.
  void TryLock(FileHandle file, LockMode mode, Done done);
  void SetPermissions(FileHandle file, mode_t permissions, Done done);
  // These set info().
  void Stat(FileHandle file, Done done);
  void Stat(std::string_view path, Symlinks symlinks, Done done);
  // Sets text() to the absolute path, without links, "." or "..".
  void RealPath(std::string_view path, Done done);

  // Sets text().
  void ReadLink(std::string_view path, Done done);
  void Symlink(std::string_view target, std::string_view link, Done done);
  void Rename(std::string_view from, std::string_view to, Done done);
  void Unlink(std::string_view path, Done done);
  void MakeDirectory(std::string_view path, mode_t mode, Done done);
  void RemoveDirectory(std::string_view path, Done done);
  // Sets entries(), sorted by name.
  void ListDirectory(std::string_view path, Done done);

  // These are described in "weft/threadpool/file_steps.h". Cancel can also stop the last three
  // midway, which leaves things as they were.

  void SyncDirectory(std::string_view path, Done done);
  // Both set text() to the new path, and the first sets file().
  void OpenTemporary(std::string_view prefix, Done done);
  void MakeTemporaryDirectory(std::string_view prefix, Done done);
  // Sets text().
  void ReadFile(std::string_view path, Done done, size_t max_size = kDefaultMaxFileSize);
  void ReplaceFile(std::string_view path, std::string_view contents, Done done);
  void CopyFile(std::string_view from, std::string_view to, Done done);

  // ReplaceFile in steps, between which the caller writes to replacement.file(). If it is still
  // `open` after a commit that was cancelled or refused, abandon it, which is a clean-up.
  void BeginReplacement(Replacement& replacement, std::string_view path, Done done);
  void CommitReplacement(Replacement& replacement, Done done);
  void AbandonReplacement(Replacement& replacement, Done done);

  // Results, good until the next call that sets them.
  FileHandle file() const { return file_; }
  const FileInfo& info() const { return info_; }
  std::string& text() { return text_; }
  std::vector<DirectoryEntry>& entries() { return entries_; }

 private:
  // Every call begins with this, before it overwrites the arguments of the last.
  void Begin(Done done, std::string_view path = {}, std::string_view second_path = {});
  template <typename Body>
  void Submit(Body body, Lane lane = Lane::kFast);
  void StartRead(FileHandle file, absl::Span<const iovec> into, int64_t offset);
  void Transfer(FileTransfer::Kind kind, FileHandle file, absl::Span<const iovec> pieces = {},
                int64_t offset = 0);
  void Finish();

  Loop& loop_;
  FileSystem& files_;
  FileOperation operation_;
  Task finished_inline_;
  bool pending_ = false;
  bool refused_ = false;
  Done done_;

  // While the work is pending, these belong to the pool.
  std::string path_;
  std::string second_path_;
  iovec single_piece_{};
  std::pair<int64_t, int64_t> range_;
  IoResult result_ = 0;
  std::exception_ptr exception_;
  FileHandle file_;
  FileInfo info_;
  std::string text_;
  std::vector<DirectoryEntry> entries_;
};

}  // namespace weft

#endif  // WEFT_THREADPOOL_FILE_REQUEST_H_
