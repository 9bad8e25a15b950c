#include "weft/coro/paths.h"

#include "absl/strings/str_cat.h"
#include "weft/coro/internal/file_call.h"

namespace weft {

using internal::FileCall;
using internal::FileCallFor;

absl::StatusOr<FileInfo> Stat(std::string_view path, Symlinks symlinks) {
  return FileCallFor<FileInfo>(
      "stat", path, [&](FileSystem& files, const auto&) { return files.Stat(path, symlinks); });
}

absl::StatusOr<std::string> RealPath(std::string_view path) {
  return FileCallFor<std::string>(
      "resolve", path, [&](FileSystem& files, const auto&) { return files.RealPath(path); });
}

absl::StatusOr<std::string> ReadLink(std::string_view path) {
  return FileCallFor<std::string>(
      "readlink", path, [&](FileSystem& files, const auto&) { return files.ReadLink(path); });
}

absl::Status Symlink(std::string_view target, std::string_view link) {
  return FileCall("symlink", link,
                  [&](FileSystem& files, const auto&) { return files.Symlink(target, link); });
}

absl::Status Rename(std::string_view from, std::string_view to) {
  return FileCall("rename", absl::StrCat(from, " to ", to),
                  [&](FileSystem& files, const auto&) { return files.Rename(from, to); });
}

absl::Status Unlink(std::string_view path) {
  return FileCall("unlink", path,
                  [&](FileSystem& files, const auto&) { return files.Unlink(path); });
}

absl::Status MakeDirectory(std::string_view path, mode_t mode) {
  return FileCall("mkdir", path,
                  [&](FileSystem& files, const auto&) { return files.MakeDirectory(path, mode); });
}

absl::Status RemoveDirectory(std::string_view path) {
  return FileCall("rmdir", path,
                  [&](FileSystem& files, const auto&) { return files.RemoveDirectory(path); });
}

absl::StatusOr<std::vector<DirectoryEntry>> ListDirectory(std::string_view path) {
  return FileCallFor<std::vector<DirectoryEntry>>(
      "list", path, [&](FileSystem& files, const auto&) { return files.ListDirectory(path); });
}

absl::StatusOr<std::string> MakeTemporaryDirectory(std::string_view prefix) {
  std::string path;
  WEFT_RETURN_IF_ERROR(FileCall("mkdir", prefix, [&](FileSystem& files, const auto&) {
    return blocking::MakeTemporaryDirectory(files, prefix, path);
  }));
  return path;
}

absl::StatusOr<std::string> ReadFile(std::string_view path, size_t max_size) {
  return FileCallFor<std::string>("read", path, [&](FileSystem& files, const auto& stop) {
    return blocking::ReadFile(files, path, max_size, stop);
  });
}

absl::Status ReplaceFile(std::string_view path, std::string_view contents) {
  return FileCall("replace", path, [&](FileSystem& files, const auto& stop) {
    return blocking::ReplaceFile(files, path, contents, stop);
  });
}

absl::Status CopyFile(std::string_view from, std::string_view to) {
  return FileCall("copy", absl::StrCat(from, " to ", to), [&](FileSystem& files, const auto& stop) {
    return blocking::CopyFile(files, from, to, stop);
  });
}

}  // namespace weft
