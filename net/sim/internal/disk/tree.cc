#include "weft/net/sim/internal/disk/tree.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <filesystem>
#include <tuple>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace weft::sim::internal {
namespace {

Device DeviceAt(std::string_view path) {
  if (path == "/dev/null") return Device::kNull;
  if (path == "/dev/zero") return Device::kZero;
  if (path == "/dev/full") return Device::kFull;
  if (path == "/dev/random" || path == "/dev/urandom") return Device::kRandom;
  if (path == "/dev/stdout") return Device::kOutput;
  return path == "/dev/stderr" ? Device::kError : Device::kUnmodelled;
}

std::string Join(std::string_view directory, std::string_view name) {
  return absl::StrCat(directory, directory == "/" ? "" : "/", name);
}

// Whether it is a real file that the host has left alone, and that the test has since changed.
bool IsOutdated(const Inode& file) {
  if (file.type != FileType::kRegular || file.real_path.empty() ||
      file.changed != file.real_info.modified || file.data.mark() > 0 || file.reserved > 0 ||
      file.opens_to_write > 0 || file.locked || file.shared_locks > 0)
    return false;
  const Result<FileInfo> now = FileSystem::Kernel().Stat(file.real_path, Symlinks::kDoNotFollow);
  auto stamp = [](const FileInfo& info) { return std::tuple(info.inode, info.size, info.changed); };
  return !now.ok() || stamp(*now) != stamp(file.real_info);
}

// So that the next one is last.
void PushParts(std::string_view path, std::vector<std::string>& parts) {
  const std::vector<std::string> more = absl::StrSplit(path, '/', absl::SkipEmpty());
  parts.insert(parts.end(), more.rbegin(), more.rend());
}

}  // namespace

std::shared_ptr<Inode> Tree::NewInode(FileType type, mode_t permissions, absl::Time now) {
  static const Ownership own{.user = geteuid(), .group = getegid()};
  auto inode = std::make_shared<Inode>();
  inode->type = type;
  inode->number = ++inodes_;
  inode->ownership = own;
  inode->ownership.permissions = permissions;
  inode->modified = inode->changed = now;
  return inode;
}

Result<std::shared_ptr<Inode>> Tree::Import(const std::string& real_path) {
  const Device device = DeviceAt(real_path);
  Result<FileInfo> info = FileInfo{.type = FileType::kDevice, .permissions = 0666};
  if (device == Device::kUnmodelled)
    info = FileSystem::Kernel().Stat(real_path, Symlinks::kDoNotFollow);
  if (!info.ok()) return Errno{info.error()};
  std::shared_ptr<Inode> inode = NewInode(info->type, info->permissions, info->modified);
  inode->path = inode->real_path = real_path;
  inode->linked = true;
  inode->device = device;
  inode->real_info = *info;
  // So that a program can make its files anywhere, whoever runs the test.
  if (inode->is_directory()) inode->ownership.permissions |= S_IRWXU;
  if (info->type == FileType::kRegular) inode->data = FileData(Contents(real_path, info->size));
  if (info->type == FileType::kSymlink) {
    Result<std::string> target = FileSystem::Kernel().ReadLink(real_path);
    if (!target.ok()) return Errno{target.error()};
    inode->target = *std::move(target);
  }
  return inode;
}

Result<std::shared_ptr<Inode>> Tree::Lookup(Inode& directory, const std::string& name) {
  if (const auto found = directory.entries.find(name); found != directory.entries.end()) {
    if (!IsOutdated(*found->second)) return found->second;
    found->second->linked = false;
    directory.entries.erase(found);
    directory.synced_entries.erase(name);
    directory.imported.erase(name);
  }
  if (directory.real_path.empty() || directory.imported.contains(name)) return Errno{0};
  Result<std::shared_ptr<Inode>> real = Import(Join(directory.real_path, name));
  // A real directory that this user may not enter is an empty one.
  if (!real.ok()) return Errno{real.error() == ENOENT || real.error() == EACCES ? 0 : real.error()};
  directory.imported.insert(name);
  directory.entries[name] = directory.synced_entries[name] = *real;
  return real;
}

int Tree::ImportAll(Inode& directory) {
  if (directory.real_path.empty()) return 0;
  const Result<std::vector<DirectoryEntry>> real =
      FileSystem::Kernel().ListDirectory(directory.real_path);
  if (!real.ok()) return real.error() == ENOENT || real.error() == EACCES ? 0 : real.error();
  std::set<std::string> names = directory.imported;  // Some of those may have gone.
  for (const DirectoryEntry& entry : *real) names.insert(entry.name);
  for (const std::string& name : names) {
    if (const int error = Lookup(directory, name).error()) return error;
  }
  return 0;
}

Result<Place> Tree::Resolve(std::string_view path, Links links, Names* passed) {
  if (path.empty()) return Errno{ENOENT};
  if (path.size() >= PATH_MAX) return Errno{ENAMETOOLONG};
  if (absl::StrContains(path, '\0')) return Errno{EINVAL};
  if (root_ == nullptr) {
    root_ = *Import("/");
    working_directory_ = std::filesystem::current_path();
  }
  std::vector<std::string> parts;
  PushParts(path, parts);
  if (!path.starts_with('/')) PushParts(working_directory_, parts);

  Place place{.ancestors = {root_}, .only_directory = path.ends_with('/'), .by_dots = true};
  std::vector<std::string> names;
  for (int followed = 0; !parts.empty();) {
    const std::shared_ptr<Inode> directory = place.ancestors.back();
    if (directory == nullptr || !directory->is_directory())
      return Errno{directory == nullptr ? ENOENT : ENOTDIR};
    if (!directory->Allows(S_IXUSR)) return Errno{EACCES};
    std::string name = std::move(parts.back());
    parts.pop_back();
    if (name.size() > NAME_MAX) return Errno{ENAMETOOLONG};
    place.by_dots = name == "." || name == "..";
    if (name == ".." && !names.empty()) {
      place.ancestors.pop_back();
      names.pop_back();
    }
    if (place.by_dots) continue;
    Result<std::shared_ptr<Inode>> next = Lookup(*directory, name);
    if (!next.ok()) return Errno{next.error()};
    if (passed != nullptr) passed->emplace_back(directory, name);
    if (*next == nullptr || (*next)->type != FileType::kSymlink ||
        (parts.empty() && links == Links::kNotLast)) {
      place.ancestors.push_back(*std::move(next));
      names.push_back(std::move(name));
      continue;
    }
    if (links == Links::kRefuse || ++followed > 40) return Errno{ELOOP};
    PushParts((*next)->target, parts);
    if (!(*next)->target.starts_with('/')) continue;
    place.ancestors.resize(1);
    names.clear();
  }

  place.inode = std::move(place.ancestors.back());
  place.ancestors.pop_back();
  place.by_dots = place.by_dots || names.empty();
  place.path = "/";
  for (const std::string& name : names) place.path = Join(place.path, place.name = name);
  if (place.only_directory && place.inode != nullptr && !place.inode->is_directory())
    return Errno{ENOTDIR};
  return place;
}

Result<Place> Tree::Find(std::string_view path, Links links) {
  Result<Place> place = Resolve(path, links);
  if (place.ok() && place->inode == nullptr) return Errno{ENOENT};
  return place;
}

}  // namespace weft::sim::internal
