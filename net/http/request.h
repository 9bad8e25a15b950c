// A request, as a server's handler sees it. Its body is read on demand.
//
// Threads: one fiber at a time, for a request and its response together.
// Lifetime: it, and every view that it returns, last until the handler returns.

#ifndef WEFT_NET_HTTP_REQUEST_H_
#define WEFT_NET_HTTP_REQUEST_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "weft/loop/address.h"
#include "weft/net/http/headers.h"
#include "weft/net/http/internal/parser.h"
#include "weft/net/http/internal/wire.h"

namespace weft::http {
namespace internal {
class Connection;
}

class Request {
 public:
  Request(const Request&) = delete;
  Request& operator=(const Request&) = delete;

  std::string_view method() const { return parser_.head().method; }
  // As it was sent.
  std::string_view target() const { return parser_.head().target; }
  // The target's parts before and after any '?', still percent-encoded. For an absolute URL, the
  // path leaves out the scheme and host.
  std::string_view path() const;
  std::string_view query() const;
  // 1 for HTTP/1.1, 0 for HTTP/1.0.
  int minor_version() const { return parser_.head().minor_version; }
  const Headers& headers() const { return parser_.head().headers; }
  // Empty if the body is chunked.
  std::optional<uint64_t> content_length() const { return parser_.head().content_length; }
  const SocketAddress& peer_address() const { return peer_; }
  // The connection, only to ask about.
  const Stream& stream() const { return wire_.stream(); }
  // What "{name}" matched in a Router's pattern, decoded. Empty if the pattern has no such name.
  std::string_view parameter(std::string_view name) const;

  // Reads some of the body into `buffer`, which is not empty, or returns 0 at its end. Cancelling
  // loses no bytes. If the body is malformed, too large or too slow, return the error: the server
  // then answers 400, 413 or 408.
  absl::StatusOr<size_t> Read(std::span<char> buffer);
  // The rest of the body, which Limits::max_body_size bounds. Cancelling drops what it had read.
  absl::StatusOr<std::string> ReadAll();

 private:
  friend class internal::Connection;
  friend class Response;
  friend class Router;

  Request(internal::Wire& wire, internal::RequestParser& parser, const SocketAddress& peer)
      : wire_(wire), parser_(parser), peer_(peer), owes_continue_(parser.head().expects_continue) {}

  absl::Status ReceiveMore();
  // Whether the server can skip the unread body cheaply, and so keep the connection.
  bool CanSkipBody() const;

  internal::Wire& wire_;
  internal::RequestParser& parser_;
  const SocketAddress& peer_;
  std::vector<std::pair<std::string_view, std::string>> parameters_;
  bool owes_continue_;   // The client waits for "100 Continue" before it sends the body.
  size_t progress_ = 0;  // Body bytes, and time spent waiting for them.
  absl::Duration waited_;
};

}  // namespace weft::http

#endif  // WEFT_NET_HTTP_REQUEST_H_
