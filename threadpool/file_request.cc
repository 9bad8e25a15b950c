#include "weft/threadpool/file_request.h"

#include <optional>
#include <type_traits>
#include <utility>

namespace weft {
namespace {

using Kind = FileTransfer::Kind;

template <typename T>
IoResult Store(Result<T> result, T& into) {
  if (result.ok()) into = std::move(*result);
  return Errno{result.error()};
}

}  // namespace

void FileRequest::Begin(Done done, std::string_view path, std::string_view second_path) {
  loop_.RequireOwnThread();
  WEFT_REQUIRE(!pending_, "a file request does one thing at a time");
  path_ = path;
  second_path_ = second_path;
  pending_ = true;
  refused_ = false;
  exception_ = nullptr;
  done_ = done;
  operation_.transfer_.reset();
}

// `body` may take the stop token.
template <typename Body>
void FileRequest::Submit(Body body, Lane lane) {
  operation_.Start(
      files_, lane,
      [this, body](const std::stop_token& stop) {
        try {
          if constexpr (std::is_invocable_v<Body>) {
            result_ = body();
          } else {
            result_ = body(stop);
          }
        } catch (...) {
          exception_ = std::current_exception();
          result_ = Errno{EIO};
        }
      },
      [this](int error) {
        refused_ = error == kOverloaded;
        const std::optional<FileTransfer>& transfer = operation_.transfer_;
        if (transfer && transfer->done()) result_ = transfer->result();
        if (error != 0) result_ = Errno{error};
        Finish();
      });
}

void FileRequest::Finish() {
  pending_ = false;
  done_(result_);
}

void FileRequest::Open(std::string_view path, const OpenOptions& options, Done done) {
  Begin(done, path);
  Submit([this, options](const std::stop_token& stop) {
    return Store(files_.OpenOrStop(path_, options, stop), file_);
  });
}

void FileRequest::Close(FileHandle file, Done done) {
  Begin(done);
  Submit([this, file] { return Errno{files_.Close(file)}; }, Lane::kCleanup);
}

void FileRequest::Read(FileHandle file, std::span<char> into, int64_t offset, Done done) {
  Begin(done);
  single_piece_ = {into.data(), into.size()};
  StartRead(file, {&single_piece_, 1}, offset);
}

void FileRequest::ReadVector(FileHandle file, absl::Span<const iovec> into, int64_t offset,
                             Done done) {
  Begin(done);
  StartRead(file, into, offset);
}

void FileRequest::ReadUncached(FileHandle file, absl::Span<const iovec> into, int64_t offset,
                               Done done) {
  Begin(done);
  Transfer(Kind::kRead, file, into, offset);
}

void FileRequest::StartRead(FileHandle file, absl::Span<const iovec> into, int64_t offset) {
  if (const std::optional<size_t> size = files_.TryRead(file, into, offset)) {
    result_ = *size;
    return loop_.Defer(finished_inline_, [this] { Finish(); });
  }
  Transfer(Kind::kRead, file, into, offset);
}

void FileRequest::Transfer(Kind kind, FileHandle file, absl::Span<const iovec> pieces,
                           int64_t offset) {
  FileTransfer& transfer = operation_.transfer_.emplace(kind, file, pieces, offset);
  Submit([this, &transfer](const std::stop_token& stop) { return transfer.Finish(files_, stop); });
}

void FileRequest::Stat(FileHandle file, Done done) {
  Begin(done);
  Submit([this, file] { return Store(files_.Stat(file), info_); });
}

void FileRequest::Stat(std::string_view path, Symlinks symlinks, Done done) {
  Begin(done, path);
  Submit([this, symlinks] { return Store(files_.Stat(path_, symlinks), info_); });
}

void FileRequest::RealPath(std::string_view path, Done done) {
  Begin(done, path);
  Submit([this] { return Store(files_.RealPath(path_), text_); });
}

void FileRequest::Write(FileHandle file, std::string_view bytes, int64_t offset, Done done) {
  Begin(done);
  single_piece_ = {const_cast<char*>(bytes.data()), bytes.size()};
  Transfer(Kind::kWrite, file, {&single_piece_, 1}, offset);
}

void FileRequest::WriteVector(FileHandle file, absl::Span<const iovec> pieces, int64_t offset,
                              Done done) {
  Begin(done);
  Transfer(Kind::kWrite, file, pieces, offset);
}

void FileRequest::Sync(FileHandle file, SyncMode mode, Done done) {
  Begin(done);
  Transfer(mode == SyncMode::kAll ? Kind::kSync : Kind::kSyncData, file);
}

void FileRequest::Truncate(FileHandle file, int64_t size, Done done) {
  Begin(done);
  Submit([this, file, size] { return Errno{files_.Truncate(file, size)}; });
}

void FileRequest::Allocate(FileHandle file, int64_t offset, int64_t size, Growth growth,
                           Done done) {
  Begin(done);
  range_ = {offset, size};
  Submit([this, file, growth] {
    return Errno{files_.Allocate(file, range_.first, range_.second, growth)};
  });
}

void FileRequest::TryLock(FileHandle file, LockMode mode, Done done) {
  Begin(done);
  Submit([this, file, mode] { return Errno{files_.TryLock(file, mode)}; },
         mode == LockMode::kUnlocked ? Lane::kCleanup : Lane::kFast);
}

void FileRequest::SetPermissions(FileHandle file, mode_t permissions, Done done) {
  Begin(done);
  Submit([this, file, permissions] { return Errno{files_.SetPermissions(file, permissions)}; });
}

void FileRequest::ReadLink(std::string_view path, Done done) {
  Begin(done, path);
  Submit([this] { return Store(files_.ReadLink(path_), text_); });
}

void FileRequest::Symlink(std::string_view target, std::string_view link, Done done) {
  Begin(done, target, link);
  Submit([this] { return Errno{files_.Symlink(path_, second_path_)}; });
}

void FileRequest::Rename(std::string_view from, std::string_view to, Done done) {
  Begin(done, from, to);
  Submit([this] { return Errno{files_.Rename(path_, second_path_)}; });
}

void FileRequest::Unlink(std::string_view path, Done done) {
  Begin(done, path);
  Submit([this] { return Errno{files_.Unlink(path_)}; });
}

void FileRequest::MakeDirectory(std::string_view path, mode_t mode, Done done) {
  Begin(done, path);
  Submit([this, mode] { return Errno{files_.MakeDirectory(path_, mode)}; });
}

void FileRequest::RemoveDirectory(std::string_view path, Done done) {
  Begin(done, path);
  Submit([this] { return Errno{files_.RemoveDirectory(path_)}; });
}

void FileRequest::ListDirectory(std::string_view path, Done done) {
  Begin(done, path);
  Submit([this] { return Store(files_.ListDirectory(path_), entries_); });
}

void FileRequest::SyncDirectory(std::string_view path, Done done) {
  Begin(done, path);
  Submit([this] { return Errno{blocking::SyncDirectory(files_, path_)}; });
}

void FileRequest::OpenTemporary(std::string_view prefix, Done done) {
  Begin(done, prefix);
  Submit([this] { return Store(blocking::OpenTemporary(files_, path_, text_), file_); });
}

void FileRequest::MakeTemporaryDirectory(std::string_view prefix, Done done) {
  Begin(done, prefix);
  Submit([this] { return Errno{blocking::MakeTemporaryDirectory(files_, path_, text_)}; });
}

void FileRequest::ReadFile(std::string_view path, Done done, size_t max_size) {
  Begin(done, path);
  Submit([this, max_size](const std::stop_token& stop) {
    return Store(blocking::ReadFile(files_, path_, max_size, stop), text_);
  });
}

void FileRequest::ReplaceFile(std::string_view path, std::string_view contents, Done done) {
  Begin(done, path);
  Submit([this, contents](const std::stop_token& stop) {
    return Errno{blocking::ReplaceFile(files_, path_, contents, stop)};
  });
}

void FileRequest::CopyFile(std::string_view from, std::string_view to, Done done) {
  Begin(done, from, to);
  Submit([this](const std::stop_token& stop) {
    return Errno{blocking::CopyFile(files_, path_, second_path_, stop)};
  });
}

void FileRequest::BeginReplacement(Replacement& replacement, std::string_view path, Done done) {
  Begin(done, path);
  Submit([this, &replacement] { return Errno{replacement.Begin(path_)}; });
}

void FileRequest::CommitReplacement(Replacement& replacement, Done done) {
  Begin(done);
  Submit([&replacement] { return Errno{replacement.Commit()}; });
}

void FileRequest::AbandonReplacement(Replacement& replacement, Done done) {
  Begin(done);
  Submit([&replacement] { return replacement.Abandon(), Errno{0}; }, Lane::kCleanup);
}

}  // namespace weft
