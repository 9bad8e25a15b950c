#include "weft/net/http/request.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "weft/coro/cancel.h"
#include "weft/coro/fiber.h"
#include "weft/coro/status.h"
#include "weft/loop/support/read_to_end.h"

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
  for (const auto& [key, value] : parameters_) {
    if (key == name) return value;
  }
  return {};
}

absl::StatusOr<size_t> Request::Read(std::span<char> buffer) {
  if (buffer.empty()) return absl::InvalidArgumentError("read: the buffer is empty");
  WEFT_RETURN_IF_ERROR(BeginWait());
  for (;;) {
    if (const auto& refusal = parser_.refusal()) {
      return absl::InvalidArgumentError(absl::StrCat("request body: ", refusal->reason));
    }
    if (parser_.done()) return 0;
    const auto [consumed, produced] = parser_.Parse(wire_.input(), buffer);
    wire_.Consume(consumed);
    progress_ += produced;
    if (produced > 0) return produced;
    if (consumed == 0 && !parser_.refusal()) WEFT_RETURN_IF_ERROR(ReceiveMore());
  }
}

absl::Status Request::ReceiveMore() {
  if (std::exchange(owes_continue_, false)) wire_.output() += "HTTP/1.1 100 Continue\r\n\r\n";
  WEFT_RETURN_IF_ERROR(wire_.Flush());
  // Not for each read, or a byte now and then would hold the connection for good.
  if (progress_ >= 4096) {
    progress_ = 0;
    waited_ = absl::ZeroDuration();
  }
  const Instant start = Now();
  const Timeout timeout(wire_.limits().body_timeout - waited_);
  const absl::StatusOr<size_t> size = wire_.Fill();
  waited_ += Now() - start;
  if (!size.ok() && !timeout.expired()) return size.status();
  if (!size.ok()) parser_.Refuse(408, "the body took too long");
  if (size.ok() && *size == 0) parser_.EndOfStream();
  return absl::OkStatus();
}

absl::StatusOr<std::string> Request::ReadAll() {
  std::string body;
  auto read = [this](std::span<char> into) -> absl::StatusOr<size_t> {
    return parser_.done() && !parser_.refusal() ? 0 : Read(into);
  };
  // The client's claim is trusted only this far. The parser enforces the limit on bodies.
  constexpr uint64_t kMaxClaim = 4096;
  const size_t room =
      parser_.done() ? 1 : std::min(parser_.body_left().value_or(kMaxClaim), kMaxClaim) + 1;
  WEFT_RETURN_IF_ERROR(support::ReadToEnd(body, room, SIZE_MAX, read).status());
  return body;
}

bool Request::CanSkipBody() const {
  constexpr uint64_t kMaxSkip = 64 << 10;
  if (parser_.refusal()) return false;
  return parser_.done() || (!owes_continue_ && parser_.body_left().value_or(kMaxSkip) < kMaxSkip);
}

}  // namespace weft::http
