// Makes files and directories under random names.

#ifndef WEFT_THREADPOOL_INTERNAL_UNIQUE_NAME_H_
#define WEFT_THREADPOOL_INTERNAL_UNIQUE_NAME_H_

#include <cerrno>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "weft/threadpool/file_system.h"

namespace weft::internal {

// Sets `path` to `prefix` and 12 random characters, and calls `create`, until the name is free.
inline int CreateUnique(FileSystem& files, std::string_view prefix, std::string& path,
                        absl::FunctionRef<int()> create) {
  int error = EEXIST;
  for (int attempt = 0; attempt < 100 && error == EEXIST; ++attempt) {
    path = absl::StrCat(prefix, absl::Hex(files.Random() >> 16, absl::kZeroPad12));
    error = create();
  }
  return error;
}

inline Result<FileHandle> OpenUnique(FileSystem& files, std::string_view prefix, mode_t mode,
                                     std::string& path) {
  Result<FileHandle> file = FileHandle{};
  CreateUnique(files, prefix, path, [&] {
    return (file = files.Open(path, {.flags = O_RDWR | O_CREAT | O_EXCL, .mode = mode})).error();
  });
  return file;
}

}  // namespace weft::internal

#endif  // WEFT_THREADPOOL_INTERNAL_UNIQUE_NAME_H_
