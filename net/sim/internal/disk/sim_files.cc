#include "weft/net/sim/internal/disk/sim_files.h"

#include <sys/stat.h>

#include <cerrno>
#include <type_traits>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "weft/net/sim/internal/sim_pool.h"
#include "weft/threadpool/file_steps.h"

namespace weft::sim::internal {
namespace {

using Links = Tree::Links;

constexpr int kTimesAsLongToSync = 10;

template <typename T>
T Failure(int error) {
  if constexpr (std::is_same_v<T, int>) {
    return error;
  } else {
    return Errno{error};
  }
}

int ErrorIn(int error) { return error; }
template <typename T>
int ErrorIn(const Result<T>& result) {
  return result.error();
}

FileInfo InfoOf(const Inode& inode) {
  return {.type = inode.type,
          .permissions = inode.ownership.permissions,
          .size = inode.is_directory() ? Contents::kPage
                                       : inode.data.cached().size() + std::ssize(inode.target),
          .device = 1,
          .inode = inode.number,
          .links = inode.linked ? 1U : 0U,
          .user = inode.ownership.user,
          .group = inode.ownership.group,
          .accessed = inode.modified,
          .modified = inode.modified,
          .changed = inode.changed};
}

}  // namespace

bool FileCall::Touches(std::string_view part) const {
  return absl::StrContains(*path, part) || absl::StrContains(other_path, part);
}

int SimFiles::Await(const FileCall& call) {
  int error = 0;
  for (const auto& [number, hook] : hooks_) {
    if (error == 0 && !host_.crashed()) error = hook(call);
  }
  if (host_.crashed()) return ECANCELED;
  const DiskOptions& options = disk_.options();
  pool_.Wait(
      host_.world().choices().Between(Concern::kDisk, options.min_latency, options.max_latency) *
      (std::string_view(call.name) == "sync" ? kTimesAsLongToSync : 1));
  return host_.crashed() ? ECANCELED : error;
}

template <typename Act, typename OnFault>
auto SimFiles::Make(const FileCall& call, Act act, OnFault on_fault) -> decltype(act()) {
  using Answer = decltype(act());
  Caller caller = host_.world().caller();
  const int fault = Await(call);
  if (host_.crashed()) return Failure<Answer>(ECANCELED);
  Answer outcome = fault != 0 ? Failure<Answer>(fault) : act();
  int64_t bytes = -1;
  if constexpr (std::is_same_v<Answer, IoResult>)
    bytes = outcome.ok() ? static_cast<int64_t>(*outcome) : -1;
  host_.world().Record(host_.machine(), std::move(caller), call.name, call.path, ErrorIn(outcome),
                       bytes);
  if (fault != 0) on_fault();
  return outcome;
}

template <typename Act>
auto SimFiles::OnPath(const char* name, std::string_view path, Act act) -> decltype(act()) {
  return Make({name, MakeLabel(std::string(path))}, act, [] {});
}

template <typename Act>
auto SimFiles::OnFile(const char* name, FileHandle handle, Act act)
    -> decltype(act(std::declval<OpenFile&>())) {
  const std::shared_ptr<OpenFile> file = Find(handle);
  if (file == nullptr) return Failure<decltype(act(*file))>(host_.crashed() ? ECANCELED : EBADF);
  return Make({name, file->path(), file->first_path()}, [&] { return act(*file); }, [] {});
}

std::shared_ptr<OpenFile> SimFiles::Find(FileHandle handle) const {
  const auto found = open_.find(handle.fd);
  return found == open_.end() ? nullptr : found->second;
}

FileHandle SimFiles::Add(std::shared_ptr<OpenFile> file) {
  const FileHandle handle{
      .fd = next_fd_++, .direct = (file->flags() & O_DIRECT) != 0, .storage = Storage::kLocal};
  open_.emplace(handle.fd, std::move(file));
  return handle;
}

int SimFiles::Create(std::string_view path, const std::shared_ptr<Inode>& inode) {
  const Result<Place> place = disk_.tree().Resolve(path, Links::kNotLast);
  return place.ok() ? disk_.Link(*place, inode) : place.error();
}

void SimFiles::CloseAll() {
  for (const auto& [fd, file] : std::exchange(open_, {})) file->Close();
}

bool SimFiles::Start(FileOperation& operation) {
  pool_.StartFileOperation(operation);
  return true;
}

Result<FileHandle> SimFiles::Open(std::string_view path, const OpenOptions& options) {
  return OnPath("open", path, [&]() -> Result<FileHandle> {
    Result<std::shared_ptr<OpenFile>> file = OpenFile::Open(disk_, path, options);
    if (file.error() == ENOTSUP)
      host_.AllowReal(absl::StrCat("a device, a FIFO or O_ASYNC (", path, ")"));
    if (!file.ok()) return Errno{file.error()};
    return Add(*std::move(file));
  });
}

Result<FileHandle> SimFiles::OpenUnnamed(std::string_view path, mode_t mode) {
  return OnPath("open", path, [&]() -> Result<FileHandle> {
    const Result<Place> place = disk_.tree().Resolve(path, Links::kNotLast);
    if (!place.ok()) return Errno{place.error()};
    if (place->by_dots || !place->directory()->Allows(S_IWUSR)) return Errno{EACCES};
    return Add(
        std::make_shared<OpenFile>(disk_, disk_.NewInode(FileType::kRegular, mode), path, O_RDWR));
  });
}

// The descriptor goes whatever happens, as in the kernel.
int SimFiles::Close(FileHandle file) {
  const int error = OnFile("close", file, [](OpenFile&) { return 0; });
  if (const auto entry = open_.extract(file.fd); !entry.empty()) entry.mapped()->Close();
  return error;
}

IoResult SimFiles::Read(FileHandle file, absl::Span<const iovec> into, int64_t offset) {
  return OnFile("read", file,
                [&](OpenFile& open) { return open.Read(into, offset, host_.world().choices()); });
}

IoResult SimFiles::Write(FileHandle file, absl::Span<const iovec> from, int64_t offset) {
  int flags = 0;
  const IoResult written = OnFile("write", file, [&](OpenFile& open) {
    if (open.inode()->type == FileType::kRegular) flags = open.flags();
    return open.Write(from, offset);
  });
  if (!written.ok() || (flags & O_DSYNC) == 0) return written;
  const int error = Sync(file, (flags & O_SYNC) == O_SYNC ? SyncMode::kAll : SyncMode::kDataOnly);
  return error != 0 ? Errno{error} : written;
}

int SimFiles::Sync(FileHandle file, SyncMode mode) {
  const std::shared_ptr<OpenFile> open = Find(file);
  if (open == nullptr) return host_.crashed() ? ECANCELED : EBADF;
  const uint64_t mark = open->mark();
  return Make(
      {"sync", open->path(), open->first_path()}, [&] { return open->Sync(mark, mode); },
      [&] {
        const std::string loss = open->FailSync(mark, host_.world().choices());
        if (!loss.empty())
          host_.world().Note(host_.machine(), absl::StrCat(*open->path(), ": ", loss));
      });
}

int SimFiles::Truncate(FileHandle file, int64_t size) {
  return OnFile("truncate", file, [&](OpenFile& open) { return open.Truncate(size); });
}

int SimFiles::Allocate(FileHandle file, int64_t offset, int64_t size, Growth growth) {
  return OnFile("allocate", file,
                [&](OpenFile& open) { return open.Allocate(offset, size, growth); });
}

int SimFiles::TryLock(FileHandle file, LockMode mode) {
  return OnFile(mode == LockMode::kUnlocked ? "unlock" : "lock", file,
                [&](OpenFile& open) { return open.TryLock(mode); });
}

int SimFiles::SetPermissions(FileHandle file, mode_t permissions) {
  return OnFile("chmod", file, [&](OpenFile& open) {
    disk_.Edit(*open.inode()).permissions = permissions & 07777;
    return 0;
  });
}

int SimFiles::SetOwner(FileHandle file, uid_t user, gid_t group) {
  return OnFile("chmod", file, [&](OpenFile& open) {
    Ownership& ownership = disk_.Edit(*open.inode());
    if (user != static_cast<uid_t>(-1)) ownership.user = user;
    if (group != static_cast<gid_t>(-1)) ownership.group = group;
    return 0;
  });
}

int SimFiles::SetAttribute(FileHandle file, const std::string& name,
                           std::optional<std::string_view> value) {
  const std::shared_ptr<OpenFile> open = Find(file);
  if (open == nullptr) return EBADF;
  FileAttributes& attributes = disk_.Edit(*open->inode()).attributes;
  attributes.erase(name);
  if (value) attributes.emplace(name, *value);
  return 0;
}

Result<FileAttributes> SimFiles::GetAttributes(std::string_view path) {
  const Result<Place> place = disk_.tree().Find(path, Links::kFollow);
  if (!place.ok()) return Errno{place.error()};
  return place->inode->ownership.attributes;
}

int SimFiles::CheckWritable(std::string_view path) {
  const Result<Place> place = disk_.tree().Find(path, Links::kFollow);
  return !place.ok() ? place.error() : place->inode->Allows(S_IWUSR) ? 0 : EACCES;
}

Result<FileInfo> SimFiles::Stat(FileHandle file) {
  return OnFile("stat", file, [](OpenFile& open) { return Result(InfoOf(*open.inode())); });
}

Result<FileInfo> SimFiles::Stat(std::string_view path, Symlinks symlinks) {
  return OnPath("stat", path, [&]() -> Result<FileInfo> {
    const bool follows = symlinks == Symlinks::kFollow || path.ends_with('/');
    const Result<Place> place = disk_.tree().Find(path, follows ? Links::kFollow : Links::kNotLast);
    if (!place.ok()) return Errno{place.error()};
    return InfoOf(*place->inode);
  });
}

int SimFiles::Rename(std::string_view from, std::string_view to) {
  return OnPath("rename", absl::StrCat(from, " to ", to), [&] { return disk_.Rename(from, to); });
}

int SimFiles::Unlink(std::string_view path) {
  return OnPath("unlink", path, [&] { return disk_.Remove(path, false); });
}

int SimFiles::RemoveDirectory(std::string_view path) {
  return OnPath("rmdir", path, [&] { return disk_.Remove(path, true); });
}

int SimFiles::MakeDirectory(std::string_view path, mode_t mode) {
  return OnPath("mkdir", path,
                [&] { return Create(path, disk_.NewInode(FileType::kDirectory, mode)); });
}

int SimFiles::Symlink(std::string_view target, std::string_view link) {
  return OnPath("symlink", link, [&] {
    if (target.empty() || absl::StrContains(target, '\0')) return target.empty() ? ENOENT : EINVAL;
    const std::shared_ptr<Inode> inode = disk_.NewInode(FileType::kSymlink, 0);
    inode->target = target;
    return Create(link, inode);
  });
}

int SimFiles::Link(FileHandle unnamed, std::string_view path) {
  return OnFile("link", unnamed, [&](OpenFile& open) {
    return open.inode()->linked ? EMLINK : Create(path, open.inode());
  });
}

Result<std::string> SimFiles::ReadLink(std::string_view path) {
  return OnPath("readlink", path, [&]() -> Result<std::string> {
    const Result<Place> place = disk_.tree().Find(path, Links::kNotLast);
    if (!place.ok() || place->inode->type != FileType::kSymlink)
      return Errno{place.ok() ? EINVAL : place.error()};
    return place->inode->target;
  });
}

Result<std::string> SimFiles::RealPath(std::string_view path) {
  return OnPath("stat", path, [&]() -> Result<std::string> {
    const Result<Place> place = disk_.tree().Find(path, Links::kFollow);
    if (!place.ok()) return Errno{place.error()};
    return place->path;
  });
}

Result<std::vector<DirectoryEntry>> SimFiles::ListDirectory(std::string_view path) {
  return OnPath("list", path, [&] { return disk_.List(path); });
}

}  // namespace weft::sim::internal
