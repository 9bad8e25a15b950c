#include "weft/tools/serve/site.h"

#include <fcntl.h>

#include <cerrno>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "weft/coro/offload.h"
#include "weft/coro/paths.h"
#include "weft/coro/runtime.h"
#include "weft/coro/status.h"

namespace weft::tools {
namespace {

// ".." counts too.
bool IsHidden(std::string_view path) {
  for (const std::string_view part : absl::StrSplit(path, '/')) {
    if (part.starts_with('.') && part != "." && part != ".well-known") return true;
  }
  return false;
}

// All of this is one trip to the pool.
Result<Site::Entry> FindBlocking(FileSystem& files, const std::string& root,
                                 std::string_view path) {
  const Result<std::string> real_root = files.RealPath(root);
  if (!real_root.ok()) return Errno{real_root.error()};
  const Result<std::string> real = files.RealPath(absl::StrCat(*real_root, path));
  // The directory that refused may be outside, and then its existence is a secret too.
  if (!real.ok()) return Errno{real.error() == EACCES ? ENOENT : real.error()};
  std::string_view inside = *real;
  if (!absl::ConsumePrefix(&inside, absl::StripSuffix(*real_root, "/")) ||
      (!inside.empty() && !inside.starts_with('/')) || IsHidden(inside)) {
    return Errno{ENOENT};
  }

  // Look first, because merely opening a device or a FIFO can have effects.
  Result<FileInfo> info = files.Stat(*real, Symlinks::kDoNotFollow);
  if (!info.ok()) return Errno{info.error()};
  if (info->type == FileType::kDirectory) return Site::Entry{.is_directory = true};
  if (info->type != FileType::kRegular) return Errno{ENOENT};

  // Something else may have been put there since, so refuse links and look again.
  const Result<FileHandle> handle =
      files.Open(*real, {.flags = O_RDONLY | O_NONBLOCK, .no_symlinks = true});
  if (!handle.ok()) return Errno{handle.error()};
  File file(files, *handle, *real);
  info = files.Stat(*handle);
  if (!info.ok()) return Errno{info.error()};
  if (info->type != FileType::kRegular) return Errno{ENOENT};
  return Site::Entry{.file = std::move(file), .size = info->size};
}

}  // namespace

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

absl::StatusOr<Site::Entry> Site::Find(std::string_view path) const {
  if (IsHidden(path)) return ErrnoStatus(ENOENT, "open", path);
  FileSystem& files = Runtime::Current().pool().files();
  WEFT_ASSIGN_OR_RETURN(Result<Entry> entry,
                        Offload([&] { return FindBlocking(files, root_, path); }));
  if (entry.ok()) return *std::move(entry);
  const int error = entry.error();
  const bool absent = error == ENOTDIR || error == ELOOP || error == ENAMETOOLONG || error == ENXIO;
  return ErrnoStatus(absent ? ENOENT : error, "open", path);
}

}  // namespace weft::tools
