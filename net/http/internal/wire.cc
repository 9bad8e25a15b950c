#include "weft/net/http/internal/wire.h"

#include <algorithm>
#include <span>
#include <utility>

#include "weft/coro/cancel.h"
#include "weft/coro/fiber.h"

namespace weft::http::internal {
namespace {

constexpr size_t kSmallBuffer = 2048;
constexpr size_t kBulkBuffer = size_t{64} << 10;
constexpr size_t kWriteSlice = size_t{256} << 10;

}  // namespace

absl::StatusOr<size_t> Wire::Fill() {
  const bool was_full = end_ == input_.size();
  if (begin_ > 0) std::copy(input_.data() + begin_, input_.data() + end_, input_.data());
  end_ -= std::exchange(begin_, 0);
  if (end_ == input_.size() || (was_full && input_.size() < kBulkBuffer)) {
    input_.resize(std::max(kSmallBuffer, 2 * input_.size()));
  }
  absl::StatusOr<size_t> size = stream_.Read(std::span(input_).subspan(end_));
  if (size.ok()) {
    end_ += *size;
  } else if (CheckCancelled().ok()) {
    broken_ = true;
  }
  return size;
}

absl::Status Wire::Flush(std::string_view body, std::string_view suffix) {
  while (!output_.empty() || !body.empty()) {
    const std::string_view slice = body.substr(0, kWriteSlice);
    body.remove_prefix(slice.size());
    const Timeout timeout(limits_.write_timeout);
    absl::Status status = slice.empty()
                              ? stream_.WriteAll(output_)
                              : stream_.WritePieces({output_, slice, body.empty() ? suffix : ""});
    output_.clear();
    if (!status.ok()) {
      broken_ = true;
      return status;
    }
  }
  return absl::OkStatus();
}

void Wire::Shrink() {
  if (begin_ == end_ && input_.size() > 2 * kSmallBuffer) {
    input_ = std::vector<char>();
    begin_ = end_ = 0;
  }
  if (output_.capacity() > 8 * kSmallBuffer) output_.shrink_to_fit();
}

}  // namespace weft::http::internal
