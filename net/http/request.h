// A request, as a server's handler sees it. Its body is read on demand.
//
// Threads: one fiber at a time, on any loop. Another may use the response meanwhile.
// Lifetime: it, and every view that it returns, last until the handler returns.

#ifndef WEFT_NET_HTTP_REQUEST_H_
#define WEFT_NET_HTTP_REQUEST_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "weft/coro/stream.h"
#include "weft/coro/support/home_loop.h"
#include "weft/loop/address.h"
#include "weft/loop/instant.h"
#include "weft/net/http/headers.h"
#include "weft/net/http/internal/exchange/exchange.h"
#include "weft/net/http/limits.h"
#include "weft/net/memory_claim.h"

namespace weft::http {

class Handler;
class Response;
class Router;
struct ContentDecoder;

namespace internal {

class Pipeline;

// A route that a request has taken. Routers that call one another make a chain of these.
struct RouteTaken {
  const Router& router;
  size_t index;
  const RouteTaken* outer;
};

}  // namespace internal

class Request {
 public:
  Request(const Request&) = delete;
  Request& operator=(const Request&) = delete;

  std::string_view method() const { return exchange_.incoming().method; }
  // As it was sent.
  std::string_view target() const { return exchange_.incoming().target; }
  // The target's parts before and after any '?', still percent-encoded. For an absolute URL, the
  // path leaves out the scheme and host, and the Host header holds the URL's.
  std::string_view path() const;
  std::string_view query() const;
  // "HTTP/1.0", "HTTP/1.1" or "HTTP/2.0".
  std::string_view version() const { return exchange_.incoming().version(); }
  // 0 for HTTP/1.0, and otherwise 1.
  int minor_version() const { return exchange_.incoming().minor_version; }
  // With HTTP/2 the names are in lower case. Host is there, and cookies are in one field, as ever.
  const Headers& headers() const { return *headers_; }
  // Empty if the client did not say, or the body is being decompressed.
  std::optional<uint64_t> content_length() const {
    return decoded_ == nullptr ? exchange_.incoming().content_length : std::nullopt;
  }
  // When its header had been read, on the clock of weft::Now.
  Instant arrival() const { return exchange_.arrival; }
  const SocketAddress& peer_address() const { return exchange_.peer(); }
  // The connection, only to ask what is fixed about it, such as its TLS peer. Another loop may be
  // reading or writing it.
  const Stream& stream() const { return exchange_.stream(); }
  // The server's, with those of the route once a Router has chosen one.
  const Limits& limits() const { return exchange_.limits; }
  // The size of the largest header or trailers that an HTTP/2 client says it will take, counting 32
  // more bytes for each field. Empty if it has not said.
  std::optional<uint32_t> max_reply_header_size() const { return exchange_.max_reply_header_size; }

  // The Router's pattern that matched, such as "/users/{id}". Empty if none did.
  std::string_view pattern() const { return pattern_; }
  // What "{name}" matched in that pattern, decoded. Empty if the pattern has no such name.
  std::string_view parameter(std::string_view name) const;

  // For middleware to leave text for the handler and the hooks, such as who the user is. It starts
  // empty, and is never sent.
  Headers& notes() { return notes_; }
  const Headers& notes() const { return notes_; }

  // Reads some of the body into `buffer`, which is not empty, or returns 0 at its end. Cancelling
  // loses no bytes. If the body is malformed, too large or too slow, return the error: the server
  // then answers 400, 413 or 408.
  absl::StatusOr<size_t> Read(std::span<char> buffer);
  // The same without Limits::body_timeout, for a place in the body where the client may pause, such
  // as between the messages of a stream.
  absl::StatusOr<size_t> ReadAfterPause(std::span<char> buffer);
  // The rest of the body, which Limits::max_body_size bounds. Cancelling drops what it had read.
  // Until the handler returns, it counts against net::ServeOptions::memory_budget, as does what
  // ReadToEnd gives from body(). Past that, the error gives 503.
  absl::StatusOr<std::string> ReadAll();
  // Read, as a stream that cannot be written to. Past its limit, ReadToEnd's error gives 413.
  Stream& body();
  // Complete once Read has given 0.
  const Headers& trailers() const { return exchange_.incoming().trailers; }

 private:
  friend class internal::Pipeline;
  friend class Response;
  friend class Router;
  friend absl::Status WithDecoder(Request&, Response&, Handler, const ContentDecoder&);

  explicit Request(internal::ServerExchange& exchange) : exchange_(exchange) {}

  absl::StatusOr<std::string> ReadAllHere();

  internal::ServerExchange& exchange_;
  const Headers* headers_ = &exchange_.incoming().headers;
  Stream* decoded_ = nullptr;
  const support::HomeLoop* decoders_home_ = nullptr;  // Set with `decoded_`.
  std::unique_ptr<Stream> body_;
  net::MemoryClaim claim_;
  bool limits_applied_ = false;
  Headers notes_;
  std::string_view pattern_;
  const internal::RouteTaken* route_ = nullptr;
};

}  // namespace weft::http

#endif  // WEFT_NET_HTTP_REQUEST_H_
