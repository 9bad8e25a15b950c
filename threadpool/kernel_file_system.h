// The real file system's blocking calls. A test can derive from it to make chosen calls fail or
// stall. FileSystem::Kernel() is this, with io_uring for what suits it.
//
// Threads: as FileSystem.

#ifndef WEFT_THREADPOOL_KERNEL_FILE_SYSTEM_H_
#define WEFT_THREADPOOL_KERNEL_FILE_SYSTEM_H_

#include "weft/threadpool/file_system.h"

namespace weft {

class KernelFileSystem : public FileSystem {
 public:
  Result<FileHandle> Open(std::string_view path, const OpenOptions& options) override;
  int Close(FileHandle file) override;
  IoResult Read(FileHandle file, absl::Span<const iovec> into, int64_t offset) override;
  IoResult Write(FileHandle file, absl::Span<const iovec> from, int64_t offset) override;
  std::optional<size_t> TryRead(FileHandle file, absl::Span<const iovec> into,
                                int64_t offset) override;
  int Sync(FileHandle file, SyncMode mode) override;
  int Truncate(FileHandle file, int64_t size) override;
  int SetPermissions(FileHandle file, mode_t permissions) override;
  int SetOwner(FileHandle file, uid_t user, gid_t group) override;
  Result<FileInfo> Stat(FileHandle file) override;
  Result<FileInfo> Stat(std::string_view path, Symlinks symlinks) override;
  int Rename(std::string_view from, std::string_view to) override;
  int Unlink(std::string_view path) override;
  int MakeDirectory(std::string_view path, mode_t mode) override;
  int RemoveDirectory(std::string_view path) override;
  int Symlink(std::string_view target, std::string_view link) override;
  Result<std::string> ReadLink(std::string_view path) override;
  Result<std::string> RealPath(std::string_view path) override;
  Result<std::vector<DirectoryEntry>> ListDirectory(std::string_view path) override;
  uint64_t Random() override;
  int TryLock(FileHandle file, LockMode mode) override;
  int Allocate(FileHandle file, int64_t offset, int64_t size, Growth growth) override;
  Result<FileHandle> OpenOrStop(std::string_view path, const OpenOptions& options,
                                const std::stop_token& stop) override;
  int AwaitReady(FileHandle file, short event, const std::stop_token& stop) override;
  Result<FileHandle> OpenUnnamed(std::string_view path, mode_t mode) override;
  int Link(FileHandle unnamed, std::string_view path) override;
  Result<FileAttributes> GetAttributes(std::string_view path) override;
  int SetAttribute(FileHandle file, const std::string& name,
                   std::optional<std::string_view> value) override;
  int CheckWritable(std::string_view path) override;
};

}  // namespace weft

#endif  // WEFT_THREADPOOL_KERNEL_FILE_SYSTEM_H_
