// An open file, with straight-line calls. Nothing here blocks the loop. A read that the page cache
// can answer is made at once. (A file on tmpfs counts as memory, so reading it waits if it was
// swapped out.) Most other reads, writes and syncs on a local disk use io_uring if the loop has it,
// and the rest run on the thread pool. docs/storage.md says how to keep data safe from a power cut.
//
//   WEFT_ASSIGN_OR_RETURN(weft::File file, weft::File::Open("data.bin"));
//   WEFT_ASSIGN_OR_RETURN(size_t size, file.Read(buffer, /*offset=*/0));
//
// Cancelling stops a call that has not begun, or that waits for a FIFO, a terminal or a lease. Any
// other is waited for, and reports its true outcome.
//
// Threads: fibers only, except destruction. Any number, on any loops, may use one file at once.
// Lifetime: the destructor closes the file in the background, and cannot report an error: Close a
// file that was written. Closing, moving or destroying it during another call stops the program.

#ifndef WEFT_CORO_FILE_H_
#define WEFT_CORO_FILE_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "weft/loop/io_buffer.h"
#include "weft/threadpool/file_system.h"

namespace weft {

class File {
 public:
  static absl::StatusOr<File> Open(std::string_view path, const OpenOptions& options = {});

  // Creates `prefix` followed by 12 random characters, for this user only, and opens it for reading
  // and writing. path() tells its name. Nothing removes it later.
  static absl::StatusOr<File> OpenTemporary(std::string_view prefix);

  // A closed file.
  File() = default;
  // Takes ownership of `handle`. Error messages call it `path`.
  File(FileSystem& files, FileHandle handle, std::string path)
      : files_(&files), handle_(handle), path_(std::move(path)) {}
  File(File&& other) noexcept;
  File& operator=(File&& other) noexcept;
  ~File();

  bool is_open() const { return handle_.fd >= 0; }
  FileHandle handle() const { return handle_; }
  const std::string& path() const { return path_; }

  // Short only at the end of the file, or at kCurrentPosition.
  absl::StatusOr<size_t> Read(std::span<char> into, int64_t offset) const;
  absl::StatusOr<size_t> ReadVector(absl::Span<const iovec> into, int64_t offset) const;

  // Writes everything, or gives the error that stopped it. A part may have been written by then.
  absl::Status Write(std::string_view bytes, int64_t offset = kCurrentPosition) const;
  absl::Status WriteVector(absl::Span<const iovec> pieces, int64_t offset = kCurrentPosition) const;

  // Puts on disk the writes that had returned before this call. A new file's name also needs
  // SyncDirectory. If it fails they may be lost for good, even though a second try succeeds.
  absl::Status Sync(SyncMode mode = SyncMode::kAll) const;
  // Reserves disk space, so that writing there cannot fail for want of it. New bytes read as zeros.
  absl::Status Allocate(int64_t offset, int64_t size, Growth growth = Growth::kExtendSize) const;
  absl::Status Truncate(int64_t size) const;
  absl::Status SetPermissions(mode_t permissions) const;
  absl::StatusOr<FileInfo> Stat() const;

  // An advisory lock on the whole file, as flock(2). It keeps out any other File, in this process
  // or another, until Unlock, or until this one is closed or destroyed. Lock waits, with no thread
  // and in no order; it looks every 50 ms at least. A change of mode first lets go of the lock.
  absl::Status Lock(LockMode mode = LockMode::kExclusive) const;
  // As Lock, but it gives Unavailable, with EAGAIN, in place of waiting.
  absl::Status TryLock(LockMode mode = LockMode::kExclusive) const;
  // Ignores cancellation.
  absl::Status Unlock() const;

  // Ignores cancellation. The file is closed even if this reports an error.
  absl::Status Close();

 private:
  friend absl::Status ReplaceFile(std::string_view, absl::FunctionRef<absl::Status(const File&)>);
  class Call;
  class Running;

  absl::Status ExplainTransfer(absl::Status status) const;
  void RequireIdle() const;
  void CloseInBackground();

  FileSystem* files_ = &FileSystem::Kernel();
  FileHandle handle_;
  std::string path_;
  mutable std::atomic<int> calls_ = 0;        // Only to catch misuse.
  mutable std::atomic<bool> locked_ = false;  // It may hold a lock.
  mutable std::atomic<bool> permissions_set_ = false;
};

// As ReplaceFile in "weft/coro/paths.h", for contents that are written piece by piece:
//
//   weft::ReplaceFile("snapshot", [&](const weft::File& file) {
//     for (const std::string& row : rows) WEFT_RETURN_IF_ERROR(file.Write(row));
//     return absl::OkStatus();
//   });
//
// If `write` fails or throws, or the fiber is cancelled before the last steps, the old file stays.
// The new one has its permissions, unless `write` sets others.
absl::Status ReplaceFile(std::string_view path, absl::FunctionRef<absl::Status(const File&)> write);

}  // namespace weft

#endif  // WEFT_CORO_FILE_H_
