#include "weft/net/http/internal/http1/wire.h"

#include <algorithm>
#include <span>
#include <utility>

#include "weft/coro/cancel.h"
#include "weft/coro/fiber.h"
#include "weft/coro/status.h"
#include "weft/net/http/internal/http1/splice.h"
#include "weft/net/park.h"
#include "weft/net/serve.h"

namespace weft::http::internal {
namespace {

constexpr size_t kWriteSlice = size_t{256} << 10;

}  // namespace

absl::StatusOr<bool> Wire::Fill() {
  const uint64_t seen = fills_;
  const support::Turn::Holder turn(read_turn_);
  WEFT_RETURN_IF_ERROR(turn.status);
  if (fills_ != seen) return true;
  return Count(input_.Fill(stream_));
}

absl::StatusOr<bool> Wire::FillUnlessDrained() {
  return Count(net::internal::UnlessDrained([this] { return input_.Fill(stream_); }));
}

absl::StatusOr<bool> Wire::FillOrPark(absl::Duration idle_timeout) {
  return Count(input_.Commit(net::ReadOrPark(stream_, input_.Room(), idle_timeout)));
}

absl::StatusOr<bool> Wire::Count(const absl::StatusOr<size_t>& read) {
  if (!read.ok()) return read.status();
  fills_ += *read > 0 ? 1 : 0;
  return *read > 0;
}

absl::Status Wire::AwaitReaders() { return support::Turn::Holder(read_turn_).status; }

absl::Status Wire::Fail(absl::Status error) {
  write_error_.Update(std::move(error));
  stream_.Abort();
  return write_error_;
}

absl::Status Wire::WriteBacklog() {
  while (write_error_.ok() && backlog() > 0) {
    if (sending_.empty()) sending_.swap(output_);
    const Timeout timeout(write_timeout_);
    for (const size_t end = std::min(sent_ + kWriteSlice, sending_.size()); sent_ < end;
         ++writes_) {
      absl::StatusOr<size_t> size = stream_.WriteSome(std::string_view(sending_).substr(sent_));
      if (!size.ok()) {
        const bool cancelled =
            IsCancellation(size.status()) && !timeout.expired() && !BeginWait().ok();
        return cancelled ? size.status() : Fail(size.status());
      }
      sent_ += *size;
    }
    if (sent_ < sending_.size()) continue;
    sent_ = 0;
    ReturnBuffer(sending_);
  }
  return write_error_;
}

absl::Status Wire::Flush() {
  if (backlog() == 0 && !writing()) return write_error_;
  const support::Turn::Holder turn(write_turn_);
  return turn.status.ok() ? WriteBacklog() : turn.status;
}

absl::Status Wire::Flush(std::string_view body, std::string_view suffix) {
  const support::Turn::Holder turn(write_turn_);
  absl::Status status = turn.status.ok() ? write_error_ : turn.status;
  if (status.ok() && (!sending_.empty() || output_.size() > kWriteSlice)) status = WriteBacklog();
  if (!status.ok()) return Fail(status);
  sending_.swap(output_);
  for (; status.ok() && !body.empty(); ++writes_) {
    const std::string_view slice = body.substr(0, kWriteSlice);
    body.remove_prefix(slice.size());
    const Timeout timeout(write_timeout_);
    status = stream_.WritePieces({sending_, slice, body.empty() ? suffix : ""});
    ReturnBuffer(sending_);
  }
  return status.ok() ? WriteBacklog() : Fail(status);
}

absl::Status Wire::Splice(FileRange& range) {
  if (!MaySplice(range, stream_)) return absl::OkStatus();
  const support::Turn::Holder turn(write_turn_);
  absl::Status status = turn.status.ok() ? WriteBacklog() : turn.status;
  if (status.ok()) status = SpliceStart(range, stream_, write_timeout_, kWriteSlice);
  return status.ok() ? status : Fail(status);
}

bool Wire::FlushSoon(Scope& scope) {
  if (backlog() == 0 || flusher_due_) return true;
  auto flush = [this] {
    Flush().IgnoreError();  // It also writes whatever is appended meanwhile.
    flusher_due_ = false;
  };
  return flusher_due_ = scope.Spawn({.name = "flush"}, flush).ok();
}

}  // namespace weft::http::internal
