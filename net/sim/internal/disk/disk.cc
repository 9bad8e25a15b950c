#include "weft/net/sim/internal/disk/disk.h"

#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "weft/threadpool/file_steps.h"

namespace weft::sim::internal {
namespace {

using Links = Tree::Links;

constexpr mode_t kUmask = 022;
constexpr int64_t kMaxFileSize = int64_t{1} << 44;  // As on ext4.

}  // namespace

std::shared_ptr<Inode> Disk::NewInode(FileType type, mode_t mode) {
  return tree_.NewInode(type, type == FileType::kSymlink ? 0777 : mode & 07777 & ~kUmask, Now());
}

void Disk::Change(Journal::Change change) {
  for (const Journal::Edit& edit : change.edits) {
    edit.directory->modified = edit.directory->changed = Now();
    const auto old = edit.directory->entries.find(edit.name);
    if (old == edit.directory->entries.end()) continue;
    old->second->linked = false;
    Recharge(*old->second);
  }
  for (const Journal::Edit& edit : change.edits) {
    if (edit.inode == nullptr) continue;
    edit.inode->linked = true;
    edit.inode->changed = Now();
    Recharge(*edit.inode);
  }
  journal_.Add(std::move(change));
}

int Disk::Link(const Place& place, const std::shared_ptr<Inode>& inode) {
  if (place.inode != nullptr) return EEXIST;
  if (place.only_directory && !inode->is_directory()) return ENOENT;
  if (!place.directory()->Allows(S_IWUSR)) return EACCES;
  if (inode->is_directory() && used_ >= options_.capacity) return ENOSPC;
  inode->path = place.path;
  Change({"the creation of " + place.path, {{place.directory(), place.name, inode}}});
  return 0;
}

int Disk::CheckRemovable(const Place& place, bool directory) {
  if (place.inode->is_directory() != directory) return directory ? ENOTDIR : EISDIR;
  if (place.by_dots) return EINVAL;
  if (!place.directory()->Allows(S_IWUSR)) return EACCES;
  if (const int error = directory ? tree_.ImportAll(*place.inode) : 0) return error;
  return place.inode->entries.empty() ? 0 : ENOTEMPTY;
}

int Disk::Remove(std::string_view path, bool directory) {
  const Result<Place> place = tree_.Find(path, Links::kNotLast);
  if (const int error = place.ok() ? CheckRemovable(*place, directory) : place.error())
    return error;
  Change({"the removal of " + place->path, {{place->directory(), place->name}}, directory});
  return 0;
}

int Disk::Rename(std::string_view from, std::string_view to) {
  const Result<Place> source = tree_.Resolve(from, Links::kNotLast);
  const Result<Place> target = tree_.Resolve(to, Links::kNotLast);
  if (!source.ok() || !target.ok()) return source.ok() ? target.error() : source.error();
  if (source->by_dots || target->by_dots) return EBUSY;
  const std::shared_ptr<Inode>& inode = source->inode;
  if (inode == nullptr) return ENOENT;
  if (target->only_directory && !inode->is_directory()) return ENOTDIR;
  if (std::ranges::count(target->ancestors, inode) > 0) return EINVAL;
  if (std::ranges::count(source->ancestors, target->inode) > 0) return ENOTEMPTY;
  if (target->inode == inode) return 0;
  if (!source->directory()->Allows(S_IWUSR) || !target->directory()->Allows(S_IWUSR)) return EACCES;
  if (const int error = target->inode ? CheckRemovable(*target, inode->is_directory()) : 0)
    return error;
  inode->path = target->path;
  Change({absl::StrCat("the renaming of ", source->path, " to ", target->path),
          {{source->directory(), source->name}, {target->directory(), target->name, inode}},
          inode->is_directory() || source->directory() != target->directory()});
  return 0;
}

Result<std::vector<DirectoryEntry>> Disk::List(std::string_view path) {
  const Result<Place> place = tree_.Find(path, Links::kFollow);
  if (!place.ok()) return Errno{place.error()};
  if (!place->inode->is_directory()) return Errno{ENOTDIR};
  if (const int error = place->inode->Allows(S_IRUSR) ? tree_.ImportAll(*place->inode) : EACCES)
    return Errno{error};
  std::vector<DirectoryEntry> entries;
  entries.reserve(place->inode->entries.size());
  for (const auto& [name, inode] : place->inode->entries) entries.push_back({name, inode->type});
  return entries;
}

IoResult Disk::Write(Inode& file, int64_t offset, std::string_view bytes) {
  if (offset > kMaxFileSize - std::ssize(bytes)) return Errno{EFBIG};
  const int64_t end = offset + std::ssize(bytes);
  int64_t fits = offset;
  for (int64_t room = options_.capacity - used_; fits < end;
       fits = (fits / Contents::kPage + 1) * Contents::kPage) {
    if (fits < file.reserved || file.data.cached().HasPageAt(fits)) continue;
    room -= Contents::kPage;
    if (room < 0) break;
  }
  if (fits == offset) return Errno{bytes.empty() ? 0 : ENOSPC};
  bytes = bytes.substr(0, fits - offset);
  file.data.Write(offset, bytes);
  file.modified = file.changed = Now();
  Recharge(file);
  return bytes.size();
}

int Disk::Resize(Inode& file, int64_t size) {
  if (size < 0 || size > kMaxFileSize) return size < 0 ? EINVAL : EFBIG;
  if (size <= file.data.cached().size()) file.reserved = std::min(file.reserved, size);
  file.data.Resize(size);
  file.modified = file.changed = Now();
  Recharge(file);
  return 0;
}

int Disk::Allocate(Inode& file, int64_t offset, int64_t size, Growth growth) {
  if (offset < 0 || size <= 0) return EINVAL;
  if (offset > kMaxFileSize - size) return EFBIG;
  const int64_t end = offset + size;
  if (end > file.charged && end - file.charged > options_.capacity - used_) return ENOSPC;
  file.reserved = std::max(file.reserved, end);
  if (growth == Growth::kExtendSize && end > file.data.cached().size()) return Resize(file, end);
  Recharge(file);
  return 0;
}

Ownership& Disk::Edit(Inode& inode) {
  if (!inode.synced_ownership) inode.synced_ownership = inode.ownership;
  inode.changed = Now();
  return inode.ownership;
}

void Disk::Recharge(Inode& inode) {
  const int64_t charge =
      inode.linked || inode.opens > 0 ? std::max(inode.reserved, inode.data.cached().space()) : 0;
  used_ += charge - std::exchange(inode.charged, charge);
}

Result<std::string> Disk::ReadFile(std::string_view path) {
  const Result<Place> place = tree_.Find(path, Links::kFollow);
  if (!place.ok()) return Errno{place.error()};
  if (place->inode->type != FileType::kRegular)
    return Errno{place->inode->is_directory() ? EISDIR : EINVAL};
  const Contents& contents = place->inode->data.cached();
  if (std::cmp_greater(contents.size(), kDefaultMaxFileSize)) return Errno{EFBIG};
  std::string bytes(contents.size(), '\0');
  if (const int error = contents.Read(0, bytes)) return Errno{error};
  return bytes;
}

int Disk::Plant(std::string_view path, std::string_view contents) {
  for (size_t end = 0; end != std::string_view::npos;) {
    end = path.find('/', end + 1);
    const bool last = end == std::string_view::npos;
    Tree::Names passed;
    Result<Place> place = tree_.Resolve(path.substr(0, end), Links::kFollow, &passed);
    if (!place.ok()) return place.error();
    if (place->inode == nullptr) {
      const auto inode =
          NewInode(last ? FileType::kRegular : FileType::kDirectory, last ? 0666 : 0777);
      if (const int error = Link(*place, inode)) return error;
      place->inode = inode;
    }
    if (!last) continue;
    for (const auto& [directory, name] : passed) journal_.SyncOneName(*directory, name);
    Inode& file = *place->inode;
    if (file.type != FileType::kRegular) return file.is_directory() ? EISDIR : EINVAL;
    file.data.Resize(0);
    file.data.Write(0, contents);
    file.data.Sync(file.data.mark());
    file.modified = file.changed = Now();
    Recharge(file);
  }
  return 0;
}

std::vector<std::string> Disk::CutPower() {
  Choices& choices = world_.choices();
  std::vector<std::string> losses = journal_.CutPower(choices);
  for (std::string& change : losses) change += " is undone";
  used_ = 0;
  std::vector<Inode*> left;
  if (tree_.root() != nullptr) left.push_back(tree_.root().get());
  while (!left.empty()) {
    Inode& inode = *left.back();
    left.pop_back();
    if (const std::string loss = inode.data.CutPower(choices); !loss.empty())
      losses.push_back(absl::StrCat(inode.path, ": ", loss));
    if (auto old = std::exchange(inode.synced_ownership, std::nullopt);
        old && choices.Below(Concern::kDisk, 2) == 0) {
      inode.ownership = *std::move(old);
      losses.push_back(inode.path + ": a change of permissions or owner is undone");
    }
    inode.linked = true;
    inode.charged = 0;
    Recharge(inode);
    inode.entries = inode.synced_entries;
    for (const auto& [name, child] : inode.entries) {
      child->path = absl::StrCat(inode.path == "/" ? "" : inode.path, "/", name);
      left.push_back(child.get());
    }
  }
  return losses;
}

}  // namespace weft::sim::internal
