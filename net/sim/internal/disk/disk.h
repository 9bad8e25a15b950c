// One host's disk and page cache, which outlast its processes. These calls take no time, and meet
// no injected fault: SimFiles adds both. Each `int` returned is 0 or an errno.

#ifndef WEFT_NET_SIM_INTERNAL_DISK_DISK_H_
#define WEFT_NET_SIM_INTERNAL_DISK_DISK_H_

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "weft/coro/fiber.h"
#include "weft/net/sim/internal/disk/journal.h"
#include "weft/net/sim/internal/disk/tree.h"
#include "weft/net/sim/options.h"

namespace weft::sim::internal {

class Disk {
 public:
  Disk(World& world, const Machine& machine) : world_(world), machine_(machine) {}

  DiskOptions& options() { return options_; }
  int64_t used() const { return used_; }
  Tree& tree() { return tree_; }
  Journal& journal() { return journal_; }

  std::shared_ptr<Inode> NewInode(FileType type, mode_t mode);
  // Gives `inode` the name `place`, which must be free.
  int Link(const Place& place, const std::shared_ptr<Inode>& inode);
  int Remove(std::string_view path, bool directory);
  int Rename(std::string_view from, std::string_view to);
  Result<std::vector<DirectoryEntry>> List(std::string_view path);

  // Short if the disk fills up.
  IoResult Write(Inode& file, int64_t offset, std::string_view bytes);
  int Resize(Inode& file, int64_t size);
  int Allocate(Inode& file, int64_t offset, int64_t size, Growth growth);
  // The ownership, for the caller to change.
  Ownership& Edit(Inode& inode);
  // Call it when the inode's contents, links or opens have changed.
  void Recharge(Inode& inode);

  // For the test. Plant makes any missing directories, and leaves everything synced.
  Result<std::string> ReadFile(std::string_view path);
  int Plant(std::string_view path, std::string_view contents);

  // Describes what was lost. No file may be open.
  std::vector<std::string> CutPower();

 private:
  absl::Time Now() const { return machine_.WallTimeAt(world_.now()); }
  int CheckRemovable(const Place& place, bool directory);
  void Change(Journal::Change change);

  World& world_;
  const Machine& machine_;
  DiskOptions options_;
  Tree tree_;
  Journal journal_;
  int64_t used_ = 0;
};

}  // namespace weft::sim::internal

#endif  // WEFT_NET_SIM_INTERNAL_DISK_DISK_H_
