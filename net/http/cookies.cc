#include "weft/net/http/cookies.h"

#include <algorithm>
#include <cstddef>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "weft/coro/status.h"
#include "weft/net/http/internal/exchange/characters.h"

namespace weft::http {
namespace {

bool IsPlain(std::string_view text) {
  return std::ranges::all_of(
      text, [](char c) { return absl::ascii_isprint(c) && c != ';' && c != '"' && c != '\\'; });
}

// A host name, perhaps with a dot before it, and no scheme, port or path.
bool IsDomain(std::string_view text) {
  auto allowed = [](char c) { return absl::ascii_isalnum(c) || c == '-' || c == '_' || c == '.'; };
  return text != "." && !absl::StrContains(text, "..") && std::ranges::all_of(text, allowed);
}

// Browsers keep a cookie whose name begins with one of these, in any case, only if it is secure.
constexpr std::string_view kSecurePrefixes[] = {"__Host-", "__Http-", "__Secure-"};

bool IsSecure(const Cookie& cookie) {
  auto begins_name = [&](std::string_view prefix) { return cookie.name.starts_with(prefix); };
  return cookie.secure || cookie.same_site == SameSite::kNone ||
         std::ranges::any_of(kSecurePrefixes, begins_name);
}

// Why a browser would drop or misread the cookie, by RFC 6265bis. Empty if it would not.
std::string FaultOf(const Cookie& cookie, std::string_view quoted_value) {
  constexpr size_t kMaxSize = 4096;
  constexpr size_t kMaxAttributeSize = 1024;
  if (!IsValid({cookie.name, ""})) return "has a name that is not one word";
  if (!IsPlain(cookie.value) || !IsPlain(cookie.path) || !IsPlain(cookie.domain))
    return "has a quote, a semicolon, a backslash or a character that is not printable ASCII";
  if (cookie.name.size() + quoted_value.size() > kMaxSize) return "is over 4096 bytes";
  if (std::max(cookie.path.size(), cookie.domain.size()) > kMaxAttributeSize)
    return "has a path or a domain of over 1024 bytes";
  if (!cookie.path.empty() &&
      (!cookie.path.starts_with('/') || absl::StrContains(cookie.path, ' ')))
    return "has a path that does not begin with a slash, or has a space";
  if (!IsDomain(cookie.domain)) return "has a domain that is not just a host name";

  auto named = [&](std::string_view prefix) {
    return absl::StartsWithIgnoreCase(cookie.name, prefix);
  };
  for (const std::string_view prefix : kSecurePrefixes) {
    if (named(prefix) && !IsSecure(cookie))
      return absl::StrCat("must be secure, since browsers read its name as ", prefix);
  }
  if (named("__Host-") && (cookie.path != "/" || !cookie.domain.empty()))
    return "must have the path / and no domain";
  if ((named("__Http-") || named("__Host-Http-")) && !cookie.http_only) return "must be http_only";
  return "";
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
  const std::string_view quote =
      cookie.value.find_first_of(" ,") != std::string_view::npos ? "\"" : "";
  const std::string value = absl::StrCat(quote, cookie.value, quote);
  if (const std::string fault = FaultOf(cookie, value); !fault.empty())
    return InvalidInput(absl::StrCat("cookie \"", EscapeForLog(cookie.name), "\" ", fault));

  std::string text = absl::StrCat(cookie.name, "=", value);
  if (!cookie.path.empty()) absl::StrAppend(&text, "; Path=", cookie.path);
  if (!cookie.domain.empty()) absl::StrAppend(&text, "; Domain=", cookie.domain);
  if (cookie.max_age)
    absl::StrAppend(
        &text, "; Max-Age=",
        std::max<int64_t>(absl::ToInt64Seconds(absl::Ceil(*cookie.max_age, absl::Seconds(1))), 0));
  if (IsSecure(cookie)) text += "; Secure";
  if (cookie.http_only) text += "; HttpOnly";
  constexpr const char* kSameSite[] = {"Lax", "Strict", "None"};
  absl::StrAppend(&text, "; SameSite=", kSameSite[static_cast<size_t>(cookie.same_site)]);
  response.AddHeader("Set-Cookie", text);
  return absl::OkStatus();
}

}  // namespace weft::http
