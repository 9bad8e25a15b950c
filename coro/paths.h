// Calls on paths, run on the thread pool. Cancelling stops a call only if it has not begun. One
// that has is waited for, and reports its true outcome.
//
// Threads: fibers only.

#ifndef WEFT_CORO_PATHS_H_
#define WEFT_CORO_PATHS_H_

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "weft/coro/file.h"
#include "weft/threadpool/file_steps.h"
#include "weft/threadpool/file_system.h"

namespace weft {

absl::StatusOr<FileInfo> Stat(std::string_view path, Symlinks symlinks = Symlinks::kFollow);

// The absolute path, without links, "." or "..".
absl::StatusOr<std::string> RealPath(std::string_view path);

absl::StatusOr<std::string> ReadLink(std::string_view path);
absl::Status Symlink(std::string_view target, std::string_view link);
absl::Status Rename(std::string_view from, std::string_view to);
absl::Status Unlink(std::string_view path);
absl::Status MakeDirectory(std::string_view path, mode_t mode = 0777);
absl::Status RemoveDirectory(std::string_view path);

// Makes the creations, renames and removals in a directory safe from a power cut. Syncing a file
// does not do that for its name, and a new directory needs it of its parent.
absl::Status SyncDirectory(std::string_view path);

// Sorted by name, without "." and "..".
absl::StatusOr<std::vector<DirectoryEntry>> ListDirectory(std::string_view path);

// The rest are described in "weft/threadpool/file_steps.h". Cancelling can also stop the last three
// midway, which leaves things as they were.

// Returns the new path.
absl::StatusOr<std::string> MakeTemporaryDirectory(std::string_view prefix);
absl::StatusOr<std::string> ReadFile(std::string_view path, size_t max_size = kDefaultMaxFileSize);
// Atomic and crash-safe. "weft/coro/file.h" has one that streams.
absl::Status ReplaceFile(std::string_view path, std::string_view contents);
absl::Status CopyFile(std::string_view from, std::string_view to);

}  // namespace weft

#endif  // WEFT_CORO_PATHS_H_
