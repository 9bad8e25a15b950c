#include "weft/threadpool/file_request.h"

#include <optional>
#include <type_traits>
#include <utility>

#include "weft/threadpool/file_steps.h"

namespace weft {
namespace {

template <typename T>
IoResult Store(Result<T> result, T& into) {
  if (result.ok()) into = *std::move(result);
  return Errno{result.error()};
}

}  // namespace

void FileRequest::Begin(Done done, std::string_view path, std::string_view second_path) {
  loop_.RequireOwnThread();
  WEFT_REQUIRE(!pending_, "a file request does one thing at a time");
  pending_ = true;
  done_ = done;
  path_ = path;
  second_path_ = second_path;
}

// `body` may take the stop token.
template <typename Body>
void FileRequest::Submit(Body body, Lane lane) {
  pool_.Submit(
      loop_, work_, lane,
      [this, body](const std::stop_token& stop) {
        if constexpr (std::is_invocable_v<Body>) {
          result_ = body();
        } else {
          result_ = body(stop);
        }
      },
      [this](int error) {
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
  Submit([this, options] { return Store(files_.Open(path_, options), file_); });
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

void FileRequest::StartRead(FileHandle file, absl::Span<const iovec> into, int64_t offset) {
  if (const std::optional<size_t> size = files_.TryRead(file, into, offset)) {
    result_ = *size;
    return loop_.Defer(finished_inline_, [this] { Finish(); });
  }
  pieces_ = into;
  Submit([this, file, offset] { return blocking::ReadFully(files_, file, pieces_, offset); });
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

}  // namespace weft
