#include "weft/coro/file.h"

#include <optional>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "weft/coro/fiber.h"
#include "weft/coro/internal/file_call.h"
#include "weft/coro/internal/scheduler.h"
#include "weft/coro/runtime.h"
#include "weft/coro/status.h"
#include "weft/threadpool/file_steps.h"

namespace weft {
namespace {

auto Count(std::atomic<int>& calls) {
  calls.fetch_add(1, std::memory_order_relaxed);
  return absl::Cleanup([&calls] { calls.fetch_sub(1, std::memory_order_relaxed); });
}

}  // namespace

absl::StatusOr<File> File::Open(std::string_view path, const OpenOptions& options) {
  WEFT_ASSIGN_OR_RETURN(
      const FileHandle handle,
      internal::FileCallFor<FileHandle>("open", path, [&](FileSystem& files, const auto& stop) {
        return files.OpenOrStop(path, options, stop);
      }));
  return File(Runtime::Current().pool().files(), handle, std::string(path));
}

absl::StatusOr<File> File::OpenTemporary(std::string_view prefix) {
  std::string path;
  auto open = [&](FileSystem& files, const auto&) {
    return blocking::OpenTemporary(files, prefix, path);
  };
  WEFT_ASSIGN_OR_RETURN(const FileHandle handle,
                        internal::FileCallFor<FileHandle>("create", prefix, open));
  return File(Runtime::Current().pool().files(), handle, std::move(path));
}

File::File(File&& other) noexcept { *this = std::move(other); }

File& File::operator=(File&& other) noexcept {
  if (this == &other) return *this;
  other.RequireIdle();
  CloseInBackground();
  files_ = other.files_;
  handle_ = std::exchange(other.handle_, {});
  path_ = std::move(other.path_);
  return *this;
}

File::~File() { CloseInBackground(); }

void File::RequireIdle() const {
  WEFT_REQUIRE(calls_.load(std::memory_order_relaxed) == 0,
               "a file cannot be closed, moved or destroyed while a call on it is running");
}

void File::CloseInBackground() {
  RequireIdle();
  if (!is_open()) return;
  auto close = [files = files_, handle = std::exchange(handle_, {})](const std::stop_token&) {
    files->Close(handle);
  };
  if (!InFiber()) return close({});
  auto* work = new Work;
  Runtime::Current().pool().Submit(CurrentLoop(), *work, Lane::kCleanup, close, [](int) {});
  work->Abandon([work] { delete work; });
}

absl::Status File::Run(std::string_view call,
                       absl::FunctionRef<int(const std::stop_token&)> body) const {
  const auto counted = Count(calls_);
  return internal::FileCall(call, path_,
                            [body](FileSystem&, const auto& stop) { return body(stop); });
}

absl::StatusOr<size_t> File::Read(std::span<char> into, int64_t offset) const {
  return ReadVector({iovec{into.data(), into.size()}}, offset);
}

absl::StatusOr<size_t> File::ReadVector(absl::Span<const iovec> into, int64_t offset) const {
  const auto counted = Count(calls_);
  if (Checkpoint(internal::CurrentFiber()) == internal::CancelReason::kNone) {
    if (const std::optional<size_t> size = files_->TryRead(handle_, into, offset)) return *size;
  }
  IoResult size = 0;
  WEFT_RETURN_IF_ERROR(Run("read", [&](const auto& stop) {
    return (size = blocking::ReadFully(*files_, handle_, into, offset, stop)).error();
  }));
  return *size;
}

absl::Status File::Write(std::string_view bytes, int64_t offset) const {
  return WriteVector({iovec{const_cast<char*>(bytes.data()), bytes.size()}}, offset);
}

absl::Status File::WriteVector(absl::Span<const iovec> pieces, int64_t offset) const {
  return Run("write", [&](const auto& stop) {
    return blocking::WriteFully(*files_, handle_, pieces, offset, stop).error();
  });
}

absl::Status File::Sync(SyncMode mode) const {
  return Run("sync", [&](const auto&) { return files_->Sync(handle_, mode); });
}

absl::Status File::Truncate(int64_t size) const {
  return Run("truncate", [&](const auto&) { return files_->Truncate(handle_, size); });
}

absl::Status File::SetPermissions(mode_t permissions) const {
  return Run("chmod", [&](const auto&) { return files_->SetPermissions(handle_, permissions); });
}

absl::StatusOr<FileInfo> File::Stat() const {
  Result<FileInfo> info = FileInfo{};
  WEFT_RETURN_IF_ERROR(
      Run("stat", [&](const auto&) { return (info = files_->Stat(handle_)).error(); }));
  return *info;
}

absl::Status File::Close() {
  RequireIdle();
  if (!is_open()) return absl::OkStatus();
  const FileHandle handle = std::exchange(handle_, {});
  const auto counted = Count(calls_);
  return internal::FileCall(
      "close", path_, [&](FileSystem&, const auto&) { return files_->Close(handle); },
      Lane::kCleanup);
}

}  // namespace weft
