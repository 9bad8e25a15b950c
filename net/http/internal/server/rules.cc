#include "weft/net/http/internal/server/rules.h"

#include "weft/net/http/text.h"

namespace weft::http::internal {

// Sharing it spares each new connection the formatting.
std::string_view CurrentDate() {
  static constinit thread_local int64_t second = INT64_MIN;
  static constinit thread_local char text[64];
  static constinit thread_local size_t size = 0;
  const absl::Time now = CurrentLoop().host().WallTime();
  if (const int64_t present = absl::ToUnixSeconds(now); second != present) {
    size = FormatDate(now).copy(text, sizeof text);
    second = present;
  }
  return {text, size};
}

}  // namespace weft::http::internal
