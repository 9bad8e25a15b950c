// The ways in which servers read one path. A guard that goes by the route holds only if every
// reading of a request's path leads to the same route.

#ifndef WEFT_NET_HTTP_INTERNAL_SERVER_PATH_READINGS_H_
#define WEFT_NET_HTTP_INTERNAL_SERVER_PATH_READINGS_H_

#include <string>
#include <string_view>
#include <vector>

namespace weft::http::internal {

// Each of these lists begins with `path` itself. The readings are still percent-encoded.

// As a file system reads a decoded path: "%2F" is a slash, and a run of slashes is one.
std::vector<std::string> FileSystemReadings(std::string_view path);

// As some upstream may read it. Besides the above, Java's servlets drop what follows a semicolon in
// a segment, and Windows and WHATWG's URL parser take a backslash for a slash.
std::vector<std::string> UpstreamReadings(std::string_view path);

}  // namespace weft::http::internal

#endif  // WEFT_NET_HTTP_INTERNAL_SERVER_PATH_READINGS_H_
