// Calls on paths, run on the thread pool. Cancelling stops a call only if it has not begun. One
// that has is waited for, and reports its true outcome.
//
// Threads: fibers only.

#ifndef WEFT_CORO_PATHS_H_
#define WEFT_CORO_PATHS_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "weft/threadpool/file_system.h"

namespace weft {

absl::StatusOr<FileInfo> Stat(std::string_view path, Symlinks symlinks = Symlinks::kFollow);

// The absolute path, without links, "." or "..".
absl::StatusOr<std::string> RealPath(std::string_view path);

}  // namespace weft

#endif  // WEFT_CORO_PATHS_H_
