#include "weft/net/http/call.h"

#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "weft/coro/status.h"
#include "weft/net/http/internal/exchange/reader_stream.h"

namespace weft::http {

absl::StatusOr<size_t> IncomingReply::Read(std::span<char> buffer) {
  return exchange_.home.Run(
      [&] { return decoded_ != nullptr ? decoded_->Read(buffer) : exchange_.Read(buffer); });
}

Stream& IncomingReply::body() {
  if (body_ == nullptr) body_ = std::make_unique<internal::StreamOf<IncomingReply>>(*this);
  return *body_;
}

absl::StatusOr<Stream*> IncomingReply::Upgraded() {
  if (status() != 101)
    return FromDependency(absl::FailedPreconditionError(
        absl::StrCat("the server answered the upgrade with ", status())));
  return exchange_.home.Run([this] { return exchange_.TakeOver(); });
}

void IncomingReply::Decode(const ContentDecoder& decoder, uint64_t max_size) {
  const std::vector<std::string_view> codings = headers().Tokens("Content-Encoding");
  if (codings.size() != 1 || !absl::EqualsIgnoreCase(codings[0], decoder.coding)) return;
  auto has_no_body = [this]() -> absl::StatusOr<bool> { return exchange_.incoming().done; };
  if (exchange_.home.Run(has_no_body).value_or(false)) return;
  decoded_headers_ = headers();
  decoded_headers_.Remove("Content-Encoding");
  decoded_headers_.Remove("Content-Length");
  encoded_ = std::make_unique<internal::StreamOf<internal::Exchange>>(exchange_);
  decoded_ = decoder.open(*encoded_, max_size);
}

}  // namespace weft::http
