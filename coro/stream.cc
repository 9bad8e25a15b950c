#include "weft/coro/stream.h"

#include <cerrno>
#include <new>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "weft/coro/fiber.h"
#include "weft/coro/status.h"
#include "weft/loop/support/read_to_end.h"
#include "weft/queue/require.h"

namespace weft {

absl::Status Stream::RefuseWrite() {
  Abort();
  CheckCancelled().IgnoreError();  // So that a retry loop cannot hold the thread.
  return WithErrno(
      absl::FailedPreconditionError("the stream was aborted, or an earlier write failed"), EPIPE);
}

absl::StatusOr<size_t> Stream::Read(std::span<char> buffer) {
  WEFT_REQUIRE(!reading_, "one reader and one writer may wait on a stream at a time");
  if (buffer.empty()) return InvalidInput("read: the buffer is empty");
  if (calls_.closed()) return PendingCalls::ClosedError("read");
  const PendingCalls::Call call(calls_);
  reading_ = true;
  const absl::Cleanup done = [this] { reading_ = false; };
  return DoRead(buffer);
}

absl::Status Stream::WaitForInput() {
  WEFT_REQUIRE(!reading_, "one reader and one writer may wait on a stream at a time");
  if (calls_.closed()) return PendingCalls::ClosedError("read");
  const PendingCalls::Call call(calls_);
  reading_ = true;
  const absl::Cleanup done = [this] { reading_ = false; };
  return DoWaitForInput();
}

absl::Status Stream::DoWaitForInput() { return BeginWait(); }

absl::StatusOr<std::string> Stream::ReadToEnd(size_t max_size) {
  std::string all;
  size_t held = 0;
  auto read = [&](std::span<char> into) -> absl::StatusOr<size_t> {
    if (all.size() > held)
      WEFT_RETURN_IF_ERROR(DoClaimMemory(all.size() - std::exchange(held, all.size())));
    return Read(into);
  };
  WEFT_ASSIGN_OR_RETURN(const size_t more, support::ReadToEnd(all, 0, max_size, read));
  if (more > 0) return TooLong(max_size);
  return all;
}

absl::Status Stream::TooLong(size_t max_size) const {
  return FromDependency(
      absl::ResourceExhaustedError(absl::StrCat("read: the stream has over ", max_size, " bytes")));
}

absl::Status Stream::WritePieces(absl::Span<const std::string_view> pieces) {
  WEFT_REQUIRE(!writing_, "one reader and one writer may wait on a stream at a time");
  if (calls_.closed()) return PendingCalls::ClosedError("write");
  if (aborted()) return RefuseWrite();
  const PendingCalls::Call call(calls_);
  writing_ = true;
  const absl::Cleanup done = [this] { writing_ = false; };
  for (size_t skip = 0;;) {
    for (; !pieces.empty() && skip >= pieces.front().size(); pieces.remove_prefix(1)) {
      skip -= pieces.front().size();
    }
    if (pieces.empty()) return absl::OkStatus();
    absl::StatusOr<size_t> written = DoWrite(pieces.front().substr(skip), pieces.subspan(1));
    if (!written.ok()) {
      Abort();
      return std::move(written).status();
    }
    skip += *written;
  }
}

absl::StatusOr<size_t> Stream::WriteSome(std::string_view bytes) {
  WEFT_REQUIRE(!writing_, "one reader and one writer may wait on a stream at a time");
  if (calls_.closed()) return PendingCalls::ClosedError("write");
  if (aborted()) return RefuseWrite();
  if (bytes.empty()) return 0;
  const PendingCalls::Call call(calls_);
  writing_ = true;
  const absl::Cleanup done = [this] { writing_ = false; };
  absl::StatusOr<size_t> written = DoWrite(bytes, {});
  if (!written.ok() && !IsCancellation(written.status())) Abort();
  return written;
}

absl::Status Stream::CloseWrite() {
  WEFT_REQUIRE(!writing_, "one reader and one writer may wait on a stream at a time");
  if (calls_.closed()) return PendingCalls::ClosedError("shutdown");
  const PendingCalls::Call call(calls_);
  if (aborted()) return RefuseWrite();
  WEFT_RETURN_IF_ERROR(DoCloseWrite());
  write_closed_ = true;
  return absl::OkStatus();
}

void Stream::Abort() {
  if (std::exchange(health_, Health::kAborted) != Health::kAborted) DoAbort();
}

void Stream::Strand(std::string bytes) {
  if (aborted()) return Abort();
  health_ = Health::kStranded;
  try {
    DoStrand(std::move(bytes));
  } catch (const std::bad_alloc&) {  // Destructors call this. The peer must learn of the loss.
    Abort();
  }
}

bool Stream::Unstrand() {
  if (health_ == Health::kStranded) health_ = Health::kGood;
  return !aborted();
}

absl::Status Stream::Close() {
  return calls_.Close([this] { return DoClose(); });
}

}  // namespace weft
