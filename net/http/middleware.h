// For middleware: a handler that calls another, and sees or changes what that one sends.
//
//   router.Use([](Request& request, Response& response, Handler next) {
//     return WithHead(request, response, next, [&] { response.headers().Remove("Server"); });
//   });
//
// Each of these calls `next`, and ends the response before it returns. If `next` fails, that is the
// error's reply, which the middleware sees too; the error is still returned. To only add a header
// or check credentials, middleware needs none of them.
//
// Threads: fibers only. Edits and filters run on the loop of the outermost middleware that has one,
// and so do decoders.

#ifndef WEFT_NET_HTTP_MIDDLEWARE_H_
#define WEFT_NET_HTTP_MIDDLEWARE_H_

#include <cstddef>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "weft/net/http/content_decoder.h"
#include "weft/net/http/handler.h"

namespace weft::http {

// Calls `edit` just before the status and headers are sent.
absl::Status WithHead(Request& request, Response& response, Handler next,
                      absl::FunctionRef<void()> edit);

// Holds the whole response back, and lets `edit` change its status, headers and body. A body over
// `max_size` is an error, so keep it off routes that stream. An upgrade passes by.
absl::Status WithBody(Request& request, Response& response, Handler next,
                      absl::FunctionRef<void(std::string& body)> edit,
                      size_t max_size = size_t{16} << 20);

// Passes the response through `filter`, piece by piece.
absl::Status WithFilter(Request& request, Response& response, Handler next, ResponseFilter& filter);

// For a request whose Content-Encoding is the decoder's: `next` reads the decoded body, and sees no
// Content-Encoding or Content-Length. Unlike those above, it does not end the response.
absl::Status WithDecoder(Request& request, Response& response, Handler next,
                         const ContentDecoder& decoder);

}  // namespace weft::http

#endif  // WEFT_NET_HTTP_MIDDLEWARE_H_
