#include "weft/threadpool/kernel_file_system.h"

#include <dirent.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "absl/base/no_destructor.h"
#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "weft/loop/host.h"
#include "weft/loop/io_buffer.h"
#include "weft/loop/unique_fd.h"
#include "weft/threadpool/executor.h"
#include "weft/threadpool/file_operation.h"
#include "weft/threadpool/file_steps.h"

namespace weft {
namespace {

// Calls `call` with the path as a C string. It returns -1 and sets errno on failure, as does this.
template <typename Call>
long WithPath(std::string_view path, Call call) {
  char text[PATH_MAX];
  if (path.size() >= sizeof text || absl::StrContains(path, '\0')) {
    errno = path.size() >= sizeof text ? ENAMETOOLONG : EINVAL;
    return -1;
  }
  text[path.copy(text, path.size())] = '\0';
  return TEMP_FAILURE_RETRY(call(static_cast<const char*>(text)));
}

int WithPaths(std::string_view first, std::string_view second,
              int (*call)(const char*, const char*)) {
  return ErrorOf(WithPath(first, [&](const char* a) {
    return WithPath(second, [&](const char* b) { return call(a, b); });
  }));
}

int Count(absl::Span<const iovec> pieces) {
  return static_cast<int>(std::min<size_t>(pieces.size(), IOV_MAX));
}

FileType TypeOf(mode_t mode) {
  if (S_ISREG(mode)) return FileType::kRegular;
  if (S_ISDIR(mode)) return FileType::kDirectory;
  if (S_ISLNK(mode)) return FileType::kSymlink;
  if (S_ISFIFO(mode)) return FileType::kFifo;
  return S_ISSOCK(mode) ? FileType::kSocket : FileType::kDevice;
}

FileInfo InfoOf(const struct stat& status) {
  return {.type = TypeOf(status.st_mode),
          .permissions = status.st_mode & 07777,
          .size = status.st_size,
          .device = status.st_dev,
          .inode = status.st_ino,
          .links = status.st_nlink,
          .user = status.st_uid,
          .group = status.st_gid,
          .accessed = absl::TimeFromTimespec(status.st_atim),
          .modified = absl::TimeFromTimespec(status.st_mtim),
          .changed = absl::TimeFromTimespec(status.st_ctim)};
}

// ZFS ignores a request not to wait, so the ring would make a cold read on the loop.
Storage StorageOf(int fd, const struct stat& status, bool& is_zfs) {
  constexpr uint32_t kZfsMagic = 0x2fc12fc1;
  // Asking a remote file system is a round trip, so ask each once. A stale entry only costs speed.
  static constinit std::array<std::atomic<dev_t>, 31> unknown{};
  std::atomic<dev_t>& entry = unknown[status.st_dev % unknown.size()];
  struct statfs system;
  if (entry == status.st_dev || fstatfs(fd, &system) < 0) return Storage::kUnknown;
  is_zfs = static_cast<uint32_t>(system.f_type) == kZfsMagic;
  switch (static_cast<uint32_t>(system.f_type)) {
    case BTRFS_SUPER_MAGIC:
    case EXT4_SUPER_MAGIC:
    case F2FS_SUPER_MAGIC:
    case OVERLAYFS_SUPER_MAGIC:
    case XFS_SUPER_MAGIC:
    case kZfsMagic:
      return Storage::kLocal;
    case RAMFS_MAGIC:
    case TMPFS_MAGIC:  // /dev is one too.
      return S_ISREG(status.st_mode) ? Storage::kMemory : Storage::kLocal;
    default:
      entry = status.st_dev;
      return Storage::kUnknown;
  }
}

FileHandle HandleFor(int fd, int flags) {
  FileHandle file{.fd = fd, .direct = (flags & O_DIRECT) != 0, .appends = (flags & O_APPEND) != 0};
  struct stat status;
  if (fstat(fd, &status) < 0) return file;
  bool is_zfs = false;
  file.storage = StorageOf(fd, status, is_zfs);
  // The loop's own thread issues a direct write, and would die of the SIGXFSZ for one past the
  // limit.
  rlimit size{RLIM_INFINITY, RLIM_INFINITY};
  if (file.direct && (flags & O_ACCMODE) != O_RDONLY) getrlimit(RLIMIT_FSIZE, &size);
  file.suits_ring = file.storage == Storage::kLocal && !is_zfs && size.rlim_cur == RLIM_INFINITY &&
                    (S_ISREG(status.st_mode) || S_ISBLK(status.st_mode));
  return file;
}

class KernelWithRing final : public KernelFileSystem {
  bool Start(FileOperation& operation) override { return operation.TryOnRing(); }
};

std::string ProcPath(FileHandle file) { return absl::StrCat("/proc/thread-self/fd/", file.fd); }

}  // namespace

FileSystem& FileSystem::Kernel() {
  static absl::NoDestructor<KernelWithRing> files;
  return *files;
}

Result<FileHandle> KernelFileSystem::Open(std::string_view path, const OpenOptions& options) {
  const int flags = options.flags | O_CLOEXEC | ((options.flags & O_PATH) != 0 ? 0 : O_NOCTTY);
  const long fd = WithPath(path, [&](const char* name) -> long {
    if (!options.no_symlinks) return open(name, flags, options.mode);
    const bool creates = (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE;
    open_how how{.flags = static_cast<uint64_t>(flags),
                 .mode = creates ? options.mode : 0,
                 .resolve = RESOLVE_NO_SYMLINKS};
    return syscall(SYS_openat2, AT_FDCWD, name, &how, sizeof how);
  });
  if (fd < 0) return Errno{};
  return HandleFor(static_cast<int>(fd), flags);
}

int KernelFileSystem::Close(FileHandle file) { return Host::Kernel().Close(file.fd); }

IoResult KernelFileSystem::Read(FileHandle file, absl::Span<const iovec> into, int64_t offset) {
  return ResultOf(TEMP_FAILURE_RETRY(offset == kCurrentPosition
                                         ? readv(file.fd, into.data(), Count(into))
                                         : preadv(file.fd, into.data(), Count(into), offset)));
}

IoResult KernelFileSystem::Write(FileHandle file, absl::Span<const iovec> from, int64_t offset) {
  return ResultOf(TEMP_FAILURE_RETRY(offset == kCurrentPosition
                                         ? writev(file.fd, from.data(), Count(from))
                                         : pwritev(file.fd, from.data(), Count(from), offset)));
}

std::optional<size_t> KernelFileSystem::TryRead(FileHandle file, absl::Span<const iovec> into,
                                                int64_t offset) {
  size_t wanted = 0;
  for (const iovec& piece : into) wanted += piece.iov_len;
  if (file.direct || offset < 0 || wanted > kMaxInlineRead) return std::nullopt;
  // tmpfs refuses the flag. It waits only for swap, as touching any of the process's memory may.
  const int flags = file.storage == Storage::kMemory ? 0 : RWF_NOWAIT;
  const ssize_t size = preadv2(file.fd, into.data(), Count(into), offset, flags);
  if (size < 0) return std::nullopt;
  if (static_cast<size_t>(size) == wanted) return size;
  // A partly cached read is short too, and on Linux 5.10 it can even be empty.
  struct stat status;
  if (fstat(file.fd, &status) == 0 && offset + size == status.st_size) return size;
  return std::nullopt;
}

int KernelFileSystem::Sync(FileHandle file, SyncMode mode) {
  return ErrorOf(mode == SyncMode::kAll ? fsync(file.fd) : fdatasync(file.fd));
}

int KernelFileSystem::Truncate(FileHandle file, int64_t size) {
  return ErrorOf(TEMP_FAILURE_RETRY(ftruncate(file.fd, size)));
}

int KernelFileSystem::SetPermissions(FileHandle file, mode_t permissions) {
  return ErrorOf(fchmod(file.fd, permissions));
}

int KernelFileSystem::SetOwner(FileHandle file, uid_t user, gid_t group) {
  return ErrorOf(fchown(file.fd, user, group));
}

Result<FileInfo> KernelFileSystem::Stat(FileHandle file) {
  struct stat status;
  if (fstat(file.fd, &status) < 0) return Errno{};
  return InfoOf(status);
}

Result<FileInfo> KernelFileSystem::Stat(std::string_view path, Symlinks symlinks) {
  struct stat status;
  const int flags = symlinks == Symlinks::kFollow ? 0 : AT_SYMLINK_NOFOLLOW;
  if (WithPath(path, [&](const char* name) { return fstatat(AT_FDCWD, name, &status, flags); }) <
      0) {
    return Errno{};
  }
  return InfoOf(status);
}

int KernelFileSystem::Rename(std::string_view from, std::string_view to) {
  return WithPaths(from, to, rename);
}

int KernelFileSystem::Unlink(std::string_view path) { return ErrorOf(WithPath(path, unlink)); }

int KernelFileSystem::MakeDirectory(std::string_view path, mode_t mode) {
  return ErrorOf(WithPath(path, [mode](const char* name) { return mkdir(name, mode); }));
}

int KernelFileSystem::RemoveDirectory(std::string_view path) {
  return ErrorOf(WithPath(path, rmdir));
}

int KernelFileSystem::Symlink(std::string_view target, std::string_view link) {
  return WithPaths(target, link, symlink);
}

Result<std::string> KernelFileSystem::ReadLink(std::string_view path) {
  char target[PATH_MAX];
  const long size =
      WithPath(path, [&](const char* name) { return readlink(name, target, sizeof target); });
  if (size < 0) return Errno{};
  return std::string(target, size);
}

Result<std::string> KernelFileSystem::RealPath(std::string_view path) {
  char real[PATH_MAX];
  if (WithPath(path, [&](const char* name) { return realpath(name, real) ? 0 : -1; }) < 0) {
    return Errno{};
  }
  return std::string(real);
}

Result<std::vector<DirectoryEntry>> KernelFileSystem::ListDirectory(std::string_view path) {
  DIR* directory = nullptr;
  WithPath(path, [&](const char* name) { return (directory = opendir(name)) ? 0 : -1; });
  if (directory == nullptr) return Errno{};
  const absl::Cleanup close = [directory] { closedir(directory); };

  std::vector<DirectoryEntry> entries;
  for (;;) {
    errno = 0;
    const dirent* entry = readdir(directory);
    if (entry == nullptr) break;
    const std::string_view name = entry->d_name;
    if (name == "." || name == "..") continue;
    struct stat status;
    status.st_mode = DTTOIF(entry->d_type);
    if (entry->d_type == DT_UNKNOWN &&
        fstatat(dirfd(directory), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0) {
      if (errno == ENOENT) continue;  // Removed meanwhile.
      break;
    }
    entries.push_back({std::string(name), TypeOf(status.st_mode)});
  }
  if (errno != 0) return Errno{};
  std::ranges::sort(entries, {}, &DirectoryEntry::name);
  return entries;
}

uint64_t KernelFileSystem::Random() { return Host::Kernel().Random(); }

int KernelFileSystem::TryLock(FileHandle file, LockMode mode) {
  const int how = mode == LockMode::kExclusive ? LOCK_EX
                  : mode == LockMode::kShared  ? LOCK_SH
                                               : LOCK_UN;
  return ErrorOf(TEMP_FAILURE_RETRY(flock(file.fd, how | LOCK_NB)));
}

int KernelFileSystem::Allocate(FileHandle file, int64_t offset, int64_t size, Growth growth) {
  const int mode = growth == Growth::kKeepSize ? FALLOC_FL_KEEP_SIZE : 0;
  return ErrorOf(TEMP_FAILURE_RETRY(fallocate(file.fd, mode, offset, size)));
}

Result<FileHandle> KernelFileSystem::OpenOrStop(std::string_view path, const OpenOptions& options,
                                                const std::stop_token& stop) {
  struct stat status = {};
  if ((options.flags & (O_NONBLOCK | O_PATH)) == 0)
    WithPath(path, [&](const char* name) { return stat(name, &status); });
  const bool fifo = S_ISFIFO(status.st_mode);
  const bool regular = S_ISREG(status.st_mode);
  OpenOptions prompt = options;
  if (fifo || regular) prompt.flags |= O_NONBLOCK;
  Result<FileHandle> file = Open(path, prompt);
  // There is no event for a FIFO's first reader, or for the end of another process's lease.
  for (; (fifo && file.error() == ENXIO) || (regular && file.error() == EWOULDBLOCK);
       file = Open(path, prompt)) {
    if (stop.stop_requested()) return Errno{ECANCELED};
    absl::SleepFor(absl::Milliseconds(10));
  }
  if (!file.ok()) return file;
  file->waits = fifo || (S_ISCHR(status.st_mode) && isatty(file->fd) != 0);
  if (regular || file->waits)
    fcntl(file->fd, F_SETFL, options.flags | (file->waits ? O_NONBLOCK : 0));
  return file;
}

int KernelFileSystem::AwaitReady(FileHandle file, short event, const std::stop_token& stop) {
  std::array<pollfd, 2> entries{{{.fd = file.fd, .events = event}}};
  if (poll(entries.data(), 1, 0) == 1) return 0;
  const UniqueFd stopped(eventfd(0, EFD_CLOEXEC));
  if (!stopped) return errno;
  const std::stop_callback on_stop(stop, [&stopped] { eventfd_write(stopped.get(), 1); });
  entries[1] = {.fd = stopped.get(), .events = POLLIN};
  if (TEMP_FAILURE_RETRY(poll(entries.data(), entries.size(), -1)) < 0) return errno;
  return entries[0].revents != 0 ? 0 : ECANCELED;
}

Result<FileHandle> KernelFileSystem::OpenUnnamed(std::string_view path, mode_t mode) {
  const Result<FileHandle> file =
      Open(blocking::DirectoryOf(path), {.flags = O_RDWR | O_TMPFILE, .mode = mode});
  // File systems and sandboxes refuse in many ways. Any other cause stops a named file too.
  if (!file.ok()) return Errno{ENOTSUP};
  if (access(ProcPath(*file).c_str(), F_OK) == 0) return file;
  Close(*file);
  return Errno{ENOTSUP};  // Link needs /proc.
}

int KernelFileSystem::Link(FileHandle unnamed, std::string_view path) {
  return ErrorOf(WithPath(path, [unnamed](const char* name) {
    return linkat(AT_FDCWD, ProcPath(unnamed).c_str(), AT_FDCWD, name, AT_SYMLINK_FOLLOW);
  }));
}

Result<FileAttributes> KernelFileSystem::GetAttributes(std::string_view path) {
  FileAttributes attributes;
  const long error = WithPath(path, [&](const char* file) -> long {
    const IoBuffer names(XATTR_LIST_MAX);
    const IoBuffer value(XATTR_SIZE_MAX);
    const ssize_t length = listxattr(file, names.data(), names.size());
    for (ssize_t at = 0; at < length;
         at += static_cast<ssize_t>(std::strlen(names.data() + at)) + 1) {
      const ssize_t size = getxattr(file, names.data() + at, value.data(), value.size());
      if (size >= 0) attributes[names.data() + at].assign(value.data(), size);
      if (size < 0 && errno != ENODATA && errno != EACCES) return size;
    }
    return length;
  });
  if (error < 0 && errno != ENOTSUP) return Errno{};
  return attributes;
}

int KernelFileSystem::SetAttribute(FileHandle file, const std::string& name,
                                   std::optional<std::string_view> value) {
  if (value) return ErrorOf(fsetxattr(file.fd, name.c_str(), value->data(), value->size(), 0));
  const int error = ErrorOf(fremovexattr(file.fd, name.c_str()));
  return error == ENODATA ? 0 : error;
}

int KernelFileSystem::CheckWritable(std::string_view path) {
  return ErrorOf(
      WithPath(path, [](const char* name) { return faccessat(AT_FDCWD, name, W_OK, AT_EACCESS); }));
}

FileSystem& Executor::files() const { return files_ != nullptr ? *files_ : FileSystem::Kernel(); }

}  // namespace weft
