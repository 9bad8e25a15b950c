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
IoResult ReadFully(FileSystem& files, FileHandle file, absl::Span<const iovec> into, int64_t offset,
                   const std::stop_token& stop = {});

// Writes everything, or gives the error that stopped it. A part may have been written by then.
IoResult WriteFully(FileSystem& files, FileHandle file, absl::Span<const iovec> from,
                    int64_t offset, const std::stop_token& stop = {});

// The directory that holds `path`, by its text alone: "." for a bare name.
std::string DirectoryOf(std::string_view path);

// Makes the creations, renames and removals in a directory safe from a power cut. Syncing a file
// does not do that for its name.
int SyncDirectory(FileSystem& files, std::string_view path);

// EFBIG if the file has more than `max_size` bytes. It need not know its size, as in /proc. A FIFO
// is read until its first writer has come and gone.
Result<std::string> ReadFile(FileSystem& files, std::string_view path, size_t max_size,
                             const std::stop_token& stop = {});

// Gives `path` new contents, so that after a crash or a failure it has either the old or the new in
// full. They are on disk when it succeeds. If only the syncs after the rename fail, the new
// contents are in place but may not survive a crash. A symbolic link is followed.
//
// A file that exists must be a regular one. It keeps its permissions and ACL and, where that is
// allowed, its owner and extended attributes, but not its capabilities. A process that is killed
// midway leaves no temporary file, unless the file system lacks O_TMPFILE, as NFS does, or the kill
// falls between naming that file and renaming it. Its name begins with ".weft-".
int ReplaceFile(FileSystem& files, std::string_view path, std::string_view contents,
                const std::stop_token& stop = {});

// As ReplaceFile, with the contents, permissions, ACL and "user." attributes of `from`. The umask
// applies only to a new file. A file that exists keeps its own ACL and permissions if it has an
// ACL, its group gains nothing if that is not the source's, and it gives EACCES if this user may
// not write to it.
int CopyFile(FileSystem& files, std::string_view from, std::string_view to,
             const std::stop_token& stop = {});

// These create `prefix` followed by 12 random characters, for this user only, and set `path` to it.
// Nothing removes it later. The file is open for reading and writing.
Result<FileHandle> OpenTemporary(FileSystem& files, std::string_view prefix, std::string& path);
int MakeTemporaryDirectory(FileSystem& files, std::string_view prefix, std::string& path);

}  // namespace weft::blocking

#endif  // WEFT_THREADPOOL_FILE_STEPS_H_
