#include "weft/coro/paths.h"

#include "weft/coro/internal/file_call.h"

namespace weft {

using internal::FileCallFor;

absl::StatusOr<FileInfo> Stat(std::string_view path, Symlinks symlinks) {
  return FileCallFor<FileInfo>(
      "stat", path, [&](FileSystem& files, const auto&) { return files.Stat(path, symlinks); });
}

absl::StatusOr<std::string> RealPath(std::string_view path) {
  return FileCallFor<std::string>(
      "resolve", path, [&](FileSystem& files, const auto&) { return files.RealPath(path); });
}

}  // namespace weft
