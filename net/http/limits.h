// The limits of an HTTP server.
//
// Threads: a plain value.

#ifndef WEFT_NET_HTTP_LIMITS_H_
#define WEFT_NET_HTTP_LIMITS_H_

#include <cstdint>
#include <optional>

#include "absl/time/time.h"

namespace weft::http {

struct Limits {
  // The request line and header fields together. Over it: 431, or 414 if the line alone is.
  uint32_t max_header_size = 32 << 10;
  // Over it: 413.
  uint64_t max_body_size = 16 << 20;
  // For the first byte of a request. After it, the connection is closed.
  absl::Duration idle_timeout = absl::Seconds(60);
  // From then until the end of the header. After it: 408.
  absl::Duration header_timeout = absl::Seconds(10);
  // How long the server waits, in all, for each 4 KiB of a request's body. After it: 408.
  absl::Duration body_timeout = absl::Seconds(30);
  // For each call of the handler, streaming and upgrades included. It then returns
  // DeadlineExceeded, which is answered with 504.
  absl::Duration handler_timeout = absl::InfiniteDuration();
  // For the client to take each 256 KiB of a response. After it, the connection is reset. With
  // HTTP/2 that is the stream, but a route cannot give more time to a client that reads nothing at
  // all.
  absl::Duration write_timeout = absl::Seconds(120);
  // In an overload, answers what cannot be served promptly with 503, and does not call the handler.
  // Each route, or without a Router each path, is a kind of work to "weft/coro/load_shedder.h".
  bool shed_load = false;
  // How many requests an HTTP/2 client may have under way on one connection.
  uint32_t max_streams = 256;

  bool operator==(const Limits&) const = default;
};

// For one route or a group of them. What is set replaces the server's, up or down.
struct RouteLimits {
  std::optional<uint64_t> max_body_size;
  std::optional<absl::Duration> body_timeout;
  std::optional<absl::Duration> handler_timeout;
  std::optional<absl::Duration> write_timeout;
  std::optional<bool> shed_load;
};

}  // namespace weft::http

#endif  // WEFT_NET_HTTP_LIMITS_H_
