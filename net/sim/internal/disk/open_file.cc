#include "weft/net/sim/internal/disk/open_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <span>
#include <utility>

#include "weft/threadpool/file_steps.h"

namespace weft::sim::internal {
namespace {

// Copies in a real file when it is first opened, unless it is large. In /proc and /sys it does not
// know its size.
int CheckReal(Inode& file) {
  constexpr int64_t kMaxCopied = int64_t{4} << 20;
  if (file.copied || file.real_path.empty() || file.data.mark() > 0) return 0;
  if (file.data.cached().size() > kMaxCopied) return ErrorOf(access(file.real_path.c_str(), R_OK));
  Result<std::string> bytes =
      blocking::ReadFile(FileSystem::Kernel(), file.real_path, kDefaultMaxFileSize);
  if (!bytes.ok()) return bytes.error();
  file.data = FileData(Contents(*std::move(bytes)));
  file.copied = true;
  return 0;
}

int CheckExisting(Inode& inode, int flags) {
  const bool reads = (flags & O_ACCMODE) != O_WRONLY;
  const bool writes = (flags & O_ACCMODE) != O_RDONLY || (flags & O_TRUNC) != 0;
  if ((flags & O_DIRECTORY) != 0 && !inode.is_directory()) return ENOTDIR;
  if ((flags & O_PATH) != 0) return 0;
  if ((flags & O_CREAT) != 0 && (flags & O_EXCL) != 0) return EEXIST;
  if (inode.type == FileType::kSymlink) return ELOOP;
  if (inode.is_directory() && (writes || (flags & O_CREAT) != 0)) return EISDIR;
  if (!inode.Allows((reads ? S_IRUSR : 0) | (writes ? S_IWUSR : 0))) return EACCES;
  if (inode.type == FileType::kRegular) return CheckReal(inode);
  return inode.is_directory() || inode.device != Device::kUnmodelled ? 0 : ENOTSUP;
}

}  // namespace

Result<std::shared_ptr<OpenFile>> OpenFile::Open(Disk& disk, std::string_view path,
                                                 const OpenOptions& options) {
  const int flags = options.flags;
  if ((flags & O_ASYNC) != 0) return Errno{ENOTSUP};
  const bool creates = (flags & (O_CREAT | O_PATH)) == O_CREAT;
  const bool stops_at_link =
      ((flags & O_NOFOLLOW) != 0 && !path.ends_with('/')) || (creates && (flags & O_EXCL) != 0);
  if (creates && path.ends_with('/')) return Errno{EISDIR};
  const Result<Place> place = disk.tree().Resolve(path, options.no_symlinks ? Tree::Links::kRefuse
                                                        : stops_at_link     ? Tree::Links::kNotLast
                                                                            : Tree::Links::kFollow);
  if (!place.ok()) return Errno{place.error()};
  std::shared_ptr<Inode> inode = place->inode;
  int error = 0;
  if (inode == nullptr) {
    inode = disk.NewInode(FileType::kRegular, options.mode);
    error = creates ? disk.Link(*place, inode) : ENOENT;
  } else if ((flags & O_TMPFILE) == O_TMPFILE) {
    error = !inode->is_directory() ? ENOTDIR : !inode->Allows(S_IWUSR) ? EACCES : 0;
    inode = disk.NewInode(FileType::kRegular, options.mode);
  } else {
    error = CheckExisting(*inode, flags);
    if (error == 0 && (flags & (O_TRUNC | O_PATH)) == O_TRUNC && inode->type == FileType::kRegular)
      error = disk.Resize(*inode, 0);
  }
  if (error != 0) return Errno{error};
  return std::make_shared<OpenFile>(disk, std::move(inode), path, flags);
}

OpenFile::OpenFile(Disk& disk, std::shared_ptr<Inode> inode, std::string_view path, int flags)
    : disk_(disk),
      inode_(std::move(inode)),
      first_path_(MakeLabel(std::string(path))),
      flags_(flags) {
  ++inode_->opens;
  if (Can(O_WRONLY)) ++inode_->opens_to_write;
}

const Label& OpenFile::path() {
  if (inode_path_ != inode_->path) path_ = MakeLabel(inode_path_ = inode_->path);
  return path_;
}

void OpenFile::Close() {
  TryLock(LockMode::kUnlocked);
  --inode_->opens;
  if (Can(O_WRONLY)) --inode_->opens_to_write;
  disk_.Recharge(*inode_);
}

bool OpenFile::Can(int access) const {
  return (flags_ & O_PATH) == 0 &&
         ((flags_ & O_ACCMODE) == O_RDWR || (flags_ & O_ACCMODE) == access);
}

int OpenFile::CheckTransfer(int access, absl::Span<const iovec> pieces, int64_t offset) const {
  if (offset < 0) return EINVAL;
  if (!Can(access)) return EBADF;
  if (inode_->is_directory()) return EISDIR;
  auto bits = static_cast<uintptr_t>(offset);
  for (const iovec& piece : pieces)
    bits |= piece.iov_len | reinterpret_cast<uintptr_t>(piece.iov_base);
  return (flags_ & O_DIRECT) != 0 && bits % Contents::kSector != 0 ? EINVAL : 0;
}

IoResult OpenFile::Read(absl::Span<const iovec> into, int64_t offset, Choices& choices) {
  int64_t& at = offset == kCurrentPosition ? position_ : offset;
  if (const int error = CheckTransfer(O_RDONLY, into, at)) return Errno{error};
  const int64_t start = at;
  const Device device = inode_->device;
  for (const iovec& piece : into) {
    std::span<char> part(static_cast<char*>(piece.iov_base), piece.iov_len);
    if (regular()) {
      part =
          part.first(std::clamp<int64_t>(inode_->data.cached().size() - at, 0, std::ssize(part)));
      if (const int error = inode_->data.cached().Read(at, part)) return Errno{error};
    } else if (device == Device::kZero || device == Device::kFull || device == Device::kRandom) {
      for (char& byte : part)
        byte = static_cast<char>(device == Device::kRandom ? choices.Bits(Concern::kProgram) : 0);
    } else {
      break;
    }
    at += std::ssize(part);
  }
  return static_cast<size_t>(at - start);
}

IoResult OpenFile::Write(absl::Span<const iovec> from, int64_t offset) {
  int64_t& at = offset == kCurrentPosition ? position_ : offset;
  if ((flags_ & O_APPEND) != 0 && at >= 0) at = inode_->data.cached().size();
  if (const int error = CheckTransfer(O_WRONLY, from, at)) return Errno{error};
  std::string bytes;
  for (const iovec& piece : from)
    bytes.append(static_cast<const char*>(piece.iov_base), piece.iov_len);
  const Device device = inode_->device;
  if (device == Device::kOutput || device == Device::kError)
    return ResultOf(write(device == Device::kOutput ? STDOUT_FILENO : STDERR_FILENO, bytes.data(),
                          bytes.size()));
  if (!regular()) return device == Device::kFull ? IoResult(Errno{ENOSPC}) : bytes.size();
  const IoResult written = disk_.Write(*inode_, at, bytes);
  if (written.ok()) at += static_cast<int64_t>(*written);
  return written;
}

int OpenFile::Truncate(int64_t size) {
  return regular() && Can(O_WRONLY) ? disk_.Resize(*inode_, size) : EINVAL;
}

int OpenFile::Allocate(int64_t offset, int64_t size, Growth growth) {
  return !Can(O_WRONLY) ? EBADF
         : regular()    ? disk_.Allocate(*inode_, offset, size, growth)
                        : ENODEV;
}

int OpenFile::TryLock(LockMode mode) {
  const LockMode held = std::exchange(lock_, LockMode::kUnlocked);
  if (held == LockMode::kExclusive) inode_->locked = false;
  if (held == LockMode::kShared) --inode_->shared_locks;
  if (mode == LockMode::kUnlocked) return 0;
  if (inode_->locked || (mode == LockMode::kExclusive && inode_->shared_locks > 0)) return EAGAIN;
  lock_ = mode;
  if (mode == LockMode::kShared) ++inode_->shared_locks;
  inode_->locked = mode == LockMode::kExclusive;
  return 0;
}

int OpenFile::Sync(uint64_t mark, SyncMode mode) {
  if ((flags_ & O_PATH) != 0) return EBADF;
  if (inode_->type == FileType::kDevice) return EINVAL;
  inode_->is_directory() ? disk_.journal().Sync(*inode_, mark) : inode_->data.Sync(mark);
  if (mode == SyncMode::kAll) inode_->synced_ownership.reset();
  // Each file that was open at a failure hears of it once.
  return std::exchange(failures_seen_, inode_->failed_syncs) == inode_->failed_syncs ? 0 : EIO;
}

std::string OpenFile::FailSync(uint64_t mark, Choices& choices) {
  if (!regular()) return "";
  failures_seen_ = ++inode_->failed_syncs;
  const std::string loss = inode_->data.FailSync(mark, choices);
  disk_.Recharge(*inode_);
  return loss;
}

}  // namespace weft::sim::internal
