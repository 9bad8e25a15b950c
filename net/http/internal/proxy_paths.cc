#include "weft/net/http/internal/proxy_paths.h"

#include <algorithm>
#include <cstddef>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "weft/net/http/error.h"
#include "weft/net/http/internal/path_readings.h"
#include "weft/net/http/router.h"

namespace weft::http::internal {
namespace {

// Takes a slash and the segment after it off the start of `path`, and decodes them.
std::string TakeSegment(std::string_view& path) {
  const std::string_view segment = path.substr(0, path.find('/', 1));
  path.remove_prefix(segment.size());
  return PercentDecode(segment).value_or(std::string(segment));
}

// Whether `named` has the upstream's scheme and port, and the name in the Host header `host`. A
// server may make its redirects in that way, as nginx does.
bool IsUpstreamByHost(const Url& named, const Url& upstream, std::string_view host) {
  const absl::StatusOr<Url> front = Url::Parse(absl::StrCat("http://", host));
  return front.ok() && front->server.host == named.server.host && named.secure == upstream.secure &&
         named.server.port == upstream.server.port;
}

}  // namespace

std::optional<std::string_view> AfterPrefix(std::string_view path, std::string_view prefix) {
  while (!prefix.empty()) {
    if (TakeSegment(path) != TakeSegment(prefix)) return std::nullopt;
  }
  return path;
}

absl::Status CheckProxiedPath(const Request& request) {
  const std::string_view path = request.path();
  if (!path.starts_with('/')) return Error(400, "the target must be a path");
  for (const std::string& reading : UpstreamReadings(path)) {
    const std::optional<std::string> plain = PercentDecode(reading);
    if (!plain || HasDotSegment(*plain) || absl::StrContains(path, '#'))
      return Error(400, "the path has a broken escape, a #, or a . or .. segment");
  }
  if (Router::IsAmbiguous(request))
    return Error(400, "the path is another spelling of a different route's");
  return absl::OkStatus();
}

std::string SafePath(std::string_view path) {
  while (path.starts_with("//")) path.remove_prefix(1);
  return absl::StrReplaceAll(path, {{"\\", "%5C"}});
}

std::string Mount::PublicUrl(std::string_view reference) const {
  const size_t path_end = std::min(reference.find_first_of("?#"), reference.size());
  const std::string_view start = reference.substr(0, path_end);
  // A relative reference needs no change.
  if (!start.starts_with('/') && !absl::StrContains(start, "//")) return std::string(reference);
  const absl::StatusOr<Url> sent = Url::Parse(url);
  const absl::StatusOr<Url> named = sent.ok() ? sent->Resolve(start) : sent;
  if (!named.ok()) return std::string(reference);
  const bool is_by_address = named->Origin() == sent->Origin();
  if (!is_by_address && !IsUpstreamByHost(*named, *sent, host)) return std::string(reference);

  // An upstream that knows where it is mounted gives public paths already. It is taken to be one if
  // the path has the prefix, unless the upstream has a path of its own by that name.
  std::string path = named->target;
  const std::optional<std::string_view> rest = AfterPrefix(path, base);
  const bool has_own =
      AfterPrefix(sent->target.substr(0, sent->target.find('?')), stripped).has_value();
  const bool is_public = base.empty() && AfterPrefix(path, stripped) && !has_own;
  if (rest && !is_public) path = absl::StrCat(stripped, *rest);
  if (path.empty()) path = "/";
  return absl::StrCat(SafePath(path), reference.substr(path_end));
}

std::string Mount::PublicRefresh(std::string_view value) const {
  constexpr std::string_view kMark = "url=";
  const size_t mark = absl::AsciiStrToLower(value).find(kMark);
  if (mark == std::string::npos) return std::string(value);
  const size_t start = std::min(value.find_first_not_of("'\" ", mark + kMark.size()), value.size());
  return absl::StrCat(value.substr(0, start), PublicUrl(value.substr(start)));
}

}  // namespace weft::http::internal
