#include "weft/net/http/request.h"

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "weft/coro/status.h"
#include "weft/loop/support/read_to_end.h"
#include "weft/net/http/internal/exchange/reader_stream.h"

namespace weft::http {

std::string_view Request::path() const {
  const std::string_view path = target().substr(0, target().find('?'));
  const size_t scheme_end = path.starts_with('/') ? std::string_view::npos : path.find("://");
  if (scheme_end == std::string_view::npos) return path;
  const size_t start = path.find('/', scheme_end + 3);
  return start == std::string_view::npos ? "/" : path.substr(start);
}

std::string_view Request::query() const {
  const size_t mark = target().find('?');
  return mark == std::string_view::npos ? std::string_view() : target().substr(mark + 1);
}

std::string_view Request::parameter(std::string_view name) const {
  for (const auto& [key, value] : exchange_.parameters) {
    if (key == name) return value;
  }
  return {};
}

absl::StatusOr<size_t> Request::Read(std::span<char> buffer) {
  if (decoded_ != nullptr) return decoders_home_->Run([&] { return decoded_->Read(buffer); });
  return exchange_.AtHome([&] { return exchange_.Read(buffer); });
}

// Only reading the body uses this limit, so changing it needs no visit to the connection's loop.
absl::StatusOr<size_t> Request::ReadAfterPause(std::span<char> buffer) {
  absl::Duration& limit = exchange_.limits.body_timeout;
  const absl::Cleanup restore = [&limit, usual = limit] { limit = usual; };
  limit = absl::InfiniteDuration();
  return Read(buffer);
}

absl::StatusOr<std::string> Request::ReadAll() {
  if (content_length() == 0U) return "";
  if (decoded_ != nullptr) return ReadAllHere();
  return exchange_.AtHome([this] { return ReadAllHere(); });
}

// If the length is known there is no decoder, and so this is on the connection's loop.
absl::StatusOr<std::string> Request::ReadAllHere() {
  std::string body;
  const std::optional<uint64_t> length = content_length();
  // The client's claim is trusted only this far. Read enforces the limit on bodies.
  constexpr uint64_t kMaxClaim = 4096;
  const size_t room = std::min(length.value_or(kMaxClaim), kMaxClaim) + 1;
  auto read = [&](std::span<char> into) -> absl::StatusOr<size_t> {
    if (length && exchange_.incoming().done && !exchange_.incoming().refusal) return 0;
    if (body.size() > claim_.size()) WEFT_RETURN_IF_ERROR(claim_.Grow(body.size() - claim_.size()));
    return Read(into);
  };
  WEFT_RETURN_IF_ERROR(support::ReadToEnd(body, room, SIZE_MAX, read).status());
  return body;
}

Stream& Request::body() {
  if (body_ == nullptr) body_ = std::make_unique<internal::RequestStreamOf<Request>>(*this);
  return *body_;
}

}  // namespace weft::http
