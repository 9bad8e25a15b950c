#include "weft/net/http/cookies.h"

#include <algorithm>
#include <cstddef>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "weft/coro/status.h"
#include "weft/net/http/internal/characters.h"

namespace weft::http {
namespace {

bool IsPlain(std::string_view text) {
  return std::ranges::all_of(
      text, [](char c) { return absl::ascii_isprint(c) && c != ';' && c != '"' && c != '\\'; });
}

}  // namespace

std::vector<Header> GetCookies(const Headers& headers) {
  std::vector<Header> cookies;
  for (const Header field : headers) {
    if (!internal::SameName(field.name, "Cookie")) continue;
    for (const std::string_view pair : absl::StrSplit(field.value, ';')) {
      const size_t mark = pair.find('=');
      if (mark == std::string_view::npos) continue;
      std::string_view value = absl::StripAsciiWhitespace(pair.substr(mark + 1));
      if (value.size() > 1 && value.starts_with('"') && value.ends_with('"'))
        value = value.substr(1, value.size() - 2);
      cookies.push_back({absl::StripAsciiWhitespace(pair.substr(0, mark)), value});
    }
  }
  return cookies;
}

std::optional<std::string_view> GetCookie(const Headers& headers, std::string_view name) {
  for (const Header cookie : GetCookies(headers)) {
    if (cookie.name == name) return cookie.value;
  }
  return std::nullopt;
}

absl::Status SetCookie(Response& response, const Cookie& cookie) {
  constexpr size_t kMaxSize = 4096;
  auto refuse = [&](std::string_view why) {
    return InvalidInput(absl::StrCat("cookie \"", EscapeForLog(cookie.name), "\" ", why));
  };
  if (!IsValid({cookie.name, ""})) return refuse("has a name that is not one word");
  if (!IsPlain(cookie.value) || !IsPlain(cookie.path) || !IsPlain(cookie.domain)) {
    return refuse(
        "has a quote, a semicolon, a backslash or a character that is not printable ASCII");
  }
  if (cookie.name.size() + cookie.value.size() > kMaxSize) return refuse("is over 4096 bytes");
  const bool for_host = cookie.name.starts_with("__Host-");
  if (for_host && (cookie.path != "/" || !cookie.domain.empty()))
    return refuse("must have the path / and no domain");

  const std::string_view quote =
      cookie.value.find_first_of(" ,") != std::string_view::npos ? "\"" : "";
  std::string text = absl::StrCat(cookie.name, "=", quote, cookie.value, quote);
  if (!cookie.path.empty()) absl::StrAppend(&text, "; Path=", cookie.path);
  if (!cookie.domain.empty()) absl::StrAppend(&text, "; Domain=", cookie.domain);
  if (cookie.max_age)
    absl::StrAppend(
        &text, "; Max-Age=",
        std::max<int64_t>(absl::ToInt64Seconds(absl::Ceil(*cookie.max_age, absl::Seconds(1))), 0));
  if (cookie.secure || for_host || cookie.name.starts_with("__Secure-") ||
      cookie.same_site == SameSite::kNone)
    text += "; Secure";
  if (cookie.http_only) text += "; HttpOnly";
  constexpr const char* kSameSite[] = {"Lax", "Strict", "None"};
  absl::StrAppend(&text, "; SameSite=", kSameSite[static_cast<size_t>(cookie.same_site)]);
  response.AddHeader("Set-Cookie", text);
  return absl::OkStatus();
}

}  // namespace weft::http
