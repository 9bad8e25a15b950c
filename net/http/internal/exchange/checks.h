// Checks on what is sent and received, in any version of HTTP.

#ifndef WEFT_NET_HTTP_INTERNAL_EXCHANGE_CHECKS_H_
#define WEFT_NET_HTTP_INTERNAL_EXCHANGE_CHECKS_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "weft/coro/status.h"
#include "weft/net/http/headers.h"

namespace weft::http::internal {

// OK, or why these fields cannot be sent. `kind` is what to call one, such as "response header".
absl::Status CheckField(Header field, std::string_view kind);
absl::Status CheckFields(const Headers& fields, std::string_view kind);

// Why a body is refused with 413.
std::string TooLarge(uint64_t limit);

// Holds a body to the length that was declared for it, if one was.
class BodyLength {
 public:
  BodyLength() = default;
  explicit BodyLength(std::optional<uint64_t> length) : left_(length) {}

  absl::Status Add(size_t size) {
    if (left_ && size > *left_) return InvalidInput("the body is longer than its declared length");
    if (left_) *left_ -= size;
    return absl::OkStatus();
  }
  absl::Status End() const {
    return left_ > 0U ? InvalidInput("the body is shorter than its declared length")
                      : absl::OkStatus();
  }
  bool known() const { return left_.has_value(); }
  bool reached() const { return left_ == 0U; }

 private:
  std::optional<uint64_t> left_;
};

}  // namespace weft::http::internal

#endif  // WEFT_NET_HTTP_INTERNAL_EXCHANGE_CHECKS_H_
