#include "weft/tools/serve/site.h"

#include <fcntl.h>

#include <cerrno>
#include <filesystem>
#include <optional>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "weft/coro/offload.h"
#include "weft/coro/paths.h"
#include "weft/coro/retry.h"
#include "weft/coro/runtime.h"
#include "weft/coro/status.h"
#include "weft/tools/serve/content_type.h"

namespace weft::tools {
namespace {

// About half a minute in all.
constexpr RetryOptions kForADescriptor{.max_attempts = 400,
                                       .first_pause = absl::Milliseconds(2),
                                       .longest_pause = absl::Milliseconds(100)};

// ".." counts too.
bool IsHidden(std::string_view path) {
  for (const std::string_view part : absl::StrSplit(path, '/')) {
    if (part.starts_with('.') && part != "." && part != ".well-known") return true;
  }
  return false;
}

// The real path and what is there, if the rule allows it.
Result<Site::Child> Locate(FileSystem& files, const std::string& real_root, std::string_view path) {
  if (IsHidden(path)) return Errno{ENOENT};
  Result<std::string> real = files.RealPath(absl::StrCat(real_root, path));
  // The directory that refused may be outside, and then its existence is a secret too.
  if (!real.ok()) return Errno{real.error() == EACCES ? ENOENT : real.error()};
  std::string_view inside = *real;
  if (!absl::ConsumePrefix(&inside, absl::StripSuffix(real_root, "/")) ||
      (!inside.empty() && !inside.starts_with('/')) || IsHidden(inside)) {
    return Errno{ENOENT};
  }
  const Result<FileInfo> info = files.Stat(*real, Symlinks::kDoNotFollow);
  if (!info.ok()) return Errno{info.error()};
  if (info->type != FileType::kRegular && info->type != FileType::kDirectory) return Errno{ENOENT};
  return Site::Child{*std::move(real), *info};
}

struct Opened {
  File file;
  FileInfo info;
  bool through_no_link = false;
};

Result<Opened> FindBlocking(FileSystem& files, const std::string& real_root,
                            std::string_view path) {
  // Look first, because merely opening a device or a FIFO can have effects.
  const Result<Site::Child> found = Locate(files, real_root, path);
  if (!found.ok()) return Errno{found.error()};
  if (found->info.type == FileType::kDirectory) return Opened{.info = found->info};

  // Something else may have been put there since, so refuse links and look again.
  const Result<FileHandle> handle =
      files.Open(found->name, {.flags = O_RDONLY | O_NONBLOCK, .no_symlinks = true});
  if (!handle.ok()) return Errno{handle.error()};
  File file(files, *handle, found->name);
  const Result<FileInfo> info = files.Stat(*handle);
  if (!info.ok()) return Errno{info.error()};
  if (info->type != FileType::kRegular) return Errno{ENOENT};
  return Opened{std::move(file), *info,
                found->name == absl::StrCat(absl::StripSuffix(real_root, "/"), path)};
}

Result<std::vector<Site::Child>> ListBlocking(FileSystem& files, const std::string& real_root,
                                              std::string_view path) {
  const Result<Site::Child> directory = Locate(files, real_root, path);
  if (!directory.ok()) return Errno{directory.error()};
  const Result<std::vector<DirectoryEntry>> entries = files.ListDirectory(directory->name);
  if (!entries.ok()) return Errno{entries.error()};
  std::vector<Site::Child> children;
  for (const DirectoryEntry& entry : *entries) {
    const Result<Site::Child> child = Locate(files, real_root, absl::StrCat(path, entry.name));
    if (child.ok()) children.push_back({entry.name, child->info});
  }
  return children;
}

// Whether the way to `directory` is all on local file systems.
bool IsLocal(const std::filesystem::path& directory) {
  std::filesystem::path part;
  for (const std::filesystem::path& name : directory) {
    const absl::StatusOr<File> file = File::Open((part /= name).native(), {.flags = O_PATH});
    if (!file.ok() || file->handle().storage == Storage::kUnknown) return false;
  }
  return true;
}

// All of a step is one trip to the pool.
template <typename T>
absl::StatusOr<T> OnPool(Result<T> (*step)(FileSystem&, const std::string&, std::string_view),
                         const std::string& root, std::string_view path, Lane lane) {
  FileSystem& files = Runtime::Current().pool().files();
  auto run = [&]() -> Result<T> {
    const Result<std::string> real_root = files.RealPath(root);
    return real_root.ok() ? step(files, *real_root, path) : Errno{real_root.error()};
  };
  WEFT_ASSIGN_OR_RETURN(Result<T> result, Offload(run, lane));
  // Other downloads have the descriptors, and give them back as they end.
  for (Backoff backoff(kForADescriptor); result.error() == EMFILE || result.error() == ENFILE;) {
    const std::optional<absl::Duration> pause = backoff.Next();
    if (!pause) break;
    WEFT_RETURN_IF_ERROR(Sleep(*pause));
    WEFT_ASSIGN_OR_RETURN(result, Offload(run, lane));
  }
  if (result.ok()) return *std::move(result);
  const int error = result.error();
  const bool absent = error == ENOTDIR || error == ELOOP || error == ENAMETOOLONG || error == ENXIO;
  // Without their errnos, these two are answered with 404 and 403.
  if (absent || error == ENOENT) return absl::NotFoundError(path);
  if (error == EACCES || error == EPERM) return absl::PermissionDeniedError(path);
  return ErrnoStatus(error, "open", path);
}

}  // namespace

Site::Site(const std::string& root)
    : root_(root),
      local_(IsLocal(root) && IsLocal(RealPath(root).value_or(root))),
      open_files_(std::make_unique<PerLoop<OpenFiles>>([&](size_t) { return OpenFiles(root); })) {}

absl::StatusOr<Site> Site::Open(std::string_view directory) {
  // The "/." also checks that it is a directory, and can be entered.
  const int error =
      directory.empty() ? ENOENT : ErrnoOf(Stat(absl::StrCat(directory, "/.")).status());
  WEFT_RETURN_IF_ERROR(ErrnoStatus(error, "cannot serve", directory));
  // Otherwise every request would fail, without saying why.
  WEFT_RETURN_IF_ERROR(
      ErrnoStatus(ErrnoOf(File::Open("/", {.flags = O_PATH, .no_symlinks = true}).status()),
                  "cannot use openat2, which needs Linux 5.6"));
  std::error_code failure;
  Site site(std::filesystem::absolute(directory, failure));
  WEFT_RETURN_IF_ERROR(ErrnoStatus(failure.value(), "cannot serve", directory));
  return site;
}

absl::StatusOr<FoundFile> Site::Find(std::string_view path, const void* asker) const {
  if (FoundFile kept = open_files_->local().Find(path, asker); kept.open) return kept;
  WEFT_ASSIGN_OR_RETURN(Opened found, OnPool(FindBlocking, root_, path, Lane::kFast));
  const absl::Time now = CurrentLoop().host().WallTime();
  // A date in the future is reported as now, which would not stay true.
  const bool keep = local_ && found.through_no_link && found.info.modified <= now &&
                    found.file.handle().storage != Storage::kUnknown;
  auto file = std::make_shared<const OpenFile>(OpenFile{
      std::move(found.file), found.info, Validators(found.info, now), ContentTypeOf(path)});
  if (keep) open_files_->local().Add(path, file);
  return FoundFile{std::move(file)};
}

absl::Status Site::CloseUnused() const {
  return WithScope([this](Scope& scope) {
    for (size_t loop = 0; loop < scope.runtime().loop_count(); ++loop) {
      WEFT_RETURN_IF_ERROR(scope.Spawn({.name = "open files", .loop = loop},
                                       [this] { return open_files_->local().CloseUnused(); }));
    }
    return absl::OkStatus();
  });
}

// On the slow lane, so that listings of huge directories cannot take every thread from downloads.
absl::StatusOr<std::vector<Site::Child>> Site::List(std::string_view path) const {
  return OnPool(ListBlocking, root_, path, Lane::kSlow);
}

}  // namespace weft::tools
