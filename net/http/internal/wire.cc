#include "weft/net/http/internal/wire.h"

#include <algorithm>
#include <span>
#include <utility>

#include "weft/coro/cancel.h"
#include "weft/coro/fiber.h"
#include "weft/coro/status.h"
#include "weft/net/serve.h"

namespace weft::http::internal {
namespace {

constexpr size_t kSmallBuffer = 2048;
constexpr size_t kBulkBuffer = size_t{64} << 10;
constexpr size_t kWriteSlice = size_t{256} << 10;

}  // namespace

absl::StatusOr<bool> Wire::Fill(bool idle) {
  const uint64_t seen = fills_;
  const Turn::Holder turn(read_turn_);
  WEFT_RETURN_IF_ERROR(turn.status);
  if (fills_ != seen) return true;

  const bool was_full = end_ == input_.size();
  if (begin_ > 0) std::copy(input_.data() + begin_, input_.data() + end_, input_.data());
  end_ -= std::exchange(begin_, 0);
  if (end_ == input_.size() || (was_full && input_.size() < kBulkBuffer)) {
    input_.resize(std::max(kSmallBuffer, 2 * input_.size()));
  }
  const std::span<char> room = std::span(input_).subspan(end_);
  WEFT_ASSIGN_OR_RETURN(const size_t size,
                        idle ? net::ReadUnlessDrained(stream_, room) : stream_.Read(room));
  end_ += size;
  fills_ += size > 0 ? 1 : 0;
  return size > 0;
}

absl::Status Wire::AwaitReaders() { return Turn::Holder(read_turn_).status; }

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
    sending_.clear();
    sent_ = 0;
    if (output_.empty()) output_.swap(sending_);  // Reuses the one allocation for the next write.
  }
  return write_error_;
}

absl::Status Wire::Flush() {
  if (backlog() == 0 && !writing()) return write_error_;
  const Turn::Holder turn(write_turn_);
  return turn.status.ok() ? WriteBacklog() : turn.status;
}

absl::Status Wire::Flush(std::string_view body, std::string_view suffix) {
  const Turn::Holder turn(write_turn_);
  absl::Status status = turn.status.ok() ? write_error_ : turn.status;
  if (status.ok() && (!sending_.empty() || output_.size() > kWriteSlice)) status = WriteBacklog();
  if (!status.ok()) return Fail(status);
  sending_.swap(output_);
  for (; status.ok() && !body.empty(); ++writes_) {
    const std::string_view slice = body.substr(0, kWriteSlice);
    body.remove_prefix(slice.size());
    const Timeout timeout(write_timeout_);
    status = stream_.WritePieces({sending_, slice, body.empty() ? suffix : ""});
    sending_.clear();
  }
  if (output_.empty()) output_.swap(sending_);
  return status.ok() ? WriteBacklog() : Fail(status);
}

bool Wire::FlushSoon(Scope& scope) {
  if (backlog() == 0 || flusher_due_) return true;
  auto flush = [this] {
    Flush().IgnoreError();  // It also writes whatever is appended meanwhile.
    flusher_due_ = false;
  };
  return flusher_due_ = scope.Spawn({.name = "flush"}, flush).ok();
}

void Wire::Shrink() {
  if (!read_turn_.taken() && begin_ == end_ && input_.size() > 2 * kSmallBuffer) {
    input_ = std::vector<char>();
    begin_ = end_ = 0;
  }
  if (output_.capacity() > 8 * kSmallBuffer) output_.shrink_to_fit();
  if (sending_.capacity() > 8 * kSmallBuffer && sending_.empty()) sending_.shrink_to_fit();
}

}  // namespace weft::http::internal
