#include "weft/net/http/url.h"

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "weft/coro/status.h"
#include "weft/loop/support/format.h"

namespace weft::http {
namespace {

// Also says whether every escape was whole. One that is not stays as it is.
std::pair<std::string, bool> Decode(std::string_view text, bool plus_is_space) {
  auto special = [plus_is_space](char c) { return c == '%' || (plus_is_space && c == '+'); };
  if (std::ranges::none_of(text, special)) return {std::string(text), true};
  std::string decoded;
  decoded.reserve(text.size());
  bool well_formed = true;
  for (size_t i = 0; i < text.size(); ++i) {
    auto byte = static_cast<uint8_t>(plus_is_space && text[i] == '+' ? ' ' : text[i]);
    if (byte == '%') {
      const char* const digits = text.data() + i + 1;
      const bool whole =
          text.size() - i > 2 && std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2;
      whole ? void(i += 2) : void(byte = '%');
      well_formed = well_formed && whole;
    }
    decoded += static_cast<char>(byte);
  }
  return {std::move(decoded), well_formed};
}

std::optional<std::string> IfWellFormed(std::pair<std::string, bool> decoded) {
  return decoded.second ? std::optional(std::move(decoded.first)) : std::nullopt;
}

std::pair<std::string_view, std::string_view> SplitField(std::string_view field) {
  const size_t equals = std::min(field.find('='), field.size());
  return {field.substr(0, equals), field.substr(std::min(equals + 1, field.size()))};
}

}  // namespace

absl::StatusOr<Url> Url::Parse(std::string_view text) {
  Url url{.secure = absl::StartsWithIgnoreCase(text, "https://")};
  if (!url.secure && !absl::StartsWithIgnoreCase(text, "http://")) {
    return InvalidInput("a URL begins with http:// or https://");
  }
  if (std::ranges::any_of(text, absl::ascii_iscntrl))
    return InvalidInput("the URL has a control character");
  text.remove_prefix(text.find("//") + 2);
  text = text.substr(0, text.find('#'));
  const std::string_view authority = text.substr(0, text.find_first_of("/?"));
  if (absl::StrContains(authority, '@')) {
    return InvalidInput("the URL has a user name; send an Authorization header instead");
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

absl::StatusOr<Url> Url::Resolve(std::string_view reference) const {
  reference = reference.substr(0, reference.find('#'));
  const size_t mark = reference.find_first_of(":/?");
  if (mark != std::string_view::npos && reference[mark] == ':') return Parse(reference);
  if (reference.starts_with("//"))
    return Parse(absl::StrCat(secure ? "https:" : "http:", reference));
  if (reference.empty()) return *this;

  const std::string_view own = std::string_view(target).substr(0, target.find('?'));
  std::string path(reference.substr(0, reference.find('?')));
  reference.remove_prefix(path.size());
  if (!path.starts_with('/'))
    path.insert(0, path.empty() ? own : own.substr(0, own.rfind('/') + 1));
  const std::vector<std::string_view> parts = absl::StrSplit(std::string_view(path).substr(1), '/');
  std::vector<std::string_view> kept;
  for (const std::string_view part : parts) {
    if (part == ".." && !kept.empty()) kept.pop_back();
    if (part != "." && part != "..") kept.push_back(part);
  }
  if (parts.back() == "." || parts.back() == "..") kept.emplace_back("");
  return Parse(absl::StrCat(Origin(), "/", absl::StrJoin(kept, "/"), reference));
}

Values Values::Parse(std::string_view text) {
  Values values;
  values.fields_.reserve(text.empty() ? 0 : 4);
  for (const std::string_view field : absl::StrSplit(text, '&', absl::SkipEmpty())) {
    const auto [name, value] = SplitField(field);
    values.Add(Decode(name, true).first, Decode(value, true).first);
  }
  return values;
}

std::optional<std::string_view> Values::Get(std::string_view name) const& {
  const auto found = std::ranges::find(fields_, name, &Field::first);
  return found != fields_.end() ? std::optional<std::string_view>(found->second) : std::nullopt;
}

std::optional<std::string> Values::Get(std::string_view name) const&& {
  return std::optional<std::string>(Get(name));
}

std::vector<std::string> Values::GetAll(std::string_view name) const {
  std::vector<std::string> all;
  for (const auto& [key, value] : fields_) {
    if (key == name) all.push_back(value);
  }
  return all;
}

std::string Values::Encode() const {
  return absl::StrJoin(fields_, "&", [](std::string* out, const Field& field) {
    absl::StrAppend(out, PercentEncodePath(field.first), "=", PercentEncodePath(field.second));
  });
}

std::optional<std::string> QueryParameter(std::string_view query, std::string_view name) {
  for (const std::string_view field : absl::StrSplit(query, '&')) {
    const auto [key, value] = SplitField(field);
    if (IfWellFormed(Decode(key, true)) == name) return IfWellFormed(Decode(value, true));
  }
  return std::nullopt;
}

bool HasDotSegment(std::string_view path) {
  if (!absl::StrContains(path, '.')) return false;
  for (const std::string_view part : absl::StrSplit(path, '/')) {
    if (part == "." || part == "..") return true;
  }
  return false;
}

std::optional<std::string> PercentDecode(std::string_view text) {
  return IfWellFormed(Decode(text, false));
}

std::string PercentEncodePath(std::string_view path) {
  std::string encoded;
  for (const char c : path) {
    if (absl::ascii_isalnum(c) || absl::StrContains("/-._~", c)) {
      encoded += c;
    } else {
      encoded += support::Format("%%%02X", static_cast<uint8_t>(c));
    }
  }
  return encoded;
}

}  // namespace weft::http
