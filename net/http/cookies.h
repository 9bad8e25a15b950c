// Reads and sets cookies.
//
//   std::optional<std::string_view> id = weft::http::GetCookie(request.headers(), "session");
//   WEFT_RETURN_IF_ERROR(weft::http::SetCookie(response, {.name = "session", .value = token}));
//
// Threads: as the headers or the response.

#ifndef WEFT_NET_HTTP_COOKIES_H_
#define WEFT_NET_HTTP_COOKIES_H_

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "weft/net/http/headers.h"
#include "weft/net/http/response.h"

namespace weft::http {

enum class SameSite : uint8_t { kLax, kStrict, kNone };

struct Cookie {
  std::string_view name;
  // Printable ASCII without quotes, semicolons or backslashes. PercentEncodePath makes any text so.
  std::string_view value;
  // It begins with a slash.
  std::string_view path = "/";
  // The site's host name, or a domain above it that the site owns. Only its form is checked.
  std::string_view domain;
  // Empty lasts until the browser closes. Zero deletes the cookie.
  std::optional<absl::Duration> max_age;
  // Set anyway where browsers require it: for SameSite::kNone, and names that begin with
  // "__Host-", "__Http-" or "__Secure-".
  bool secure = false;
  bool http_only = true;
  SameSite same_site = SameSite::kLax;
};

// The first with that name, without any quotes around it. It is a view of `headers`.
std::optional<std::string_view> GetCookie(const Headers& headers, std::string_view name);
// All of them, in order.
std::vector<Header> GetCookies(const Headers& headers);

// Adds a Set-Cookie header. A cookie that a browser would drop or misread is InvalidArgument.
absl::Status SetCookie(Response& response, const Cookie& cookie);

}  // namespace weft::http

#endif  // WEFT_NET_HTTP_COOKIES_H_
