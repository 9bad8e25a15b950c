// A file, directory, link or device on a simulated disk.

#ifndef WEFT_NET_SIM_INTERNAL_DISK_INODE_H_
#define WEFT_NET_SIM_INTERNAL_DISK_INODE_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "weft/net/sim/internal/disk/file_data.h"
#include "weft/threadpool/file_system.h"

namespace weft::sim::internal {

enum class Device : uint8_t { kUnmodelled, kNull, kZero, kFull, kRandom, kOutput, kError };

// What only a full sync makes safe.
struct Ownership {
  mode_t permissions = 0;
  uid_t user = 0;
  gid_t group = 0;
  FileAttributes attributes;
};

struct Inode {
  using Entries = std::map<std::string, std::shared_ptr<Inode>>;

  bool is_directory() const { return type == FileType::kDirectory; }
  // The program owns everything, and is not root.
  bool Allows(mode_t owners_bits) const {
    return (ownership.permissions & owners_bits) == owners_bits;
  }

  FileType type = FileType::kRegular;
  uint64_t number = 0;
  std::string path;       // The last that it was given.
  std::string real_path;  // Of what shows through, if anything does.
  Ownership ownership;
  std::optional<Ownership> synced_ownership;  // If that differs.
  absl::Time modified;
  absl::Time changed;
  bool linked = false;
  size_t opens = 0;
  size_t opens_to_write = 0;
  size_t shared_locks = 0;
  bool locked = false;

  // A regular file.
  FileData data;
  FileInfo real_info;
  bool copied = false;   // From the real one.
  int64_t reserved = 0;  // Up to this offset, writes need no more room.
  int64_t charged = 0;   // To the disk's capacity.
  uint64_t failed_syncs = 0;

  // A directory.
  Entries entries;
  Entries synced_entries;
  std::set<std::string> imported;  // The real entries that have been seen, and so do not return.

  std::string target;  // Of a symbolic link.
  Device device = Device::kUnmodelled;
};

}  // namespace weft::sim::internal

#endif  // WEFT_NET_SIM_INTERNAL_DISK_INODE_H_
