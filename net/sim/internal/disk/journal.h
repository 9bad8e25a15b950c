// The changes to directories that have not reached the disk. Each is kept or undone whole, and is
// kept only if those that it builds on are.

#ifndef WEFT_NET_SIM_INTERNAL_DISK_JOURNAL_H_
#define WEFT_NET_SIM_INTERNAL_DISK_JOURNAL_H_

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "weft/loop/sim/choices.h"
#include "weft/net/sim/internal/disk/inode.h"

namespace weft::sim::internal {

class Journal {
 public:
  struct Edit {
    std::shared_ptr<Inode> directory;
    std::string name;
    std::shared_ptr<Inode> inode;  // Null removes the entry.
  };
  struct Change {
    std::string description;
    std::vector<Edit> edits;
    // It builds on every earlier change, or keeping it alone could cut synced files off the tree.
    bool barrier = false;
  };

  // Also makes the change in the cache.
  void Add(Change change);
  // Stands for every change so far.
  uint64_t mark() const { return next_; }
  // A move to another directory needs a sync of that one.
  void Sync(const Inode& directory, uint64_t mark) { CommitNeeded(directory, mark, nullptr); }
  void SyncOneName(const Inode& directory, const std::string& name) {
    CommitNeeded(directory, next_, &name);
  }
  // Settles every directory's `synced_entries`, and describes the changes that were undone.
  std::vector<std::string> CutPower(Choices& choices);

 private:
  using Slots = std::set<std::pair<const Inode*, std::string>>;

  static bool Touches(const Change& change, const Slots& slots);
  static void Note(const Change& change, Slots& slots);
  static void Apply(const Change& change, Inode::Entries Inode::* entries);
  void CommitNeeded(const Inode& directory, uint64_t mark, const std::string* only_name);
  void Commit(uint64_t number);

  std::map<uint64_t, Change> pending_;
  // So that a sync takes no longer for other directories' changes.
  std::map<const Inode*, std::set<uint64_t>> by_directory_;
  uint64_t next_ = 0;
};

}  // namespace weft::sim::internal

#endif  // WEFT_NET_SIM_INTERNAL_DISK_JOURNAL_H_
