// What a JSON API needs of HTTP. It does not parse JSON: use any library, or the database.
//
//   options.render_error = weft::http::RenderJsonError;
//
// Threads: fibers only, except QuoteJson.

#ifndef WEFT_NET_HTTP_JSON_H_
#define WEFT_NET_HTTP_JSON_H_

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "weft/net/http/error.h"
#include "weft/net/http/request.h"
#include "weft/net/http/response.h"

namespace weft::http {

// `text` as a JSON string, with its quotes. Bytes that are not UTF-8 become U+FFFD.
std::string QuoteJson(std::string_view text);

// The whole body. Unless its Content-Type is JSON's, the error gives 415.
absl::StatusOr<std::string> ReadJson(Request& request);

absl::Status SendJson(Response& response, std::string_view json, int status = 200);

// For ServerOptions::render_error: the status, title and detail of RFC 9457.
absl::Status RenderJsonError(const Request& request, Response& response, const Failure& failure);

}  // namespace weft::http

#endif  // WEFT_NET_HTTP_JSON_H_
