#include "weft/loop/internal/process_table.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <mutex>
#include <string>
#include <string_view>

#include "absl/base/no_destructor.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace weft::internal {
namespace {

constexpr std::chrono::seconds kFreshFor{1};
constexpr pid_t kMaxNewIds = 2048;
// A process is given its id a moment before it can be seen, so the latest ids are tried again.
constexpr pid_t kUnsettledIds = 64;

std::string ReadProcFile(const std::string& path) {
  std::string text;
  std::getline(std::ifstream(path), text, '\0');
  return text;
}

// 0 if the kernel does not say.
pid_t LastId() {
  const std::string load = ReadProcFile("/proc/loadavg");
  pid_t last = 0;
  return absl::SimpleAtoi(load.substr(load.rfind(' ') + 1), &last) ? last : 0;
}

template <typename Key>
std::vector<pid_t> AllOf(const std::multimap<Key, pid_t>& index, const Key& key) {
  std::vector<pid_t> pids;
  for (auto [next, end] = index.equal_range(key); next != end; ++next) pids.push_back(next->second);
  return pids;
}

}  // namespace

std::optional<ProcessEntry> ProcessEntry::Read(pid_t pid) {
  if (getsid(pid) != getsid(0)) return std::nullopt;
  errno = 0;
  const std::string text = ReadProcFile(absl::StrCat("/proc/", pid, "/stat"));
  if (text.empty() && (errno == EMFILE || errno == ENFILE)) return ProcessEntry{.unreadable = true};
  // The fields from the third on, which follow a name that may hold anything.
  const std::vector<std::string_view> fields =
      absl::StrSplit(std::string_view(text).substr(text.rfind(')') + 1), ' ', absl::SkipEmpty());
  ProcessEntry entry;
  // A zombie that has more threads than one is only a first thread that has ended.
  if (fields.size() < 20 || (fields[0] == "Z" && fields[17] == "1") ||
      !absl::SimpleAtoi(fields[1], &entry.parent) ||
      !absl::SimpleAtoi(fields[19], &entry.start_time)) {
    return std::nullopt;
  }
  entry.running = fields[0] == "R";
  return entry;
}

std::optional<PipeEnd> PipeEnd::Of(pid_t pid, int fd) {
  const std::string link = absl::StrCat("/proc/", pid, "/fd/", fd);
  std::error_code ignored;
  const std::string target = std::filesystem::read_symlink(link, ignored);
  std::string_view number = target;
  PipeEnd end;
  struct stat status;  // The link's own permissions are the descriptor's access mode.
  if (!absl::ConsumePrefix(&number, "pipe:[") || !absl::ConsumeSuffix(&number, "]") ||
      !absl::SimpleAtoi(number, &end.inode) || lstat(link.c_str(), &status) < 0) {
    return std::nullopt;
  }
  end.writes = (status.st_mode & S_IWUSR) != 0;
  return end;
}

void ProcessTable::With(const std::function<void(const ProcessTable&)>& use) {
  static constinit std::mutex mutex;
  static absl::NoDestructor<ProcessTable> table;  // A global Process may be dropped at exit.
  const std::lock_guard lock(mutex);
  table->Refresh();
  use(*table);
}

void ProcessTable::Refresh() {
  const pid_t last = LastId();
  if (!complete_ || last == 0 || last < last_when_read_ || last - last_when_read_ > kMaxNewIds ||
      std::chrono::steady_clock::now() - read_at_ > kFreshFor) {
    return ReadAll(last);
  }
  for (pid_t pid = std::max(last_when_read_ - kUnsettledIds, 1); pid <= last; ++pid) {
    // Threads have ids too. Only a process's first is in the thread group of that number.
    if (!seen_.contains(pid) && (tgkill(pid, pid, 0) == 0 || errno == EPERM)) Add(pid);
  }
}

void ProcessTable::ReadAll(pid_t last) {
  *this = {};
  std::error_code error;
  // The /proc of another namespace would have other processes under the same ids.
  if (std::filesystem::read_symlink("/proc/self", error) != std::to_string(getpid())) return;
  std::vector<pid_t> pids;  // All listed first, so that one descriptor is enough.
  for (std::filesystem::directory_iterator next("/proc", error), end; next != end;
       next.increment(error)) {
    if (pid_t pid = 0; absl::SimpleAtoi(next->path().filename().native(), &pid))
      pids.push_back(pid);
  }
  complete_ = !error;
  for (const pid_t pid : pids) Add(pid);
  read_at_ = std::chrono::steady_clock::now();
  last_when_read_ = last;
}

void ProcessTable::Add(pid_t pid) {
  seen_.insert(pid);
  const std::optional<ProcessEntry> entry = ProcessEntry::Read(pid);
  if (!entry || pid == getpid()) return;
  complete_ = complete_ && !entry->unreadable;
  by_parent_.emplace(entry->parent, pid);
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (const std::optional<PipeEnd> end = PipeEnd::Of(pid, fd)) by_pipe_.emplace(*end, pid);
  }
}

std::vector<pid_t> ProcessTable::ChildrenOf(pid_t parent) const {
  return AllOf(by_parent_, parent);
}
std::vector<pid_t> ProcessTable::HoldersOf(PipeEnd end) const { return AllOf(by_pipe_, end); }

}  // namespace weft::internal
