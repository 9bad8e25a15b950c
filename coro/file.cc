#include "weft/coro/file.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "weft/coro/fiber.h"
#include "weft/coro/internal/file/file_call.h"
#include "weft/coro/runtime.h"
#include "weft/coro/status.h"

namespace weft {

class File::Running {
 public:
  explicit Running(std::atomic<int>& calls) : calls_(calls) {
    calls_.fetch_add(1, std::memory_order_relaxed);
  }
  Running(const Running&) = delete;
  ~Running() { calls_.fetch_sub(1, std::memory_order_relaxed); }

 private:
  std::atomic<int>& calls_;
};

// A call on an open file, which counts as running while it lasts.
class File::Call : public internal::FileCall {
 public:
  Call(const File& file, std::string_view call)
      : FileCall(call, file.path_, file.files_), running_(file.calls_) {}

 private:
  const Running running_;
};

absl::StatusOr<File> File::Open(std::string_view path, const OpenOptions& options) {
  internal::FileCall call("open", path);
  WEFT_RETURN_IF_ERROR(
      call.Run([&](auto& request, auto done) { request.Open(path, options, done); }));
  return File(Runtime::Current().pool().files(), call.request().file(), std::string(path));
}

absl::StatusOr<File> File::OpenTemporary(std::string_view prefix) {
  internal::FileCall call("create", prefix);
  WEFT_RETURN_IF_ERROR(
      call.Run([&](auto& request, auto done) { request.OpenTemporary(prefix, done); }));
  return File(Runtime::Current().pool().files(), call.request().file(),
              std::move(call.request().text()));
}

File::File(File&& other) noexcept { *this = std::move(other); }

File& File::operator=(File&& other) noexcept {
  if (this == &other) return *this;
  other.RequireIdle();
  CloseInBackground();
  files_ = other.files_;
  handle_ = std::exchange(other.handle_, {});
  path_ = std::move(other.path_);
  locked_ = other.locked_.exchange(false);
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
  // Now, so that the lock can be taken again at once. Only on a remote file system is that a wait.
  if (locked_.exchange(false)) files_->TryLock(handle_, LockMode::kUnlocked);
  auto close = [files = files_, handle = std::exchange(handle_, {})](const std::stop_token&) {
    files->Close(handle);
  };
  if (!InFiber()) return close({});
  auto* work = new Work;
  Runtime::Current().pool().Submit(CurrentLoop(), *work, Lane::kCleanup, close, [](int) {});
  work->Abandon([work] { delete work; });
}

absl::StatusOr<size_t> File::Read(std::span<char> into, int64_t offset) const {
  return ReadVector({iovec{into.data(), into.size()}}, offset);
}

absl::StatusOr<size_t> File::ReadVector(absl::Span<const iovec> into, int64_t offset) const {
  const Running running(calls_);
  if (const absl::Status status = BeginWait(); !status.ok())
    return ErrnoStatus(ErrnoOf(status), "read", path_);
  // Try the page cache here. FileRequest would too, but its callback costs a turn of the loop.
  if (const std::optional<size_t> size = files_->TryRead(handle_, into, offset)) return *size;
  const absl::StatusOr<size_t> size = Call(*this, "read").Await([&](auto& request, auto done) {
    request.ReadUncached(handle_, into, offset, done);
  });
  return size.ok() ? size : ExplainTransfer(size.status());
}

absl::Status File::ExplainTransfer(absl::Status status) const {
  if (!handle_.direct || ErrnoOf(status) != EINVAL) return status;
  return InvalidInput(
      absl::StrCat(status.message(),
                   " (with O_DIRECT, align the address, size and offset to kDirectAlignment)"));
}

absl::Status File::Write(std::string_view bytes, int64_t offset) const {
  return WriteVector({iovec{const_cast<char*>(bytes.data()), bytes.size()}}, offset);
}

absl::Status File::WriteVector(absl::Span<const iovec> pieces, int64_t offset) const {
  return ExplainTransfer(Call(*this, "write").Run([&](auto& request, auto done) {
    request.WriteVector(handle_, pieces, offset, done);
  }));
}

absl::Status File::Sync(SyncMode mode) const {
  return Call(*this, "sync").Run([&](auto& request, auto done) {
    request.Sync(handle_, mode, done);
  });
}

absl::Status File::Allocate(int64_t offset, int64_t size, Growth growth) const {
  return Call(*this, "allocate").Run([&](auto& request, auto done) {
    request.Allocate(handle_, offset, size, growth, done);
  });
}

// A thread that waited in flock could not be cancelled, and the holder may need that thread.
absl::Status File::Lock(LockMode mode) const {
  const Running running(calls_);
  for (absl::Duration pause = absl::Milliseconds(1);;
       pause = std::min(2 * pause, absl::Milliseconds(50))) {
    if (absl::Status status = TryLock(mode);
        !absl::IsUnavailable(status) || ErrnoOf(status) != EAGAIN)
      return status;
    WEFT_RETURN_IF_ERROR(ErrnoStatus(ErrnoOf(Sleep(pause)), "lock", path_));
  }
}

absl::Status File::TryLock(LockMode mode) const {
  locked_ = true;
  Call call(*this, "lock");
  const absl::Status status =
      call.Run([&](auto& request, auto done) { request.TryLock(handle_, mode, done); });
  if (ErrnoOf(status) != EAGAIN || call.request().refused()) return status;
  return WithErrno(
      absl::UnavailableError(absl::StrCat("lock ", EscapeForLog(path_), ": it is locked already")),
      EAGAIN);
}

absl::Status File::Unlock() const {
  return Call(*this, "unlock")
      .Await([&](auto& request, auto done) { request.TryLock(handle_, LockMode::kUnlocked, done); })
      .status();
}

absl::Status File::Truncate(int64_t size) const {
  return Call(*this, "truncate").Run([&](auto& request, auto done) {
    request.Truncate(handle_, size, done);
  });
}

absl::Status File::SetPermissions(mode_t permissions) const {
  permissions_set_ = true;
  return Call(*this, "chmod").Run([&](auto& request, auto done) {
    request.SetPermissions(handle_, permissions, done);
  });
}

absl::StatusOr<FileInfo> File::Stat() const {
  return Call(*this, "stat")
      .Run([&](auto& request, auto done) { request.Stat(handle_, done); }, &FileRequest::info);
}

absl::Status File::Close() {
  RequireIdle();
  if (!is_open()) return absl::OkStatus();
  // A child that is being started has a copy of the descriptor, which would keep the lock.
  if (locked_.exchange(false)) Unlock().IgnoreError();
  const FileHandle handle = std::exchange(handle_, {});
  return Call(*this, "close")
      .Await([&](auto& request, auto done) { request.Close(handle, done); })
      .status();
}

absl::Status ReplaceFile(std::string_view path,
                         absl::FunctionRef<absl::Status(const File&)> write) {
  FileSystem& files = Runtime::Current().pool().files();
  Replacement replacement(files);
  internal::FileCall call("replace", path);
  const absl::Cleanup abandon = [&] {
    if (!replacement.open()) return;
    call.Await([&](auto& request, auto done) { request.AbandonReplacement(replacement, done); })
        .IgnoreError();
  };
  WEFT_RETURN_IF_ERROR(call.Run(
      [&](auto& request, auto done) { request.BeginReplacement(replacement, path, done); }));
  {
    File file(files, {}, std::string(path));
    file.handle_ = replacement.file();
    const absl::Cleanup give_back = [&file] { file.handle_ = {}; };
    WEFT_RETURN_IF_ERROR(write(file));
    if (file.permissions_set_) replacement.KeepPermissions();
  }
  return call.Run([&](auto& request, auto done) { request.CommitReplacement(replacement, done); });
}

}  // namespace weft
