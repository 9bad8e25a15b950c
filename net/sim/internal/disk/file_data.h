// A regular file: what the page cache shows, what the disk holds, and the changes in between.

#ifndef WEFT_NET_SIM_INTERNAL_DISK_FILE_DATA_H_
#define WEFT_NET_SIM_INTERNAL_DISK_FILE_DATA_H_

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>

#include "weft/loop/sim/choices.h"
#include "weft/net/sim/internal/disk/contents.h"

namespace weft::sim::internal {

class FileData {
 public:
  FileData() = default;
  explicit FileData(const Contents& synced) : cached_(synced), synced_(synced) {}

  const Contents& cached() const { return cached_; }
  void Write(int64_t offset, std::string_view bytes);
  void Resize(int64_t size);

  // Stands for every change so far. A sync covers only what came before it began.
  uint64_t mark() const { return settled_ + unsynced_.size(); }
  void Sync(uint64_t mark);
  // As in Linux, what a sync fails to write is never tried again, and stays in the cache until the
  // kernel wants the room. These two say what was lost, or give nothing.
  std::string FailSync(uint64_t mark, Choices& choices);
  std::string CutPower(Choices& choices);

 private:
  // A write, or with no bytes, a change of size.
  struct Change {
    int64_t offset;
    std::string bytes;
    int64_t size_after;
  };
  enum class Fate : uint8_t { kKept, kLost, kTorn };

  void Add(Change change);
  Change Pop();
  std::string Settle(uint64_t mark, Choices& choices);
  void Tear(const Change& change, Choices& choices);
  void Scatter(const Change& change, Fate fate, int64_t old_size, bool garbage, Choices& choices);

  Contents cached_;
  Contents synced_;
  std::deque<Change> unsynced_;
  uint64_t settled_ = 0;         // How many changes have left `unsynced_`.
  int64_t held_ = 0;             // The memory that it takes.
  bool cache_is_ahead_ = false;  // Of the disk, by what a failed sync lost.
};

}  // namespace weft::sim::internal

#endif  // WEFT_NET_SIM_INTERNAL_DISK_FILE_DATA_H_
