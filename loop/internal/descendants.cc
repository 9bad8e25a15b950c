#include "weft/loop/internal/descendants.h"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <optional>

#include "absl/time/clock.h"

namespace weft::internal {
namespace {

bool Holds(pid_t pid, PipeEnd end) {
  return PipeEnd::Of(pid, STDIN_FILENO) == end || PipeEnd::Of(pid, STDOUT_FILENO) == end ||
         PipeEnd::Of(pid, STDERR_FILENO) == end;
}

}  // namespace

bool Descendants::Signal(int signal) {
  // Stopped, none can start another behind the search. So it ends when it has seen them all
  // stopped, and then finds no more.
  constexpr int kPatience = 200;
  constexpr int kCostOfUnreadable = 10;  // A shortage of descriptors may well last.
  std::set<pid_t> stopped;
  for (int spent = 0, quiet = 0; spent < kPatience && quiet < 2;) {
    Outcome outcome{};
    ProcessTable::With([&](const ProcessTable& table) { outcome = Search(table, &stopped); });
    quiet = outcome == Outcome::kSettled ? quiet + 1 : 0;
    if (quiet == 0 && spent > 0) absl::SleepFor(absl::Microseconds(100));
    spent += outcome == Outcome::kUnreadable ? kCostOfUnreadable : 1;
  }
  signalled_ = true;
  if (leads_group_) kill(-child_, signal);
  for (const auto& [pid, entry] : found_) kill(pid, signal);
  // A parent that ended first could orphan a group that is still stopped, which gets SIGHUP.
  for (const pid_t pid : DeepestFirst()) kill(pid, SIGCONT);
  for (const pid_t pid : stopped) {
    if (!found_.contains(pid)) kill(pid, SIGCONT);  // It left the session as it was found.
  }
  if (leads_group_) kill(-child_, SIGCONT);
  return found_.contains(child_) || (leads_group_ && getpgid(child_) == child_);
}

bool Descendants::AnyLeft() {
  const std::map<pid_t, ProcessEntry> before = found_;
  ProcessTable::With([this](const ProcessTable& table) { Search(table, nullptr); });
  // Orphans are this process's to reap if it is a container's first.
  for (const auto& [pid, entry] : before) {
    if (pid != child_ && !found_.contains(pid)) waitpid(pid, nullptr, WNOHANG);
  }
  while (leads_group_ && waitpid(-child_, nullptr, WNOHANG) > 0) {
  }
  // While any member is left, a group's id cannot be reused.
  leads_group_ = leads_group_ && kill(-child_, 0) == 0;
  return leads_group_ || !found_.empty();
}

Descendants::Outcome Descendants::Search(const ProcessTable& table, std::set<pid_t>* stopped) {
  const std::map<pid_t, ProcessEntry> known = std::exchange(found_, {});
  Outcome outcome = table.complete() ? Outcome::kSettled : Outcome::kUnreadable;
  std::vector<pid_t> parents;
  auto consider = [&](pid_t pid, auto belongs) {
    std::optional<ProcessEntry> entry =
        found_.contains(pid) ? std::nullopt : ProcessEntry::Read(pid);
    if (entry && entry->unreadable) {
      outcome = Outcome::kUnreadable;
      entry = known.contains(pid) ? std::optional(known.at(pid)) : std::nullopt;
    }
    if (!entry || !belongs(*entry)) return;
    found_[pid] = *entry;
    parents.push_back(pid);
    const bool stopping = stopped != nullptr && kill(pid, SIGSTOP) == 0;
    if (stopping) stopped->insert(pid);
    if (!known.contains(pid) || (stopping && entry->running))
      outcome = std::max(outcome, Outcome::kUnsettled);
  };
  if (!signalled_)
    consider(child_, [](const ProcessEntry& entry) { return entry.parent == getpid(); });
  for (const auto& one : known)
    consider(one.first,
             [&](const ProcessEntry& entry) { return entry.start_time == one.second.start_time; });
  for (const PipeEnd end : pipes_) {
    for (const pid_t pid : table.HoldersOf(end))
      consider(pid, [&](const ProcessEntry&) { return Holds(pid, end); });
  }
  while (!parents.empty()) {
    const pid_t parent = parents.back();
    parents.pop_back();
    for (const pid_t pid : table.ChildrenOf(parent))
      consider(pid, [&](const ProcessEntry& entry) { return entry.parent == parent; });
  }
  return outcome;
}

std::vector<pid_t> Descendants::DeepestFirst() const {
  std::multimap<pid_t, pid_t> by_parent;
  std::vector<pid_t> order;
  for (const auto& [pid, entry] : found_)
    found_.contains(entry.parent) ? void(by_parent.emplace(entry.parent, pid))
                                  : order.push_back(pid);
  for (size_t i = 0; i < order.size(); ++i) {
    for (auto [next, end] = by_parent.equal_range(order[i]); next != end; ++next)
      order.push_back(next->second);
  }
  std::ranges::reverse(order);
  return order;
}

}  // namespace weft::internal
