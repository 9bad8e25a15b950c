#include "weft/net/http/middleware.h"

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "weft/coro/fiber.h"
#include "weft/coro/status.h"
#include "weft/coro/support/home_loop.h"
#include "weft/net/http/internal/exchange/reader_stream.h"

namespace weft::http {
namespace {

class HeadEditor final : public ResponseFilter {
 public:
  explicit HeadEditor(absl::FunctionRef<void()> edit) : edit_(edit) {}

  absl::Status Begin(std::optional<uint64_t> length) override {
    edit_();
    return ResponseFilter::Begin(length);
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

struct BodyAsSent {
  absl::StatusOr<size_t> Read(std::span<char> buffer) const {
    return exchange.AtHome([&] { return exchange.Read(buffer); });
  }

  internal::ServerExchange& exchange;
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
  const support::HomeLoop here = response.exchange_.home.CopyHere();
  if (response.filter_ == nullptr) response.filters_home_ = &here;
  filter.response_ = &response;
  filter.outer_ = std::exchange(response.filter_, &filter);
  const absl::Cleanup remove = [&] { response.filter_ = filter.outer_; };
  return response.Conclude(CatchExceptions([&] { return next(request, response); }));
}

absl::Status WithDecoder(Request& request, Response& response, Handler next,
                         const ContentDecoder& decoder) {
  BodyAsSent source{request.exchange_};
  internal::StreamOf<BodyAsSent> as_sent(source);
  const support::HomeLoop here = request.exchange_.home.CopyHere();
  if (request.decoded_ == nullptr) request.decoders_home_ = &here;
  Stream* const outer_body = request.decoded_;
  const Headers* const outer_headers = request.headers_;
  const std::unique_ptr<Stream> body =
      decoder.open(outer_body != nullptr ? *outer_body : as_sent, request.limits().max_body_size);
  Headers headers = request.headers();
  headers.Remove("Content-Encoding");
  headers.Remove("Content-Length");

  const absl::Cleanup restore = [&] {
    request.decoded_ = outer_body;
    request.headers_ = outer_headers;
  };
  request.decoded_ = body.get();
  request.headers_ = &headers;
  return next(request, response);
}

}  // namespace weft::http
