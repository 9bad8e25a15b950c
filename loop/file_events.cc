#include "weft/loop/file_events.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace weft {
namespace {

namespace fs = std::filesystem;
using Kind = FileEvent::Kind;

constexpr std::pair<uint32_t, Kind> kKinds[] = {
    {IN_CREATE, Kind::kCreated},           {IN_MODIFY, Kind::kModified},
    {IN_ATTRIB, Kind::kAttributesChanged}, {IN_DELETE, Kind::kRemoved},
    {IN_MOVED_FROM, Kind::kMovedAway},     {IN_MOVED_TO, Kind::kMovedHere},
};
constexpr uint32_t kArrivals = IN_CREATE | IN_MOVED_TO;
constexpr uint32_t kEntryChanges = kArrivals | IN_DELETE | IN_MOVED_FROM;
constexpr uint32_t kContentChanges = IN_MODIFY | IN_ATTRIB;
constexpr uint32_t kWatchLost = IN_MOVE_SELF | IN_IGNORED;
constexpr int kMaxLinks = 40;  // As the kernel's.

// Before Linux 5.8 the kernel does not say, and any file may be one.
bool MayBeMountPoint(const fs::path& file) {
  constexpr uint64_t kMountRoot = 0x2000;  // STATX_ATTR_MOUNT_ROOT, which older headers lack.
  struct statx status;
  return statx(AT_FDCWD, file.c_str(), AT_SYMLINK_NOFOLLOW, 0, &status) == 0 &&
         ((status.stx_attributes | ~status.stx_attributes_mask) & kMountRoot) != 0;
}

std::pair<dev_t, ino_t> IdOfWorkingDirectory() {
  struct stat status = {};
  stat(".", &status);
  return {status.st_dev, status.st_ino};
}

// Links there, such as /proc/PID/root, need not lead where their text says.
bool IsInProc(const fs::path& directory) {
  struct statfs system;
  return statfs(directory.c_str(), &system) == 0 && system.f_type == PROC_SUPER_MAGIC;
}

}  // namespace

// Resolves a path as the kernel does, and watches each thing that the outcome depends on. An entry
// is watched before it is read, so that no change can fall in between.
class FileEvents::Walk {
 public:
  Walk(int inotify, const std::string& path, const Watch& watch)
      : inotify_(inotify), path_(path), is_directory_(watch.is_directory) {
    // A later chdir must not change what a relative path means.
    if (IdOfWorkingDirectory() != watch.start_id) here_ = watch.start;
    Push(path);
  }

  // Returns 0 or an errno. ENOENT leaves a step that will see the missing entry arrive.
  int Run() {
    // A path that names no directory depends on the one that it starts from.
    if (rest_.size() == (is_directory_ ? 0 : 1)) rest_.emplace_back(".");
    while (!rest_.empty()) {
      const fs::path name = std::move(rest_.back());
      rest_.pop_back();
      if (const int error = Enter(name)) return error;
    }
    if (is_directory_) return Add(here_, "", Role::kContents, kEntryChanges | kContentChanges);
    // Writes through the other side of a mount reach no directory on this one.
    return MayBeMountPoint(here_) ? AddIfReadable(here_, "", Role::kContents, kContentChanges) : 0;
  }

  std::vector<Step>& steps() { return steps_; }

 private:
  void Push(const fs::path& path) {
    const size_t before = rest_.size();
    for (const fs::path& name : path) {
      if (!name.empty() && name != ".") rest_.push_back(name);
    }
    std::reverse(rest_.begin() + static_cast<ptrdiff_t>(before), rest_.end());
  }

  int Enter(const fs::path& name) {
    const fs::path next = here_ / name;  // An absolute name starts afresh.
    const bool is_file = rest_.empty() && !is_directory_;
    std::error_code error;
    const bool is_directory = fs::is_directory(fs::symlink_status(next, error));
    // A directory's own watch does not hear of its removal while a file in it is open.
    const bool may_come_back = links_ > 0 && name.is_relative();
    if (is_file || ((!is_directory || may_come_back) && !IsInProc(here_))) {
      const int refused = is_file ? Add(here_, name, Role::kFile, kEntryChanges | kContentChanges)
                                  : AddIfReadable(here_, name, Role::kLink, kEntryChanges);
      if (refused != 0) return refused;
      const fs::path target = fs::read_symlink(next, error);
      if (!error) {
        Push(target);
        return ++links_ > kMaxLinks ? ELOOP : 0;
      }
      if (error.value() != EINVAL) return error.value();
    }
    here_ = next;
    if (is_file) return 0;
    return AddIfReadable(here_, "", links_ > 0 ? Role::kLinkedDirectory : Role::kNamedDirectory,
                         IN_MOVE_SELF | IN_ONLYDIR);
  }

  int Add(const fs::path& subject, const std::string& name, Role role, uint32_t mask) {
    const int number =
        inotify_add_watch(inotify_, subject.c_str(), mask | IN_MASK_ADD | IN_EXCL_UNLINK);
    if (number < 0) return errno;
    steps_.push_back({number, name, role, path_});
    return 0;
  }

  // A directory on the way may allow passing through, but not watching.
  int AddIfReadable(const fs::path& subject, const std::string& name, Role role, uint32_t mask) {
    const int error = Add(subject, name, role, mask);
    return error == EACCES ? 0 : error;
  }

  const int inotify_;
  const std::string& path_;
  const bool is_directory_;
  fs::path here_ = ".";
  std::vector<fs::path> rest_;  // The next is last.
  int links_ = 0;
  std::vector<Step> steps_;
};

Result<FileEvents> FileEvents::Open(Host& host) {
  if (const int error = host.AllowReal("file watching")) return Errno{error};
  FileEvents events;
  events.inotify_ = UniqueFd(inotify_init1(IN_NONBLOCK | IN_CLOEXEC));
  if (!events.inotify_) return Errno{};
  return events;
}

int FileEvents::Add(const std::string& path) {
  if (absl::StrContains(path, '\0')) return EINVAL;
  struct stat status;
  if (stat(path.c_str(), &status) < 0) return errno;
  Watch& watch = watches_[path];
  watch.is_directory = S_ISDIR(status.st_mode);
  std::error_code ignored;
  watch.start = fs::current_path(ignored);
  watch.start_id = IdOfWorkingDirectory();
  const int error = Resolve(path, watch);
  if (error != 0) Remove(path);
  return error;
}

void FileEvents::Remove(const std::string& path) {
  const auto found = watches_.find(path);
  if (found == watches_.end()) return;
  ReplaceSteps(found->second, {});
  watches_.erase(found);
}

int FileEvents::Resolve(const std::string& path, Watch& watch) {
  Walk walk(fd(), path, watch);
  const int error = walk.Run();
  watch.exists = error == 0;
  ReplaceSteps(watch, std::move(walk.steps()));
  return error;
}

void FileEvents::ReplaceSteps(Watch& watch, std::vector<Step> steps) {
  const std::vector<Step> old = std::exchange(watch.steps, std::move(steps));
  for (const Step& step : old) steps_.erase(step);
  steps_.insert(watch.steps.begin(), watch.steps.end());
  for (const Step& step : old) {
    const auto user = steps_.lower_bound({.number = step.number});
    if (user == steps_.end() || user->number != step.number) inotify_rm_watch(fd(), step.number);
  }
}

Result<std::optional<FileEvent>> FileEvents::TryNext() {
  // One read at most, so that a flood of events about other files cannot hold the loop.
  if (ready_.empty()) {
    alignas(inotify_event) char buffer[4096];
    const ssize_t size = read(fd(), buffer, sizeof buffer);
    if (size < 0 && errno != EAGAIN) return Errno{};
    for (ssize_t at = 0; at < size;) {
      const auto& event = *reinterpret_cast<const inotify_event*>(buffer + at);
      Translate(event, event.len > 0 ? event.name : "");
      at += static_cast<ssize_t>(sizeof event + event.len);
    }
  }
  if (ready_.empty()) return std::optional<FileEvent>();
  std::optional<FileEvent> event = std::move(ready_.front());
  ready_.pop_front();
  return event;
}

void FileEvents::Translate(const inotify_event& event, const std::string& name) {
  if ((event.mask & IN_Q_OVERFLOW) != 0) {
    for (auto next = watches_.begin(); next != watches_.end();) Follow(std::string(next++->first));
    return ready_.push_back({.kind = Kind::kOverflow});
  }
  std::vector<Step> concerned;  // Copies, as following a change replaces steps.
  auto gather = [&](const std::string& entry, auto wanted) {
    for (auto step = steps_.lower_bound({event.wd, entry});
         step != steps_.end() && step->number == event.wd && step->name == entry && wanted(*step);
         ++step) {
      concerned.push_back(*step);
    }
  };
  if ((event.mask & kWatchLost) != 0) {
    gather("", [](const Step&) { return true; });
  } else {
    gather("", [](const Step& step) { return step.role == Role::kContents; });
    if (!name.empty()) gather(name, [](const Step&) { return true; });
  }
  for (const Step& step : concerned) {
    if (!steps_.contains(step)) continue;
    (event.mask & kWatchLost) != 0 ? OnLost(step) : OnChange(step, event, name);
  }
}

void FileEvents::OnChange(const Step& step, const inotify_event& event, const std::string& name) {
  const auto* const kind = std::ranges::find_if(
      kKinds, [&](const auto& pair) { return (event.mask & pair.first) != 0; });
  if (kind == std::end(kKinds)) return;
  const bool moves = (event.mask & kEntryChanges) != 0;
  FileEvent change{.kind = kind->second,
                   .path = step.path,
                   .is_directory = (event.mask & IN_ISDIR) != 0,
                   .cookie = event.cookie};
  if (step.role == Role::kContents && !name.empty()) {
    absl::StrAppend(&change.path, step.path.ends_with('/') ? "" : "/", name);
  }
  if (step.role != Role::kLink) ready_.push_back(change);
  if (step.role == Role::kContents || !moves) return;

  const bool existed = watches_[step.path].exists;
  const Watch* const watch = Follow(step.path);
  if (step.role == Role::kFile || watch == nullptr) return;
  change.is_directory = watch->is_directory;
  const bool arrived = (event.mask & kArrivals) != 0;
  if (arrived && !watch->exists) change.kind = Kind::kRemoved;  // The new link leads nowhere.
  if (existed || (arrived && watch->exists)) ready_.push_back(change);
}

void FileEvents::OnLost(const Step& step) {
  if (step.role == Role::kNamedDirectory) return End(step.path);
  // A watched directory has a step of its own for this.
  if (step.role == Role::kContents && watches_[step.path].is_directory) return;
  const bool existed = watches_[step.path].exists;
  const Watch* const watch = Follow(step.path);
  if (watch == nullptr || (!existed && !watch->exists)) return;
  ready_.push_back({.kind = watch->exists ? Kind::kMovedHere : Kind::kRemoved,
                    .path = step.path,
                    .is_directory = watch->is_directory});
}

const FileEvents::Watch* FileEvents::Follow(const std::string& path) {
  Watch& watch = watches_[path];
  const int error = Resolve(path, watch);
  // A later change can mend any of these.
  if (error == 0 || error == ENOENT || error == ENOTDIR || error == ELOOP) return &watch;
  End(path);
  return nullptr;
}

void FileEvents::End(const std::string& path) {
  ready_.push_back(
      {.kind = Kind::kWatchEnded, .path = path, .is_directory = watches_[path].is_directory});
  Remove(path);
}

}  // namespace weft
