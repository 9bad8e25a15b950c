#include "weft/net/sim/internal/disk/file_data.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <utility>

#include "absl/strings/str_cat.h"

namespace weft::sim::internal {
namespace {

constexpr int64_t kSector = Contents::kSector;
// Past this, and the file's size, the oldest changes are written back, so that memory is bounded.
constexpr int64_t kMaxHeld = int64_t{64} << 20;

}  // namespace

void FileData::Write(int64_t offset, std::string_view bytes) {
  cached_.Write(offset, bytes);
  if (!bytes.empty()) Add({offset, std::string(bytes), cached_.size()});
}

void FileData::Resize(int64_t size) {
  if (size == cached_.size()) return;
  cached_.Resize(size);
  Add({0, {}, size});
}

void FileData::Add(Change change) {
  held_ += static_cast<int64_t>(sizeof change + change.bytes.size());
  unsynced_.push_back(std::move(change));
  while (held_ > kMaxHeld + cached_.space()) Sync(settled_ + 1);
}

FileData::Change FileData::Pop() {
  Change change = std::move(unsynced_.front());
  unsynced_.pop_front();
  ++settled_;
  held_ -= static_cast<int64_t>(sizeof change + change.bytes.size());
  return change;
}

void FileData::Sync(uint64_t mark) {
  while (settled_ < mark) {
    const Change change = Pop();
    synced_.Resize(change.size_after);
    synced_.Write(change.offset, change.bytes);
  }
}

std::string FileData::FailSync(uint64_t mark, Choices& choices) {
  const std::string loss = Settle(mark, choices);
  if (loss.empty()) return loss;
  cache_is_ahead_ = !unsynced_.empty() || choices.Below(Concern::kDisk, 4) != 0;
  if (cache_is_ahead_) return loss;
  // The pages are evicted, and the size, which is not in them, stays.
  const int64_t size = cached_.size();
  cached_ = synced_;
  Resize(size);
  return loss + ", also from the cache";
}

std::string FileData::CutPower(Choices& choices) {
  const bool was_ahead = std::exchange(cache_is_ahead_, false);
  if (unsynced_.empty() && !was_ahead) return "";
  const std::string loss = Settle(mark(), choices);
  cached_ = synced_;
  return loss.empty() && was_ahead ? "what a failed sync had lost is gone from the cache" : loss;
}

// Sizes reach the disk in order, as through a journal. Bytes need not, nor together with them.
std::string FileData::Settle(uint64_t mark, Choices& choices) {
  if (mark <= settled_) return "";
  auto below = [&](uint64_t bound) { return choices.Below(Concern::kDisk, bound); };
  enum Way : uint8_t { kEverything, kNothing, kOnlySizes, kInOrder, kAnyOrder };
  constexpr Way kWays[] = {kEverything, kNothing, kNothing,  kOnlySizes,
                           kInOrder,    kInOrder, kAnyOrder, kAnyOrder};
  const Way way = kWays[below(std::size(kWays))];
  const uint64_t count = mark - settled_;
  const bool some_sizes = way == kInOrder || (way == kAnyOrder && below(2) == 0);
  const uint64_t sized = way == kNothing ? 0 : some_sizes ? below(count) : count;
  const bool garbage = below(2) == 0;

  std::array<uint64_t, 3> fates{};
  int64_t wanted = 0;
  for (uint64_t i = 0; i < count; ++i) {
    const Change change = Pop();
    const int64_t old_size = synced_.size();
    wanted = change.size_after;
    if (i < sized) synced_.Resize(wanted);
    Fate fate = Fate::kLost;
    if (change.bytes.empty()) {
      fate = i < sized ? Fate::kKept : Fate::kLost;
    } else if (way == kInOrder && i == sized) {
      fate = Fate::kTorn;
      Tear(change, choices);
    } else {
      if (way == kEverything || (way == kInOrder && i < sized)) fate = Fate::kKept;
      if (way == kAnyOrder && change.offset < synced_.size()) fate = static_cast<Fate>(below(3));
      Scatter(change, fate, old_size, garbage, choices);
    }
    ++fates[static_cast<size_t>(fate)];
  }
  if (fates[0] == count && synced_.size() == wanted) return "";
  return absl::StrCat("of ", count, " unsynced change", count == 1 ? ", " : "s, ", fates[0],
                      " kept, ", fates[1], " lost, ", fates[2], " torn; ", synced_.size(), " of ",
                      wanted, " bytes long");
}

// Keeps its start. An append can end at any byte, but a sector is overwritten whole or not at all.
void FileData::Tear(const Change& change, Choices& choices) {
  int64_t end =
      change.offset + static_cast<int64_t>(choices.Below(Concern::kDisk, change.bytes.size()));
  if (end < synced_.size()) end = std::max(end / kSector * kSector, change.offset);
  synced_.Write(change.offset, std::string_view(change.bytes).substr(0, end - change.offset));
}

// Within the file's size on disk. Past `old_size`, what is not written is zeros or `garbage`.
void FileData::Scatter(const Change& change, Fate fate, int64_t old_size, bool garbage,
                       Choices& choices) {
  const int64_t end = std::min(change.offset + std::ssize(change.bytes), synced_.size());
  for (int64_t at = change.offset, next = 0; at < end; at = next) {
    next = std::min(at / kSector * kSector + kSector, end);
    if (fate == Fate::kKept || (fate == Fate::kTorn && choices.Below(Concern::kDisk, 2) == 0)) {
      synced_.Write(at, std::string_view(change.bytes).substr(at - change.offset, next - at));
    } else if (garbage && next > old_size) {
      std::string stale(next - std::max(at, old_size), '\0');
      uint64_t bits = choices.Bits(Concern::kDisk);
      for (char& byte : stale)
        byte = static_cast<char>((bits = bits * 6364136223846793005 + 1) >> 56);
      synced_.Write(std::max(at, old_size), stale);
    }
  }
}

}  // namespace weft::sim::internal
