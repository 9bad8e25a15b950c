// The names on a simulated disk, over the real file system. A real entry is copied in when it is
// first seen, as if it had been synced long ago. A real file that changes is seen anew, unless the
// host has changed it too. Nothing real is ever written.

#ifndef WEFT_NET_SIM_INTERNAL_DISK_TREE_H_
#define WEFT_NET_SIM_INTERNAL_DISK_TREE_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "weft/loop/result.h"
#include "weft/net/sim/internal/disk/inode.h"

namespace weft::sim::internal {

// Where a path leads.
struct Place {
  const std::shared_ptr<Inode>& directory() const { return ancestors.back(); }

  std::vector<std::shared_ptr<Inode>> ancestors;  // From the root. Empty for the root itself.
  std::string name;
  std::string path;              // Absolute, and without links.
  std::shared_ptr<Inode> inode;  // Null if there is no such entry.
  bool only_directory = false;   // The path ended with a slash.
  bool by_dots = false;          // It ended with "." or "..", or is the root, so it names no entry.
};

class Tree {
 public:
  enum class Links : uint8_t { kFollow, kNotLast, kRefuse };

  using Names = std::vector<std::pair<std::shared_ptr<Inode>, std::string>>;

  // Only the last part of `path` may be missing. `passed` is given each directory and name on the
  // way.
  Result<Place> Resolve(std::string_view path, Links links, Names* passed = nullptr);
  // The same, and ENOENT if that is.
  Result<Place> Find(std::string_view path, Links links);
  // Brings in all of a directory's real entries.
  int ImportAll(Inode& directory);
  std::shared_ptr<Inode> NewInode(FileType type, mode_t permissions, absl::Time now);
  // Null until a path has been resolved.
  const std::shared_ptr<Inode>& root() const { return root_; }

 private:
  Result<std::shared_ptr<Inode>> Lookup(Inode& directory, const std::string& name);
  Result<std::shared_ptr<Inode>> Import(const std::string& real_path);

  std::shared_ptr<Inode> root_;
  std::string working_directory_;
  uint64_t inodes_ = 0;
};

}  // namespace weft::sim::internal

#endif  // WEFT_NET_SIM_INTERNAL_DISK_TREE_H_
