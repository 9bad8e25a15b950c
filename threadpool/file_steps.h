// File jobs that take several blocking calls. FileRequest and //coro run them on a pool.
//
// Each `int` returned is 0 or an errno. A job that sees its `stop` token undoes what it can and
// gives ECANCELED.
//
// Threads: pool threads, or any other that may block.

#ifndef WEFT_THREADPOOL_FILE_STEPS_H_
#define WEFT_THREADPOOL_FILE_STEPS_H_

#include <cstddef>
#include <cstdint>
#include <stop_token>
#include <string>
#include <string_view>

#include "absl/types/span.h"
#include "weft/loop/result.h"
#include "weft/threadpool/file_system.h"

namespace weft {
// How much of a whole file is read into memory, unless the caller says otherwise.
inline constexpr size_t kDefaultMaxFileSize = size_t{1} << 30;
}  // namespace weft

namespace weft::blocking {

// Short only at the end of the file. At kCurrentPosition it makes one read, as a pipe needs.
IoResult ReadFully(FileSystem& files, FileHandle file, absl::Span<const iovec> into,
                   int64_t offset);

// Writes everything, or gives the error that stopped it. A part may have been written by then.
IoResult WriteFully(FileSystem& files, FileHandle file, absl::Span<const iovec> from,
                    int64_t offset);

// EFBIG if the file has more than `max_size` bytes. It need not know its size, as in /proc.
Result<std::string> ReadFile(FileSystem& files, std::string_view path, size_t max_size,
                             const std::stop_token& stop = {});

// Gives `path` new contents, so that after a crash or a failure it has either the old or the new in
// full. They are on disk when it succeeds. If only the last step fails, syncing the directory, the
// new contents are in place but may not survive a crash. A symbolic link is followed. A file that
// exists keeps its permissions and, if that is allowed, its owner. It must be a regular file.
int ReplaceFile(FileSystem& files, std::string_view path, std::string_view contents,
                const std::stop_token& stop = {});

// As ReplaceFile, with the contents of `from`. A new file gets its permissions, less the umask.
int CopyFile(FileSystem& files, std::string_view from, std::string_view to,
             const std::stop_token& stop = {});

// These create `prefix` followed by 12 random characters, for this user only, and set `path` to it.
// Nothing removes it later. The file is open for reading and writing.
Result<FileHandle> OpenTemporary(FileSystem& files, std::string_view prefix, std::string& path);
int MakeTemporaryDirectory(FileSystem& files, std::string_view prefix, std::string& path);

}  // namespace weft::blocking

#endif  // WEFT_THREADPOOL_FILE_STEPS_H_
