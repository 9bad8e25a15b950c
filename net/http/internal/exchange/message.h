// What has been received of a request or a reply, apart from its body, in any version of HTTP.

#ifndef WEFT_NET_HTTP_INTERNAL_EXCHANGE_MESSAGE_H_
#define WEFT_NET_HTTP_INTERNAL_EXCHANGE_MESSAGE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "weft/net/http/headers.h"

namespace weft::http::internal {

// Why a message is refused, with the status that a server answers. Nothing can follow it.
struct Refusal {
  int status;
  std::string reason;
};

struct Message {
  std::string method;  // Of a request.
  std::string target;
  int status = 0;  // Of a reply.
  bool http2 = false;
  int minor_version = 1;
  Headers headers;
  std::optional<uint64_t> content_length;   // Empty if the length of the body is not known.
  std::optional<uint64_t> declared_length;  // Of a reply, even if it has no body.
  bool keep_alive = false;
  bool expects_continue = false;

  bool head_done = false;
  bool done = false;  // The body has ended, and `trailers` is complete.
  Headers trailers;
  std::optional<Refusal> refusal;

  std::string_view version() const {
    return http2 ? "HTTP/2.0" : minor_version == 1 ? "HTTP/1.1" : "HTTP/1.0";
  }

  // Keeps the memory for the next one.
  void Clear() {
    method.clear();
    target.clear();
    headers.Clear();
    trailers.Clear();
    minor_version = 1;
    content_length = declared_length = std::nullopt;
    keep_alive = expects_continue = head_done = done = false;
  }
};

}  // namespace weft::http::internal

#endif  // WEFT_NET_HTTP_INTERNAL_EXCHANGE_MESSAGE_H_
