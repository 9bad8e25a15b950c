// An open file, with straight-line calls. Nothing here blocks the loop: a call runs on the thread
// pool, except for a read that the page cache can answer. (A file on tmpfs counts as memory, so
// reading it waits if it was swapped out.)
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

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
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

  absl::Status Sync(SyncMode mode = SyncMode::kAll) const;
  absl::Status Truncate(int64_t size) const;
  absl::Status SetPermissions(mode_t permissions) const;
  absl::StatusOr<FileInfo> Stat() const;

  // Ignores cancellation. The file is closed even if this reports an error.
  absl::Status Close();

 private:
  class Call;
  class Running;

  void RequireIdle() const;
  void CloseInBackground();

  FileSystem* files_ = &FileSystem::Kernel();
  FileHandle handle_;
  std::string path_;
  mutable std::atomic<int> calls_ = 0;  // Only to catch misuse.
};

}  // namespace weft

#endif  // WEFT_CORO_FILE_H_
