#include "weft/loop/file_events.h"

#include <sys/inotify.h>
#include <unistd.h>

#include <filesystem>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace weft {
namespace {

using Kind = FileEvent::Kind;

constexpr std::pair<uint32_t, Kind> kKinds[] = {
    {IN_CREATE, Kind::kCreated},           {IN_MODIFY, Kind::kModified},
    {IN_ATTRIB, Kind::kAttributesChanged}, {IN_DELETE, Kind::kRemoved},
    {IN_MOVED_FROM, Kind::kMovedAway},     {IN_MOVED_TO, Kind::kMovedHere},
    {IN_MOVE_SELF, Kind::kWatchEnded},     {IN_IGNORED, Kind::kWatchEnded},
};
constexpr uint32_t kMask = IN_CREATE | IN_MODIFY | IN_ATTRIB | IN_DELETE | IN_MOVE | IN_MOVE_SELF |
                           IN_EXCL_UNLINK | IN_ONLYDIR;

}  // namespace

Result<FileEvents> FileEvents::Open(Host& host) {
  if (const int error = host.AllowReal("file watching")) return Errno{error};
  FileEvents events;
  events.inotify_ = UniqueFd(inotify_init1(IN_NONBLOCK | IN_CLOEXEC));
  if (!events.inotify_) return Errno{};
  return events;
}

int FileEvents::Add(const std::string& path) {
  if (absl::StrContains(path, '\0')) return EINVAL;
  const int error = AddDirectory(path, {.path = path});
  if (error != ENOTDIR) return error;

  // Both the name and, if that is a link, where it leads.
  std::error_code failure;
  const std::filesystem::path real = std::filesystem::canonical(path, failure);
  if (failure) return failure.value();
  for (const std::filesystem::path& file : {real, std::filesystem::path(".") / path}) {
    const int refused =
        AddDirectory(file.parent_path(), {.path = path, .only_name = file.filename()});
    if (refused != 0) return Remove(path), refused;
  }
  return 0;
}

int FileEvents::AddDirectory(const std::string& directory, Watch watch) {
  const int number = inotify_add_watch(fd(), directory.c_str(), kMask);
  if (number < 0) return errno;
  for (auto [other, end] = watches_.equal_range(number); other != end; ++other) {
    if (other->second.path == watch.path && other->second.only_name == watch.only_name) return 0;
  }
  watches_.emplace(number, std::move(watch));
  return 0;
}

void FileEvents::Remove(const std::string& path) {
  for (auto watch = watches_.begin(); watch != watches_.end();) {
    const int number = watch->first;
    watch = watch->second.path == path ? watches_.erase(watch) : std::next(watch);
    if (!watches_.contains(number)) inotify_rm_watch(fd(), number);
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

void FileEvents::Translate(const inotify_event& event, std::string_view name) {
  if ((event.mask & IN_Q_OVERFLOW) != 0) return ready_.push_back({.kind = Kind::kOverflow});
  for (const auto& [bit, kind] : kKinds) {
    if ((event.mask & bit) == 0) continue;
    const bool ended = kind == Kind::kWatchEnded;
    for (auto [entry, end] = watches_.equal_range(event.wd); entry != end; ++entry) {
      const auto& [path, only_name] = entry->second;
      if (!only_name.empty() && name != only_name && !ended) continue;
      const bool itself = name.empty() || !only_name.empty();
      ready_.push_back(
          {.kind = kind,
           .path = itself ? path : absl::StrCat(path, path.ends_with('/') ? "" : "/", name),
           .is_directory = ended ? only_name.empty() : (event.mask & IN_ISDIR) != 0,
           .cookie = event.cookie});
    }
    // A directory that has moved would report changes under a name that is no longer its own.
    if (ended && watches_.erase(event.wd) > 0) inotify_rm_watch(fd(), event.wd);
  }
}

}  // namespace weft
