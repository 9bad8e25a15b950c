#include "weft/threadpool/file_steps.h"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <optional>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "weft/loop/io_buffer.h"
#include "weft/loop/support/read_to_end.h"
#include "weft/threadpool/internal/inherit.h"

namespace weft::blocking {
namespace {

// Repeats `transfer` until every piece is done, or it moves nothing.
template <typename Transfer>
IoResult Repeat(absl::Span<const iovec> pieces, int64_t offset, Transfer transfer) {
  size_t total = 0;
  for (size_t into_first = 0;;) {
    while (!pieces.empty() && into_first >= pieces.front().iov_len) {
      into_first -= pieces.front().iov_len;
      pieces.remove_prefix(1);
    }
    if (pieces.empty()) return total;
    const iovec rest{static_cast<char*>(pieces.front().iov_base) + into_first,
                     pieces.front().iov_len - into_first};
    const IoResult moved =
        transfer(into_first == 0 ? pieces : absl::MakeConstSpan(&rest, 1), offset);
    if (!moved.ok()) return moved;
    if (*moved == 0) return total;
    total += *moved;
    into_first += *moved;
    if (offset != kCurrentPosition) offset += static_cast<int64_t>(*moved);
  }
}

// Long jobs look at their stop token after each of these.
constexpr size_t kStep = size_t{1} << 20;

int CreateUnique(FileSystem& files, std::string_view prefix, std::string& path,
                 absl::FunctionRef<int()> create) {
  int error = EEXIST;
  for (int attempt = 0; attempt < 100 && error == EEXIST; ++attempt) {
    path = absl::StrCat(prefix, absl::Hex(files.Random() >> 16, absl::kZeroPad12));
    error = create();
  }
  return error;
}

Result<FileHandle> OpenUnique(FileSystem& files, std::string_view prefix, mode_t mode,
                              std::string& path) {
  Result<FileHandle> file = FileHandle{};
  CreateUnique(files, prefix, path, [&] {
    return (file = files.Open(path, {.flags = O_RDWR | O_CREAT | O_EXCL, .mode = mode})).error();
  });
  return file;
}

// Unlike RealPath, this also follows a link to a file that does not exist yet.
Result<std::filesystem::path> FollowLinks(FileSystem& files, std::filesystem::path path) {
  for (int links = 0; links < 40; ++links) {
    const Result<std::string> target = files.ReadLink(path.native());
    if (target.error() == EINVAL || target.error() == ENOENT) return path;
    if (!target.ok()) return Errno{target.error()};
    path = path.parent_path() / *target;
  }
  return Errno{ELOOP};
}

int WriteAll(FileSystem& files, FileHandle file, std::string_view bytes) {
  return WriteFully(files, file, {iovec{const_cast<char*>(bytes.data()), bytes.size()}},
                    kCurrentPosition)
      .error();
}

// One transfer, which for a FIFO or a terminal first waits where `stop` can end that.
template <typename Transfer>
IoResult WhenReady(FileSystem& files, FileHandle file, short event, const std::stop_token& stop,
                   Transfer transfer) {
  if (!file.waits) return transfer();
  for (;;) {
    if (const int error = files.AwaitReady(file, event, stop)) return Errno{error};
    if (const IoResult moved = transfer(); moved.error() != EAGAIN) return moved;
  }
}

Result<internal::FileTraits> TraitsOf(FileSystem& files, std::string_view path,
                                      const Result<FileInfo>& info) {
  if (!info.ok()) return Errno{info.error()};
  if (info->type != FileType::kRegular)
    return Errno{info->type == FileType::kDirectory ? EISDIR : EINVAL};
  Result<FileAttributes> attributes = files.GetAttributes(path);
  if (!attributes.ok()) return Errno{attributes.error()};
  return internal::FileTraits{*info, *std::move(attributes)};
}

// fs.protected_hardlinks refuses to link a file that has been given to another user, unless the
// process has CAP_FOWNER. One that could give it away can take it back for the moment.
int LinkOwn(FileSystem& files, FileHandle file, const std::string& path) {
  const int error = files.Link(file, path);
  if (error != EPERM) return error;
  const Result<FileInfo> info = files.Stat(file);
  if (!info.ok() || files.SetOwner(file, geteuid(), info->group) != 0) return error;
  const int second = files.Link(file, path);
  files.SetOwner(file, info->user, info->group);
  return second;
}

// Writes a new file with `fill`, and renames it to `path` once it is on disk. Where the file system
// allows, it has no name until then, so that a process which is killed leaves nothing behind.
int WriteAndRename(FileSystem& files, const std::string& parent, const std::string& path,
                   mode_t mode, absl::FunctionRef<int(FileHandle)> fill) {
  const std::string prefix = parent + "/.weft-";
  std::string temporary;
  Result<FileHandle> file = files.OpenUnnamed(parent, mode);
  const bool unnamed = file.ok();
  if (!unnamed) file = OpenUnique(files, prefix, mode, temporary);
  if (!file.ok()) return file.error();
  int error = fill(*file);
  auto step = [&error](auto call) { error = error != 0 ? error : call(); };
  auto sync = [&] { return files.Sync(*file, SyncMode::kAll); };
  auto close = [&] { step([closed = files.Close(*file)] { return closed; }); };
  step(sync);
  if (unnamed) {
    step([&] {
      return CreateUnique(files, prefix, temporary,
                          [&] { return LinkOwn(files, *file, temporary); });
    });
  } else {
    close();
  }
  const bool has_name = !unnamed || error == 0;
  step([&] { return files.Rename(temporary, path); });
  if (error != 0 && has_name) files.Unlink(temporary);
  if (unnamed) {
    step(sync);  // Its count of links has changed since the first.
    close();
  }
  return error;
}

// `source` is null unless this is a copy.
int Replace(FileSystem& files, std::string_view name, const internal::FileTraits* source,
            absl::FunctionRef<int(FileHandle)> fill) {
  const Result<std::filesystem::path> path = FollowLinks(files, name);
  if (!path.ok()) return path.error();
  // By its own name, so that the kernel can refuse another user's link (fs.protected_symlinks).
  const Result<internal::FileTraits> old =
      TraitsOf(files, name, files.Stat(name, Symlinks::kFollow));
  if (!old.ok() && (old.error() != ENOENT || !path->has_filename())) return old.error();
  if (old.ok() && source != nullptr) {
    if (const int error = files.CheckWritable(name)) return error;
  }

  // Opened first, so that nothing has changed if it cannot be.
  const std::string parent = path->has_parent_path() ? path->parent_path().native() : ".";
  const Result<FileHandle> directory = files.Open(parent, {.flags = O_RDONLY | O_DIRECTORY});
  if (!directory.ok()) return directory.error();
  const absl::Cleanup close_directory = [&] { files.Close(*directory); };

  const mode_t mode = old.ok() ? 0600 : source != nullptr ? source->info.permissions & 0777 : 0666;
  const int error = WriteAndRename(files, parent, *path, mode, [&](FileHandle file) {
    const int failed = fill(file);
    return failed != 0 ? failed
                       : internal::Inherit(files, file, old.ok() ? &*old : nullptr, source);
  });
  return error != 0 ? error : files.Sync(*directory, SyncMode::kAll);
}

}  // namespace

IoResult ReadFully(FileSystem& files, FileHandle file, absl::Span<const iovec> into, int64_t offset,
                   const std::stop_token& stop) {
  if (offset == kCurrentPosition)
    return WhenReady(files, file, POLLIN, stop, [&] { return files.Read(file, into, offset); });
  return Repeat(into, offset,
                [&](auto pieces, int64_t at) { return files.Read(file, pieces, at); });
}

IoResult WriteFully(FileSystem& files, FileHandle file, absl::Span<const iovec> from,
                    int64_t offset, const std::stop_token& stop) {
  return Repeat(from, offset, [&](auto pieces, int64_t at) {
    const IoResult written =
        WhenReady(files, file, POLLOUT, stop, [&] { return files.Write(file, pieces, at); });
    return written.ok() && *written == 0 ? Errno{EIO} : written;
  });
}

Result<std::string> ReadFile(FileSystem& files, std::string_view path, size_t max_size,
                             const std::stop_token& stop) {
  const Result<FileHandle> file = files.OpenOrStop(path, {}, stop);
  if (!file.ok()) return Errno{file.error()};
  const absl::Cleanup close = [&] { files.Close(*file); };
  const Result<FileInfo> info = files.Stat(*file);
  if (!info.ok()) return Errno{info.error()};
  if (info->type == FileType::kDirectory) return Errno{EISDIR};
  const auto expected = static_cast<size_t>(info->size);
  if (expected > max_size) return Errno{EFBIG};

  // The size is only a hint, so read until the end. The extra bytes let the last read see
  // the end without growing the string.
  std::string contents;
  const IoResult more = support::ReadToEnd(
      contents, expected + 4096, max_size, [&](std::span<char> into) -> IoResult {
        if (stop.stop_requested()) return Errno{ECANCELED};
        return ReadFully(files, *file, {iovec{into.data(), into.size()}}, kCurrentPosition, stop);
      });
  if (!more.ok()) return Errno{more.error()};
  if (*more > 0) return Errno{EFBIG};
  return contents;
}

int ReplaceFile(FileSystem& files, std::string_view path, std::string_view contents,
                const std::stop_token& stop) {
  return Replace(files, path, nullptr, [&](FileHandle file) {
    int error = 0;
    for (size_t at = 0; at < contents.size() && error == 0; at += kStep) {
      error = stop.stop_requested() ? ECANCELED : WriteAll(files, file, contents.substr(at, kStep));
    }
    return error;
  });
}

int CopyFile(FileSystem& files, std::string_view from, std::string_view to,
             const std::stop_token& stop) {
  // O_NONBLOCK keeps a FIFO from holding the thread before it can be refused.
  const Result<FileHandle> source = files.Open(from, {.flags = O_RDONLY | O_NONBLOCK});
  if (!source.ok()) return source.error();
  const absl::Cleanup close = [&] { files.Close(*source); };
  const Result<internal::FileTraits> traits = TraitsOf(files, from, files.Stat(*source));
  if (!traits.ok()) return traits.error();

  return Replace(files, to, &*traits, [&](FileHandle file) {
    const IoBuffer buffer(std::clamp<size_t>(traits->info.size, 4096, kStep));
    while (!stop.stop_requested()) {
      const IoResult size =
          files.Read(*source, {iovec{buffer.data(), buffer.size()}}, kCurrentPosition);
      if (!size.ok() || *size == 0) return size.error();
      if (const int error = WriteAll(files, file, {buffer.data(), *size})) return error;
    }
    return ECANCELED;
  });
}

Result<FileHandle> OpenTemporary(FileSystem& files, std::string_view prefix, std::string& path) {
  return OpenUnique(files, prefix, 0600, path);
}

int MakeTemporaryDirectory(FileSystem& files, std::string_view prefix, std::string& path) {
  return CreateUnique(files, prefix, path, [&] { return files.MakeDirectory(path, 0700); });
}

}  // namespace weft::blocking
