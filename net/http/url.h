// URLs, queries and percent-encoding.
//
// Threads: any.

#ifndef WEFT_NET_HTTP_URL_H_
#define WEFT_NET_HTTP_URL_H_

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "weft/net/address.h"

namespace weft::http {

struct Url {
  // "http://" or "https://", a host, and optionally a port, path and query. A fragment is dropped,
  // and spaces and bytes outside ASCII are escaped. A user name or a control character is refused.
  static absl::StatusOr<Url> Parse(std::string_view text);

  // Where `reference`, such as a Location header, leads from here (RFC 3986).
  absl::StatusOr<Url> Resolve(std::string_view reference) const;

  std::string ToString() const { return Origin() + target; }
  // "example.com:8080", without a port that is the scheme's own.
  std::string Authority() const;
  std::string Origin() const { return (secure ? "https://" : "http://") + Authority(); }

  bool secure = false;
  net::HostAndPort server;
  std::string target;  // The path and query. It begins with '/'.
};

// The decoded fields of a query or a form, in order. Names match exactly.
class Values {
 public:
  using Field = std::pair<std::string, std::string>;

  // From "a=1&b=2", where '+' is a space. As in a browser, a broken escape stays as it is.
  static Values Parse(std::string_view text);

  Values() = default;
  Values(std::initializer_list<Field> fields) : fields_(fields) {}

  // The first with that name.
  std::optional<std::string_view> Get(std::string_view name) const&;
  std::optional<std::string> Get(std::string_view name) const&&;
  std::vector<std::string> GetAll(std::string_view name) const;
  void Add(std::string name, std::string value) {
    fields_.emplace_back(std::move(name), std::move(value));
  }
  // The reverse of Parse.
  std::string Encode() const;

  size_t size() const { return fields_.size(); }
  auto begin() const { return fields_.begin(); }
  auto end() const { return fields_.end(); }

 private:
  std::vector<Field> fields_;
};

// The decoded value of the first `name` in "a=1&b=2", where '+' is a space. Empty if there is none,
// or it is malformed.
std::optional<std::string> QueryParameter(std::string_view query, std::string_view name);

// Empty if a '%' is not followed by two hex digits. A '+' stays as it is. The result may hold any
// byte, '/' and NUL included.
std::optional<std::string> PercentDecode(std::string_view text);

// Whether a decoded path has a "." or ".." between its slashes.
bool HasDotSegment(std::string_view path);

// Escapes every byte but letters, digits, '/' and "-._~".
std::string PercentEncodePath(std::string_view path);

}  // namespace weft::http

#endif  // WEFT_NET_HTTP_URL_H_
