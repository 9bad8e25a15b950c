// Maps a reverse proxy's paths to its upstream's, and the upstream's URLs back.

#ifndef WEFT_NET_HTTP_INTERNAL_SERVER_PROXY_PATHS_H_
#define WEFT_NET_HTTP_INTERNAL_SERVER_PROXY_PATHS_H_

#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "weft/net/http/request.h"
#include "weft/net/http/url.h"

namespace weft::http::internal {

// What follows `prefix` in `path`, if the path begins with those whole segments. As in a Router,
// segments are compared once they are decoded. `prefix` is empty, or like "/a/b".
std::optional<std::string_view> AfterPrefix(std::string_view path, std::string_view prefix);

// Gives 400 if an upstream could read the path as leaving the part that the route exposes.
absl::Status CheckProxiedPath(const Request& request);

// `path`, in a spelling whose start no URL parser takes for a host.
std::string SafePath(std::string_view path);

// How one request was passed on.
struct Mount {
  // What the client should be given for a URL in the upstream's reply, such as its Location.
  std::string PublicUrl(std::string_view reference) const;
  // The same for the value of a Refresh header, such as "5; url=/next".
  std::string PublicRefresh(std::string_view value) const;

  std::string_view url;       // That the request was sent to.
  std::string_view host;      // Its Host header, if that is not the URL's.
  std::string_view base;      // The path that was put before the request's.
  std::string_view stripped;  // The prefix that was taken off the request's path.
};

}  // namespace weft::http::internal

#endif  // WEFT_NET_HTTP_INTERNAL_SERVER_PROXY_PATHS_H_
