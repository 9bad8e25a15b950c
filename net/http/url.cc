#include "weft/net/http/url.h"

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "weft/coro/status.h"

namespace weft::http {

absl::StatusOr<Url> Url::Parse(std::string_view text) {
  Url url{.secure = absl::StartsWithIgnoreCase(text, "https://")};
  if (!url.secure && !absl::StartsWithIgnoreCase(text, "http://")) {
    return absl::InvalidArgumentError("a URL begins with http:// or https://");
  }
  if (std::ranges::any_of(text, absl::ascii_iscntrl))
    return absl::InvalidArgumentError("the URL has a control character");
  text.remove_prefix(text.find("//") + 2);
  text = text.substr(0, text.find('#'));
  const std::string_view authority = text.substr(0, text.find_first_of("/?"));
  if (absl::StrContains(authority, '@')) {
    return absl::InvalidArgumentError(
        "the URL has a user name; send an Authorization header instead");
  }
  WEFT_ASSIGN_OR_RETURN(
      url.server, net::HostAndPort::Parse(absl::AsciiStrToLower(authority), url.secure ? 443 : 80));
  text.remove_prefix(authority.size());
  if (!text.starts_with('/')) url.target = "/";
  for (const char& c : text)
    url.target += absl::ascii_isgraph(c) ? std::string(1, c) : PercentEncodePath({&c, 1});
  return url;
}

std::string Url::Authority() const {
  std::string text = server.ToString();
  if (server.port == (secure ? 443 : 80)) text.resize(text.rfind(':'));
  return text;
}

std::optional<std::string> QueryParameter(std::string_view query, std::string_view name) {
  auto decode = [](std::string_view text) {
    return PercentDecode(absl::StrReplaceAll(text, {{"+", " "}}));
  };
  for (const std::string_view field : absl::StrSplit(query, '&')) {
    const std::pair<std::string_view, std::string_view> parts =
        absl::StrSplit(field, absl::MaxSplits('=', 1));
    if (decode(parts.first) == name) return decode(parts.second);
  }
  return std::nullopt;
}

std::optional<std::string> PercentDecode(std::string_view text) {
  std::string decoded;
  decoded.reserve(text.size());
  for (size_t i = 0; i < text.size(); ++i) {
    auto byte = static_cast<uint8_t>(text[i]);
    if (byte == '%') {
      if (text.size() - i < 3) return std::nullopt;
      const char* const digits = &text[i + 1];
      if (std::from_chars(digits, digits + 2, byte, 16).ptr != digits + 2) return std::nullopt;
      i += 2;
    }
    decoded += static_cast<char>(byte);
  }
  return decoded;
}

std::string PercentEncodePath(std::string_view path) {
  std::string encoded;
  for (const char c : path) {
    if (absl::ascii_isalnum(c) || absl::StrContains("/-._~", c)) {
      encoded += c;
    } else {
      absl::StrAppendFormat(&encoded, "%%%02X", static_cast<uint8_t>(c));
    }
  }
  return encoded;
}

}  // namespace weft::http
