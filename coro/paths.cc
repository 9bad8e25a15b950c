#include "weft/coro/paths.h"

#include "absl/strings/str_cat.h"
#include "weft/coro/internal/file/file_call.h"

namespace weft {

using internal::FileCall;

absl::StatusOr<FileInfo> Stat(std::string_view path, Symlinks symlinks) {
  return FileCall("stat", path)
      .Run([&](auto& request, auto done) { request.Stat(path, symlinks, done); },
           &FileRequest::info);
}

absl::StatusOr<std::string> RealPath(std::string_view path) {
  return FileCall("resolve", path)
      .Run([&](auto& request, auto done) { request.RealPath(path, done); }, &FileRequest::text);
}

absl::StatusOr<std::string> ReadLink(std::string_view path) {
  return FileCall("readlink", path)
      .Run([&](auto& request, auto done) { request.ReadLink(path, done); }, &FileRequest::text);
}

absl::Status Symlink(std::string_view target, std::string_view link) {
  return FileCall("symlink", link).Run([&](auto& request, auto done) {
    request.Symlink(target, link, done);
  });
}

absl::Status Rename(std::string_view from, std::string_view to) {
  return FileCall("rename", absl::StrCat(from, " to ", to)).Run([&](auto& request, auto done) {
    request.Rename(from, to, done);
  });
}

absl::Status Unlink(std::string_view path) {
  return FileCall("unlink", path).Run([&](auto& request, auto done) {
    request.Unlink(path, done);
  });
}

absl::Status MakeDirectory(std::string_view path, mode_t mode) {
  return FileCall("mkdir", path).Run([&](auto& request, auto done) {
    request.MakeDirectory(path, mode, done);
  });
}

absl::Status RemoveDirectory(std::string_view path) {
  return FileCall("rmdir", path).Run([&](auto& request, auto done) {
    request.RemoveDirectory(path, done);
  });
}

absl::Status SyncDirectory(std::string_view path) {
  return FileCall("sync", path).Run([&](auto& request, auto done) {
    request.SyncDirectory(path, done);
  });
}

absl::StatusOr<std::vector<DirectoryEntry>> ListDirectory(std::string_view path) {
  return FileCall("list", path)
      .Run([&](auto& request, auto done) { request.ListDirectory(path, done); },
           &FileRequest::entries);
}

absl::StatusOr<std::string> MakeTemporaryDirectory(std::string_view prefix) {
  return FileCall("mkdir", prefix)
      .Run([&](auto& request, auto done) { request.MakeTemporaryDirectory(prefix, done); },
           &FileRequest::text);
}

absl::StatusOr<std::string> ReadFile(std::string_view path, size_t max_size) {
  return FileCall("read", path)
      .Run([&](auto& request, auto done) { request.ReadFile(path, done, max_size); },
           &FileRequest::text);
}

absl::Status ReplaceFile(std::string_view path, std::string_view contents) {
  return FileCall("replace", path).Run([&](auto& request, auto done) {
    request.ReplaceFile(path, contents, done);
  });
}

absl::Status CopyFile(std::string_view from, std::string_view to) {
  return FileCall("copy", absl::StrCat(from, " to ", to)).Run([&](auto& request, auto done) {
    request.CopyFile(from, to, done);
  });
}

}  // namespace weft
