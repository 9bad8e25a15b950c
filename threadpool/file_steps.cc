#include "weft/threadpool/file_steps.h"

#include <algorithm>
#include <filesystem>

#include "absl/cleanup/cleanup.h"
#include "absl/functional/function_ref.h"
#include "weft/loop/io_buffer.h"
#include "weft/loop/support/read_to_end.h"
#include "weft/threadpool/file_transfer.h"
#include "weft/threadpool/internal/inherit.h"
#include "weft/threadpool/internal/unique_name.h"
#include "weft/threadpool/replacement.h"

namespace weft::blocking {
namespace {

// Long jobs look at their stop token after each of these.
constexpr size_t kStep = size_t{1} << 20;

int WriteAll(FileSystem& files, FileHandle file, std::string_view bytes) {
  return WriteFully(files, file, {iovec{const_cast<char*>(bytes.data()), bytes.size()}},
                    kCurrentPosition)
      .error();
}

// `source` is null unless this is a copy.
int Replace(FileSystem& files, std::string_view path, const internal::FileTraits* source,
            absl::FunctionRef<int(FileHandle)> fill) {
  Replacement replacement(files);
  int error = replacement.Begin(path, source);
  if (error == 0) error = fill(replacement.file());
  return error != 0 ? error : replacement.Commit();
}

}  // namespace

IoResult ReadFully(FileSystem& files, FileHandle file, absl::Span<const iovec> into, int64_t offset,
                   const std::stop_token& stop) {
  return FileTransfer(FileTransfer::Kind::kRead, file, into, offset).Finish(files, stop);
}

IoResult WriteFully(FileSystem& files, FileHandle file, absl::Span<const iovec> from,
                    int64_t offset, const std::stop_token& stop) {
  return FileTransfer(FileTransfer::Kind::kWrite, file, from, offset).Finish(files, stop);
}

std::string DirectoryOf(std::string_view path) {
  while (path.size() > 1 && path.ends_with('/')) path.remove_suffix(1);
  const std::filesystem::path parent = std::filesystem::path(path).parent_path();
  return parent.empty() ? "." : parent.native();
}

int SyncDirectory(FileSystem& files, std::string_view path) {
  const Result<FileHandle> directory = files.Open(path, {.flags = O_RDONLY | O_DIRECTORY});
  if (!directory.ok()) return directory.error();
  const absl::Cleanup close = [&] { files.Close(*directory); };
  return files.Sync(*directory, SyncMode::kAll);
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
  const Result<internal::FileTraits> traits = internal::TraitsOf(files, from, files.Stat(*source));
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
  return internal::OpenUnique(files, prefix, 0600, path);
}

int MakeTemporaryDirectory(FileSystem& files, std::string_view prefix, std::string& path) {
  return internal::CreateUnique(files, prefix, path,
                                [&] { return files.MakeDirectory(path, 0700); });
}

}  // namespace weft::blocking
