// Gives a new file the owner, permissions, ACL and extended attributes of those that it stands for.

#ifndef WEFT_THREADPOOL_INTERNAL_INHERIT_H_
#define WEFT_THREADPOOL_INTERNAL_INHERIT_H_

#include "weft/threadpool/file_system.h"

namespace weft::internal {

struct FileTraits {
  FileInfo info;
  FileAttributes attributes;
};

// Of the file at `path`, which `info` describes. It must be a regular one.
Result<FileTraits> TraitsOf(FileSystem& files, std::string_view path, const Result<FileInfo>& info);

// `old` is the file that it replaces, and `source` the one that it is a copy of. Either may be
// null. Returns 0 or an errno.
int Inherit(FileSystem& files, FileHandle file, const FileTraits* old, const FileTraits* source);

}  // namespace weft::internal

#endif  // WEFT_THREADPOOL_INTERNAL_INHERIT_H_
