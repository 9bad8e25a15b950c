#include "weft/net/http/internal/server/proxy_paths.h"

#include <algorithm>
#include <cstddef>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "weft/net/http/error.h"
#include "weft/net/http/internal/server/path_readings.h"
#include "weft/net/http/router.h"

namespace weft::http::internal {
namespace {

// Takes a slash and the segment after it off the start of `path`, and decodes them.
std::string TakeSegment(std::string_view& path) {
  const std::string_view segment = path.substr(0, path.find('/', 1));
  path.remove_prefix(segment.size());
  return PercentDecode(segment).value_or(std::string(segment));
}

// Whether `named` is the upstream, by any scheme. A server that is sent another Host may still put
// its own port after that name, as nginx does. With the client's port, it is a public URL.
bool IsUpstream(const Url& named, const Url& upstream, std::string_view host) {
  if (named.server.port != upstream.server.port) return false;
  if (named.server.host == upstream.server.host) return true;
  const absl::StatusOr<Url> front =
      Url::Parse(absl::StrCat(named.secure ? "https://" : "http://", host));
  return front.ok() && front->server.host == named.server.host &&
         front->server.port != named.server.port;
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
  if (!named.ok() || !IsUpstream(*named, *sent, host)) return std::string(reference);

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
  // As HTML has it: a delay, a separator, perhaps "url =", and a URL that may be in quotes.
  auto skip = [value](size_t from, std::string_view characters) {
    return std::min(value.find_first_not_of(characters, from), value.size());
  };
  size_t start = skip(0, "0123456789.;, \t");
  if (absl::StartsWithIgnoreCase(value.substr(start), "url")) start = skip(start + 3, "= \t");
  start = skip(start, "'\"");
  const size_t end = std::min(value.find_first_of("'\"", start), value.size());
  return absl::StrCat(value.substr(0, start), PublicUrl(value.substr(start, end - start)),
                      value.substr(end));
}

}  // namespace weft::http::internal
