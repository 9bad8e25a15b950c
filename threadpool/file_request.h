// File calls with callbacks. A request embeds its pool work, and can itself be embedded:
//
//   class Loader {
//     void Start() { request_.Open(path_, {}, [this](weft::IoResult r) { OnOpen(r); }); }
//     weft::FileRequest request_{loop_, pool_};
//   };
//
// A request does one thing at a time. Its callback runs exactly once, on its loop, and never inside
// the call that started it. It gets an errno, or else 0 or a count of bytes; other results are read
// from the request. Any call but Close may fail with kOverloaded.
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
#include <vector>

#include "absl/types/span.h"
#include "weft/loop/callback.h"
#include "weft/loop/loop.h"
#include "weft/threadpool/executor.h"
#include "weft/threadpool/file_steps.h"
#include "weft/threadpool/file_system.h"

namespace weft {

class FileRequest {
 public:
  using Done = Callback<IoResult>;

  FileRequest(Loop& loop, Executor& pool) : FileRequest(loop, pool, pool.files()) {}
  // For a file that belongs to another file system than the pool's.
  FileRequest(Loop& loop, Executor& pool, FileSystem& files)
      : loop_(loop), pool_(pool), files_(files) {}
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
  void Cancel() { work_.Cancel(); }

  // Sets file().
  void Open(std::string_view path, const OpenOptions& options, Done done);
  // The file is closed even if this reports an error.
  void Close(FileHandle file, Done done);
  // Short only at the end of the file, or at kCurrentPosition. Cached data skips the pool.
  void Read(FileHandle file, std::span<char> into, int64_t offset, Done done);
  void ReadVector(FileHandle file, absl::Span<const iovec> into, int64_t offset, Done done);
  // As ReadVector, but always on the pool. Use it after FileSystem::TryRead gave nothing.
  void ReadOnPool(FileHandle file, absl::Span<const iovec> into, int64_t offset, Done done);
  // Writes everything, or gives the error that stopped it. A part may have been written by then.
  void Write(FileHandle file, std::string_view bytes, int64_t offset, Done done);
  void WriteVector(FileHandle file, absl::Span<const iovec> pieces, int64_t offset, Done done);
  void Sync(FileHandle file, SyncMode mode, Done done);
  void Truncate(FileHandle file, int64_t size, Done done);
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

  // Both set text() to the new path, and the first sets file().
  void OpenTemporary(std::string_view prefix, Done done);
  void MakeTemporaryDirectory(std::string_view prefix, Done done);
  // Sets text().
  void ReadFile(std::string_view path, Done done, size_t max_size = kDefaultMaxFileSize);
  void ReplaceFile(std::string_view path, std::string_view contents, Done done);
  void CopyFile(std::string_view from, std::string_view to, Done done);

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
  void SubmitRead(FileHandle file, absl::Span<const iovec> into, int64_t offset);
  void StartWrite(FileHandle file, absl::Span<const iovec> pieces, int64_t offset);
  void Finish();

  Loop& loop_;
  Executor& pool_;
  FileSystem& files_;
  Work work_;
  Task finished_inline_;
  bool pending_ = false;
  bool refused_ = false;
  Done done_;

  // While the work is pending, these belong to the pool.
  std::string path_;
  std::string second_path_;
  iovec single_piece_{};
  absl::Span<const iovec> pieces_;
  IoResult result_ = 0;
  std::exception_ptr exception_;
  FileHandle file_;
  FileInfo info_;
  std::string text_;
  std::vector<DirectoryEntry> entries_;
};

}  // namespace weft

#endif  // WEFT_THREADPOOL_FILE_REQUEST_H_
