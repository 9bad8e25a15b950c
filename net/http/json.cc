#include "weft/net/http/json.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "weft/loop/support/utf8.h"
#include "weft/net/http/text.h"

namespace weft::http {

namespace {

// How many bytes each takes once escaped. '<' is, so that the result is safe in a page's script
// too.
constexpr std::array<uint8_t, 256> kEscapedSize = [] {
  std::array<uint8_t, 256> sizes{};
  for (size_t c = 0; c < sizes.size(); ++c)
    sizes[c] = c < 0x20 || c == 0x7F || c == '<' ? 6 : c == '"' || c == '\\' ? 2 : 1;
  return sizes;
}();

}  // namespace

std::string QuoteJson(std::string_view text) {
  size_t size = 2;
  uint8_t bits = 0;
  for (const uint8_t c : text) size += kEscapedSize[c], bits |= c;
  std::string mended;
  if (bits >= 0x80) {
    mended = support::MendUtf8(text);
    size += mended.size() - text.size();
    text = mended;
  }
  std::string quoted(size, '"');
  char* out = quoted.data() + 1;
  for (const uint8_t c : text) {
    if (kEscapedSize[c] == 6) {
      out = std::copy_n("\\u00", 4, out);
      for (const int digit : {c >> 4, c & 15}) *out++ = "0123456789abcdef"[digit];
      continue;
    }
    *out = '\\';
    out += kEscapedSize[c];
    out[-1] = static_cast<char>(c);
  }
  return quoted;
}

absl::StatusOr<std::string> ReadJson(Request& request) {
  std::string_view type = request.headers().Get("Content-Type").value_or("");
  type = absl::StripAsciiWhitespace(type.substr(0, type.find(';')));
  if (!absl::EqualsIgnoreCase(type, "application/json") && !absl::EndsWithIgnoreCase(type, "+json"))
    return Error(415, "the Content-Type must be application/json");
  return request.ReadAll();
}

absl::Status SendJson(Response& response, std::string_view json, int status) {
  response.SetStatus(status);
  response.headers().Set("Content-Type", "application/json");
  return response.Send(json);
}

absl::Status RenderJsonError(const Request&, Response& response, const Failure& failure) {
  response.headers().Set("Content-Type", "application/problem+json");
  return response.Send(absl::StrCat(
      R"({"status":)", failure.status, R"(,"title":)", QuoteJson(ReasonPhrase(failure.status)),
      failure.detail.empty() ? "" : R"(,"detail":)" + QuoteJson(failure.detail), "}"));
}

}  // namespace weft::http
