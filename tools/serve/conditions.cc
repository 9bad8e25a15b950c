#include "weft/tools/serve/conditions.h"

#include <algorithm>
#include <limits>
#include <optional>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "weft/net/http/text.h"

namespace weft::tools {
namespace {

// A number too large to hold is simply past the end.
std::optional<int64_t> ParsePosition(std::string_view digits) {
  if (digits.empty() || !std::ranges::all_of(digits, absl::ascii_isdigit)) return std::nullopt;
  int64_t value = 0;
  return absl::SimpleAtoi(digits, &value) ? value : std::numeric_limits<int64_t>::max();
}

Selection SelectRange(std::string_view range, int64_t file_size) {
  const Selection whole{.size = file_size};
  if (!absl::StartsWithIgnoreCase(range, "bytes=")) return whole;
  range = absl::StripAsciiWhitespace(range.substr(6));
  const size_t dash = range.find('-');
  if (dash == std::string_view::npos) return whole;
  const std::optional<int64_t> first = ParsePosition(range.substr(0, dash));
  const std::optional<int64_t> last = ParsePosition(range.substr(dash + 1));

  if (dash == 0) {  // The last so many bytes.
    if (!last || (file_size == 0 && *last > 0)) return whole;
    const int64_t size = std::min(*last, file_size);
    return size == 0 ? Selection{.status = 416} : Selection{206, file_size - size, size};
  }
  if (!first || (last ? *last < *first : dash + 1 != range.size())) return whole;
  if (*first >= file_size) return {.status = 416};
  return {206, *first, std::min(last.value_or(file_size), file_size - 1) - *first + 1};
}

}  // namespace

// The change time catches a rewrite that keeps the size and puts the old date back.
Validators::Validators(const FileInfo& info, absl::Time now)
    : etag(absl::StrCat("\"", absl::Hex(absl::ToUnixNanos(info.changed)), "-", absl::Hex(info.size),
                        "\"")),
      modified(absl::FromUnixSeconds(absl::ToUnixSeconds(std::min(info.modified, now)))),
      modified_text(http::FormatDate(modified)) {}

Selection Select(const http::Headers& request, const Validators& file, int64_t file_size,
                 bool is_get) {
  auto date = [&](std::string_view name) {
    const auto text = request.Get(name);
    return text ? http::ParseDate(*text) : std::nullopt;
  };
  auto lists = [&](std::string_view name) {
    return request.HasToken(name, "*") || request.HasToken(name, file.etag);
  };

  if (request.Get("If-Match")
          ? !lists("If-Match")
          : file.modified > date("If-Unmodified-Since").value_or(absl::InfiniteFuture())) {
    return {.status = 412};
  }
  if (request.Get("If-None-Match")
          ? lists("If-None-Match") || request.HasToken("If-None-Match", "W/" + file.etag)
          : file.modified <= date("If-Modified-Since").value_or(absl::InfinitePast())) {
    return {.status = 304};
  }
  const auto range = request.Get("Range");
  const auto only_if = request.Get("If-Range");
  if (!is_get || !range ||
      (only_if && *only_if != file.etag && date("If-Range") != file.modified)) {
    return {.size = file_size};
  }
  return SelectRange(*range, file_size);
}

}  // namespace weft::tools
