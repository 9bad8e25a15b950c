#include "weft/net/http/internal/proxy_paths.h"

#include <algorithm>
#include <cstddef>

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

// Whether `named` is the upstream. A server that is sent another Host may still add its own port to
// that name, as nginx does.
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
  std::string path(reference.substr(0, path_end));
  const bool is_path = path.starts_with('/') && !path.starts_with("//");
  if (!is_path) {
    // A relative reference needs no change.
    if (!absl::StrContains(path, "//")) return std::string(reference);
    const absl::StatusOr<Url> upstream = Url::Parse(url);
    const absl::StatusOr<Url> named = upstream.ok() ? upstream->Resolve(path) : upstream;
    if (!named.ok() || !IsUpstream(*named, *upstream, host)) return std::string(reference);
    path = named->target;
  }
  // An upstream that knows where it is mounted gives public paths already.
  const bool is_public = is_path && !stripped.empty() && AfterPrefix(path, stripped) &&
                         (base.empty() || !AfterPrefix(path, base));
  const std::optional<std::string_view> rest = AfterPrefix(path, base);
  if (rest && !is_public) path = absl::StrCat(stripped, *rest);
  if (path.empty()) path = "/";
  return absl::StrCat(SafePath(path), reference.substr(path_end));
}

}  // namespace weft::http::internal
