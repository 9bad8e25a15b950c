// An open file on a simulated disk, with its position and its lock. As Disk's, these calls take no
// time. Each `int` returned is 0 or an errno.

#ifndef WEFT_NET_SIM_INTERNAL_DISK_OPEN_FILE_H_
#define WEFT_NET_SIM_INTERNAL_DISK_OPEN_FILE_H_

#include <sys/uio.h>

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "absl/types/span.h"
#include "weft/net/sim/internal/disk/disk.h"

namespace weft::sim::internal {

class OpenFile {
 public:
  // As open(2). ENOTSUP is for what is not modelled.
  static Result<std::shared_ptr<OpenFile>> Open(Disk& disk, std::string_view path,
                                                const OpenOptions& options);

  OpenFile(Disk& disk, std::shared_ptr<Inode> inode, std::string_view path, int flags);
  OpenFile(const OpenFile&) = delete;
  // Later calls may not be made.
  void Close();

  const std::shared_ptr<Inode>& inode() const { return inode_; }
  const std::string& first_path() const { return *first_path_; }
  // As it was opened, until it is renamed.
  const Label& path();
  int flags() const { return flags_; }

  IoResult Read(absl::Span<const iovec> into, int64_t offset, Choices& choices);
  IoResult Write(absl::Span<const iovec> from, int64_t offset);
  int Truncate(int64_t size);
  int Allocate(int64_t offset, int64_t size, Growth growth);
  int TryLock(LockMode mode);

  // A sync covers what came before its mark.
  uint64_t mark() const {
    return inode_->is_directory() ? disk_.journal().mark() : inode_->data.mark();
  }
  int Sync(uint64_t mark, SyncMode mode);
  // Describes what was lost.
  std::string FailSync(uint64_t mark, Choices& choices);

 private:
  bool regular() const { return inode_->type == FileType::kRegular; }
  bool Can(int access) const;
  int CheckTransfer(int access, absl::Span<const iovec> pieces, int64_t offset) const;

  Disk& disk_;
  const std::shared_ptr<Inode> inode_;
  const Label first_path_;
  Label path_ = first_path_;
  std::string inode_path_ = inode_->path;  // When `path_` was set.
  const int flags_;
  int64_t position_ = 0;
  LockMode lock_ = LockMode::kUnlocked;
  uint64_t failures_seen_ = inode_->failed_syncs;
};

}  // namespace weft::sim::internal

#endif  // WEFT_NET_SIM_INTERNAL_DISK_OPEN_FILE_H_
