#include "weft/net/http/internal/wire.h"

#include <algorithm>
#include <span>
#include <utility>

#include "weft/coro/cancel.h"
#include "weft/coro/fiber.h"
#include "weft/coro/scope.h"
#include "weft/coro/status.h"
#include "weft/net/serve.h"

namespace weft::http::internal {
namespace {

constexpr size_t kSmallBuffer = 2048;
constexpr size_t kBulkBuffer = size_t{64} << 10;
constexpr size_t kWriteSlice = size_t{256} << 10;

}  // namespace

absl::StatusOr<size_t> Wire::Fill(bool idle) {
  const bool was_full = end_ == input_.size();
  if (begin_ > 0) std::copy(input_.data() + begin_, input_.data() + end_, input_.data());
  end_ -= std::exchange(begin_, 0);
  if (end_ == input_.size() || (was_full && input_.size() < kBulkBuffer)) {
    input_.resize(std::max(kSmallBuffer, 2 * input_.size()));
  }
  const std::span<char> room = std::span(input_).subspan(end_);
  absl::StatusOr<size_t> size = idle ? net::ReadUnlessDrained(stream_, room) : stream_.Read(room);
  if (size.ok()) {
    end_ += *size;
  } else if (CheckCancelled().ok()) {
    broken_ = true;
  }
  return size;
}

absl::Status Wire::Write(absl::Span<const std::string_view> pieces) {
  const Timeout timeout(limits_.write_timeout);
  writing_ = true;
  absl::Status status = stream_.WritePieces(pieces);
  writing_ = false;
  broken_ = broken_ || !status.ok();
  if (next_writer_ != nullptr && next_writer_->Claim()) next_writer_->Wake();
  return status;
}

absl::Status Wire::Flush(std::string_view body, std::string_view suffix) {
  if (writing_) {
    Waiter waiter("an earlier response");
    next_writer_ = &waiter;
    const absl::Status status = waiter.Wait();
    next_writer_ = nullptr;
    broken_ = broken_ || !status.ok();
    WEFT_RETURN_IF_ERROR(status);
  }
  while (!output_.empty() || !body.empty()) {
    const std::string_view slice = body.substr(0, kWriteSlice);
    body.remove_prefix(slice.size());
    const absl::Status status =
        slice.empty() ? Write({output_}) : Write({output_, slice, body.empty() ? suffix : ""});
    output_.clear();
    WEFT_RETURN_IF_ERROR(status);
  }
  return absl::OkStatus();
}

void Wire::FlushIfItWaits(absl::FunctionRef<void()> body) {
  if (output_.empty()) return body();
  bool returned = false;
  // A new fiber gets its first turn when its parent waits.
  auto flush = [&] {
    if (!returned && !writing_) Write({std::exchange(output_, {})}).IgnoreError();
  };
  WithScope([&](Scope& scope) {
    if (!scope.Spawn(flush).ok()) flush();
    body();
    returned = true;
  }).IgnoreError();
}

void Wire::Shrink() {
  if (begin_ == end_ && input_.size() > 2 * kSmallBuffer) {
    input_ = std::vector<char>();
    begin_ = end_ = 0;
  }
  if (output_.capacity() > 8 * kSmallBuffer) output_.shrink_to_fit();
}

}  // namespace weft::http::internal
