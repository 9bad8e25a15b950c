#include "weft/net/sim/internal/disk/journal.h"

#include <algorithm>
#include <cstddef>
#include <iterator>

namespace weft::sim::internal {
namespace {

// Past this the oldest are written back, so that memory is bounded.
constexpr size_t kMaxPending = 100'000;

}  // namespace

bool Journal::Touches(const Change& change, const Slots& slots) {
  return std::ranges::any_of(change.edits, [&](const Edit& edit) {
    return slots.contains({edit.directory.get(), edit.name});
  });
}

void Journal::Note(const Change& change, Slots& slots) {
  for (const Edit& edit : change.edits) slots.emplace(edit.directory.get(), edit.name);
}

void Journal::Apply(const Change& change, Inode::Entries Inode::* entries) {
  for (const auto& [directory, name, inode] : change.edits) {
    ((*directory).*entries).erase(name);
    if (inode != nullptr) ((*directory).*entries).emplace(name, inode);
  }
}

void Journal::Add(Change change) {
  Apply(change, &Inode::entries);
  for (const Edit& edit : change.edits) by_directory_[edit.directory.get()].insert(next_);
  pending_.emplace(next_++, std::move(change));
  if (pending_.size() > kMaxPending) Commit(pending_.begin()->first);
}

void Journal::Commit(uint64_t number) {
  const auto entry = pending_.extract(number);
  Apply(entry.mapped(), &Inode::synced_entries);
  for (const Edit& edit : entry.mapped().edits) {
    std::set<uint64_t>& numbers = by_directory_[edit.directory.get()];
    numbers.erase(number);
    if (numbers.empty()) by_directory_.erase(edit.directory.get());
  }
}

// Only a barrier spans directories, so nothing else builds on another's changes.
void Journal::CommitNeeded(const Inode& directory, uint64_t mark, const std::string* only_name) {
  const auto found = by_directory_.find(&directory);
  if (found == by_directory_.end()) return;
  Slots slots;
  if (only_name != nullptr) slots.emplace(&directory, *only_name);
  std::vector<uint64_t> needed;  // The latest first.
  for (auto number = std::reverse_iterator(found->second.lower_bound(mark));
       number != found->second.rend(); ++number) {
    const Change& change = pending_.at(*number);
    const bool asked = only_name == nullptr && change.edits.back().directory.get() == &directory;
    if (!asked && !Touches(change, slots)) continue;
    Note(change, slots);
    needed.push_back(*number);
  }
  for (; !needed.empty(); needed.pop_back()) {
    for (const uint64_t number = needed.back(); pending_.contains(number);)
      Commit(pending_.at(number).barrier ? pending_.begin()->first : number);
  }
}

std::vector<std::string> Journal::CutPower(Choices& choices) {
  if (pending_.empty()) return {};
  constexpr double kChancesToUndo[] = {0, 0.25, 0.5, 0.5, 1};
  const double chance = kChancesToUndo[choices.Below(Concern::kDisk, std::size(kChancesToUndo))];
  std::vector<std::string> undone;
  Slots lost;
  by_directory_.clear();
  const std::map<uint64_t, Change> pending = std::exchange(pending_, {});
  for (const auto& [number, change] : pending) {
    if ((change.barrier ? !lost.empty() : Touches(change, lost)) ||
        choices.Chance(Concern::kDisk, chance)) {
      Note(change, lost);
      undone.push_back(change.description);
    } else {
      Apply(change, &Inode::synced_entries);
    }
  }
  return undone;
}

}  // namespace weft::sim::internal
