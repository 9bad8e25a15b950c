// URLs, and percent-encoding.
//
// Threads: any.

#ifndef WEFT_NET_HTTP_URL_H_
#define WEFT_NET_HTTP_URL_H_

#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "weft/net/address.h"

namespace weft::http {

struct Url {
  // "http://" or "https://", a host, and optionally a port, path and query. A fragment is dropped,
  // and spaces and bytes outside ASCII are escaped. A user name or a control character is refused.
  static absl::StatusOr<Url> Parse(std::string_view text);

  // "example.com:8080", without a port that is the scheme's own.
  std::string Authority() const;
  std::string Origin() const { return (secure ? "https://" : "http://") + Authority(); }

  bool secure = false;
  net::HostAndPort server;
  std::string target;  // The path and query. It begins with '/'.
};

// The decoded value of the first `name` in "a=1&b=2", where '+' is a space. Empty if there is none,
// or it is malformed.
std::optional<std::string> QueryParameter(std::string_view query, std::string_view name);

// Empty if a '%' is not followed by two hex digits. A '+' stays as it is. The result may hold any
// byte, '/' and NUL included.
std::optional<std::string> PercentDecode(std::string_view text);

// Escapes every byte but letters, digits, '/' and "-._~".
std::string PercentEncodePath(std::string_view path);

}  // namespace weft::http

#endif  // WEFT_NET_HTTP_URL_H_
