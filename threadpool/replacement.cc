#include "weft/threadpool/replacement.h"

#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <utility>

#include "weft/queue/require.h"
#include "weft/threadpool/file_steps.h"
#include "weft/threadpool/internal/inherit.h"
#include "weft/threadpool/internal/unique_name.h"

namespace weft {
namespace {

// Unlike RealPath, this also follows a link to a file that does not exist yet.
Result<std::filesystem::path> FollowLinks(FileSystem& files, std::filesystem::path path) {
  for (int links = 0; links < 40; ++links) {
    const Result<std::string> target = files.ReadLink(path.native());
    if (target.error() == EINVAL || target.error() == ENOENT) return path;
    if (!target.ok()) return Errno{target.error()};
    path = path.parent_path() / *target;
  }
  return Errno{ELOOP};
}

// fs.protected_hardlinks refuses to link a file that has been given to another user, unless the
// process has CAP_FOWNER. One that could give it away can take it back for the moment.
int LinkOwn(FileSystem& files, FileHandle file, const std::string& path) {
  const int error = files.Link(file, path);
  if (error != EPERM) return error;
  const Result<FileInfo> info = files.Stat(file);
  if (!info.ok() || files.SetOwner(file, geteuid(), info->group) != 0) return error;
  const int second = files.Link(file, path);
  files.SetOwner(file, info->user, info->group);
  return second;
}

std::string TemporaryPrefix(std::string_view path) {
  return blocking::DirectoryOf(path) + "/.weft-";
}

}  // namespace

Replacement::Replacement(FileSystem& files) : files_(files) {}

Replacement::~Replacement() { Abandon(); }

int Replacement::Begin(std::string_view name, const internal::FileTraits* source) {
  WEFT_REQUIRE(!open(), "a replacement cannot begin again before it has ended");
  const Result<std::filesystem::path> path = FollowLinks(files_, name);
  if (!path.ok()) return path.error();
  // By its own name, so that the kernel can refuse another user's link (fs.protected_symlinks).
  Result<internal::FileTraits> old =
      internal::TraitsOf(files_, name, files_.Stat(name, Symlinks::kFollow));
  if (!old.ok() && (old.error() != ENOENT || !path->has_filename())) return old.error();
  if (old.ok() && source != nullptr) {
    if (const int error = files_.CheckWritable(name)) return error;
  }
  path_ = *path;
  old_ = old.ok() ? std::make_unique<internal::FileTraits>(*std::move(old)) : nullptr;
  source_ = source;
  keeps_permissions_ = false;

  // Opened first, so that nothing has changed if it cannot be.
  const Result<FileHandle> directory =
      files_.Open(blocking::DirectoryOf(path_), {.flags = O_RDONLY | O_DIRECTORY});
  if (!directory.ok()) return directory.error();
  directory_ = *directory;
  const int error = OpenNew(old_                ? 0600
                            : source != nullptr ? source->info.permissions & 0777
                                                : 0666);
  if (error != 0) Abandon();
  return error;
}

// Where the file system allows, it has no name yet, so a process that is killed leaves nothing.
int Replacement::OpenNew(mode_t mode) {
  Result<FileHandle> file = files_.OpenUnnamed(path_, mode);
  std::string name;
  if (file.error() == ENOTSUP)
    file = internal::OpenUnique(files_, TemporaryPrefix(path_), mode, name);
  if (!file.ok()) return file.error();
  file_ = *file;
  temporary_ = std::move(name);
  return 0;
}

int Replacement::Commit() {
  WEFT_REQUIRE(open(), "only a replacement that has begun can be committed");
  int error = PutInPlace();
  if (error == 0) error = files_.Sync(directory_, SyncMode::kAll);
  Abandon();
  return error;
}

int Replacement::PutInPlace() {
  if (keeps_permissions_ && old_ != nullptr) {
    const Result<FileInfo> info = files_.Stat(file_);
    if (!info.ok()) return info.error();
    old_->info.permissions = info->permissions;
  }
  if (const int error = internal::Inherit(files_, file_, old_.get(), source_)) return error;
  if (const int error = files_.Sync(file_, SyncMode::kAll)) return error;
  const bool unnamed = temporary_.empty();
  if (unnamed) {
    std::string name;
    if (const int error = internal::CreateUnique(files_, TemporaryPrefix(path_), name,
                                                 [&] { return LinkOwn(files_, file_, name); }))
      return error;
    temporary_ = std::move(name);
  } else if (const int error = CloseNew()) {
    return error;
  }
  if (const int error = files_.Rename(temporary_, path_)) return error;
  temporary_.clear();
  if (!unnamed) return 0;
  // Its count of links has changed since the first sync.
  const int error = files_.Sync(file_, SyncMode::kAll);
  return error != 0 ? error : CloseNew();
}

int Replacement::CloseNew() { return file_.fd < 0 ? 0 : files_.Close(std::exchange(file_, {})); }

void Replacement::Abandon() {
  if (!open()) return;
  CloseNew();
  if (!temporary_.empty()) files_.Unlink(std::exchange(temporary_, {}));
  files_.Close(std::exchange(directory_, {}));
}

}  // namespace weft
