// Percent-encoding, as in the path of a URL.
//
// Threads: any.

#ifndef WEFT_NET_HTTP_URL_H_
#define WEFT_NET_HTTP_URL_H_

#include <optional>
#include <string>
#include <string_view>

namespace weft::http {

// Empty if a '%' is not followed by two hex digits. A '+' stays as it is. The result may hold any
// byte, '/' and NUL included.
std::optional<std::string> PercentDecode(std::string_view text);

// Escapes every byte but letters, digits, '/' and "-._~".
std::string PercentEncodePath(std::string_view path);

}  // namespace weft::http

#endif  // WEFT_NET_HTTP_URL_H_
