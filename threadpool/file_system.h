// What carries out file requests. Weft reaches files only through this interface, so that a test or
// a simulation can supply its own. Each request is offered to Start. One that it does not take runs
// on the pool, as the blocking calls below, one for each system call.
//
// Each `int` returned is 0 or an errno. A path that holds a NUL byte is refused with EINVAL.
//
// Threads: pool threads, several at once. Start and TryRead are for a loop's thread.

#ifndef WEFT_THREADPOOL_FILE_SYSTEM_H_
#define WEFT_THREADPOOL_FILE_SYSTEM_H_

#include <fcntl.h>
#include <sys/types.h>
#include <sys/uio.h>

#include <cstdint>
#include <map>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "absl/time/time.h"
#include "absl/types/span.h"
#include "weft/loop/result.h"

namespace weft {

class FileOperation;

// Where a file is kept.
enum class Storage : uint8_t {
  kUnknown,  // Perhaps on another machine, so that even its cached details may take a round trip.
  kLocal,
  kMemory,  // A regular file on tmpfs.
};

// An open file. It does not close itself.
struct FileHandle {
  int fd = -1;
  bool direct = false;  // Opened with O_DIRECT, so no read can be served from the cache.
  Storage storage = Storage::kUnknown;
  bool waits = false;           // A FIFO or a terminal, where a read or a write can wait for ever.
  bool suits_ring : 1 = false;  // A regular file or a block device, on this machine's own disks.
  bool appends : 1 = false;     // Opened with O_APPEND.
};

// As an offset: the file's own position, for pipes, terminals and appending.
inline constexpr int64_t kCurrentPosition = -1;

struct OpenOptions {
  // As for open(2). O_CLOEXEC and O_NOCTTY are always added.
  int flags = O_RDONLY;
  // For a new file, before the umask.
  mode_t mode = 0666;
  // Fails with ELOOP if any part of the path is a symbolic link. Needs Linux 5.6.
  bool no_symlinks = false;
};

enum class FileType : uint8_t { kRegular, kDirectory, kSymlink, kFifo, kSocket, kDevice };
enum class Symlinks : uint8_t { kFollow, kDoNotFollow };
enum class SyncMode : uint8_t { kAll, kDataOnly };
enum class LockMode : uint8_t { kExclusive, kShared, kUnlocked };
enum class Growth : uint8_t { kExtendSize, kKeepSize };

struct FileInfo {
  FileType type = FileType::kRegular;
  mode_t permissions = 0;
  int64_t size = 0;
  uint64_t device = 0;
  uint64_t inode = 0;
  uint64_t links = 0;
  uid_t user = 0;
  gid_t group = 0;
  absl::Time accessed;
  absl::Time modified;
  absl::Time changed;
};

struct DirectoryEntry {
  std::string name;
  FileType type = FileType::kRegular;  // Of the entry itself, not of what a link points to.
};

// Extended attributes by name. A file's ACL is one of them.
using FileAttributes = std::map<std::string, std::string>;

class FileSystem {
 public:
  // The real one.
  static FileSystem& Kernel();

  virtual ~FileSystem() = default;

  virtual Result<FileHandle> Open(std::string_view path, const OpenOptions& options) = 0;
  virtual int Close(FileHandle file) = 0;
  // Either may transfer fewer bytes than asked.
  virtual IoResult Read(FileHandle file, absl::Span<const iovec> into, int64_t offset) = 0;
  virtual IoResult Write(FileHandle file, absl::Span<const iovec> from, int64_t offset) = 0;
  // Reads without blocking, if that fills `into` or reaches the end of the file. Otherwise it may
  // still have written to `into`.
  virtual std::optional<size_t> TryRead(FileHandle file, absl::Span<const iovec> into,
                                        int64_t offset) = 0;
  virtual int Sync(FileHandle file, SyncMode mode) = 0;
  virtual int Truncate(FileHandle file, int64_t size) = 0;
  virtual int SetPermissions(FileHandle file, mode_t permissions) = 0;
  virtual int SetOwner(FileHandle file, uid_t user, gid_t group) = 0;
  virtual Result<FileInfo> Stat(FileHandle file) = 0;

  virtual Result<FileInfo> Stat(std::string_view path, Symlinks symlinks) = 0;
  virtual int Rename(std::string_view from, std::string_view to) = 0;
  virtual int Unlink(std::string_view path) = 0;
  virtual int MakeDirectory(std::string_view path, mode_t mode) = 0;
  virtual int RemoveDirectory(std::string_view path) = 0;
  virtual int Symlink(std::string_view target, std::string_view link) = 0;
  virtual Result<std::string> ReadLink(std::string_view path) = 0;
  // The absolute path, without links, "." or "..".
  virtual Result<std::string> RealPath(std::string_view path) = 0;
  // Sorted by name, without "." and "..".
  virtual Result<std::vector<DirectoryEntry>> ListDirectory(std::string_view path) = 0;
  // Bits for temporary names.
  virtual uint64_t Random() = 0;

  // The rest are for what not every file system has. By default it has none of it.

  // Takes over an operation and returns true, or leaves it to the pool.
  virtual bool Start(FileOperation& /*operation*/) { return false; }
  // As flock(2), but it gives EAGAIN in place of waiting.
  virtual int TryLock(FileHandle /*file*/, LockMode /*mode*/) { return ENOTSUP; }
  // As fallocate(2).
  virtual int Allocate(FileHandle /*file*/, int64_t /*offset*/, int64_t /*size*/, Growth) {
    return ENOTSUP;
  }
  // As Open, but `stop` ends a wait for a FIFO's reader or for a lease, with ECANCELED. A FIFO's
  // writer is awaited by the first read instead. Each transfer on a handle that `waits` must follow
  // AwaitReady, and may give EAGAIN.
  virtual Result<FileHandle> OpenOrStop(std::string_view path, const OpenOptions& options,
                                        const std::stop_token& /*stop*/) {
    return Open(path, options);
  }
  // Waits for POLLIN or POLLOUT, or gives ECANCELED.
  virtual int AwaitReady(FileHandle /*file*/, short /*event*/, const std::stop_token& /*stop*/) {
    return 0;
  }
  // A new file that is to become `path`, in the same directory. It has no name, and vanishes with
  // the process, until Link gives it one.
  virtual Result<FileHandle> OpenUnnamed(std::string_view /*path*/, mode_t /*mode*/) {
    return Errno{ENOTSUP};
  }
  virtual int Link(FileHandle /*unnamed*/, std::string_view /*path*/) { return ENOTSUP; }
  // Those that this user may read.
  virtual Result<FileAttributes> GetAttributes(std::string_view /*path*/) {
    return FileAttributes();
  }
  // No value removes it, if it is there.
  virtual int SetAttribute(FileHandle /*file*/, const std::string& /*name*/,
                           std::optional<std::string_view> /*value*/) {
    return ENOTSUP;
  }
  // 0 if this user may write to the file.
  virtual int CheckWritable(std::string_view /*path*/) { return 0; }
};

}  // namespace weft

#endif  // WEFT_THREADPOOL_FILE_SYSTEM_H_
