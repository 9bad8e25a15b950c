#include "weft/net/http/middleware.h"

#include <cstdint>
#include <optional>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "weft/coro/fiber.h"
#include "weft/coro/status.h"
#include "weft/net/http/internal/server/pipeline.h"

namespace weft::http {
namespace {

class HeadEditor final : public ResponseFilter {
 public:
  explicit HeadEditor(absl::FunctionRef<void()> edit) : edit_(edit) {}

  absl::Status Begin(std::optional<uint64_t> length) override {
    return edit_(), ResponseFilter::Begin(length);
  }

 private:
  const absl::FunctionRef<void()> edit_;
};

class BodyEditor final : public ResponseFilter {
 public:
  BodyEditor(absl::FunctionRef<void(std::string&)> edit, size_t max_size)
      : edit_(edit), max_size_(max_size) {}

  absl::Status Begin(std::optional<uint64_t> length) override {
    body_.clear();
    late_writes_ = 0;
    length_ = length;
    upgrades_ = response().status() == 101;
    return upgrades_ ? ResponseFilter::Begin(length) : absl::OkStatus();
  }

  absl::Status Write(std::string_view bytes) override {
    // As without a filter: a fallback is taken, but a loop of writes notices a cancellation.
    constexpr int kMaxLateWrites = 16;
    const absl::Status cancelled = BeginWait();
    late_writes_ = cancelled.ok() ? 0 : late_writes_ + 1;
    if (late_writes_ > kMaxLateWrites) return cancelled;
    if (bytes.size() > max_size_ - body_.size())
      return FromDependency(
          absl::InternalError(absl::StrCat("WithBody: ", internal::TooLarge(max_size_))));
    body_ += bytes;
    return absl::OkStatus();
  }

  absl::Status End() override {
    if (upgrades_) return ResponseFilter::End();
    // For HEAD a handler may declare a length and write nothing. What it would be is then unknown.
    const bool written = length_.value_or(0) <= body_.size();
    edit_(body_);
    WEFT_RETURN_IF_ERROR(
        ResponseFilter::Begin(written ? std::optional(body_.size()) : std::nullopt));
    WEFT_RETURN_IF_ERROR(ResponseFilter::Write(body_));
    return ResponseFilter::End();
  }

 private:
  const absl::FunctionRef<void(std::string&)> edit_;
  const size_t max_size_;
  std::optional<uint64_t> length_;
  std::string body_;
  bool upgrades_ = false;
  int late_writes_ = 0;
};

}  // namespace

absl::Status WithHead(Request& request, Response& response, Handler next,
                      absl::FunctionRef<void()> edit) {
  HeadEditor editor(edit);
  return WithFilter(request, response, next, editor);
}

absl::Status WithBody(Request& request, Response& response, Handler next,
                      absl::FunctionRef<void(std::string&)> edit, size_t max_size) {
  BodyEditor editor(edit, max_size);
  return WithFilter(request, response, next, editor);
}

absl::Status WithFilter(Request& request, Response& response, Handler next,
                        ResponseFilter& filter) {
  return internal::Access::Filter(request, response, next, filter);
}

}  // namespace weft::http
