// How an HTTP client behaves.
//
// Threads: a plain value.

#ifndef WEFT_NET_HTTP_CLIENT_OPTIONS_H_
#define WEFT_NET_HTTP_CLIENT_OPTIONS_H_

#include <cstddef>
#include <cstdint>
#include <optional>

#include "absl/time/time.h"
#include "weft/coro/retry.h"
#include "weft/net/http/content_decoder.h"
#include "weft/net/tls/context.h"

namespace weft::http {

enum class Http2 : uint8_t {
  kIfOffered,  // For https, if the server chooses it by ALPN.
  kNever,
  kAlways,  // For http too, without asking: the server must speak it.
};

struct ClientOptions {
  tls::ClientOptions tls;
  // For look-up and connecting together.
  absl::Duration connect_timeout = absl::Seconds(10);
  // For the server to take each 256 KiB of the request, and then for each read of its reply.
  absl::Duration io_timeout = absl::Seconds(60);
  uint32_t max_header_size = 64 << 10;
  // For Get and Fetch, and for any body that is decoded. Beyond it: ResourceExhausted.
  size_t max_body_size = size_t{64} << 20;
  // Idle connections are closed once they are this old or, for HTTP/1.1, this many. Unless the
  // number is 0, those over it are spared for a second, so that wide bursts reuse them.
  absl::Duration idle_timeout = absl::Seconds(30);
  size_t max_idle_connections = 256;
  // To one scheme, host and port, from all loops together. An HTTP/2 connection carries many calls,
  // and stops counting once it is closing. Calls that find no room wait in order, for as long as
  // their Timeout allows.
  size_t max_connections_per_host = SIZE_MAX;
  // How many redirects a call follows. One more is ResourceExhausted, but 0 makes them plain
  // replies. Another origin gets none of the call's headers except Accept and its kin,
  // Content-Type, Range and User-Agent. A redirect that would need a streamed body again is not
  // followed.
  int max_redirects = 0;
  // Asks for compressed replies, and decodes them, unless a call has its own Accept-Encoding or
  // Range.
  std::optional<ContentDecoder> decoder;
  // `.retry = {}` turns it on. A call that is safe to repeat is then tried again if it fails before
  // its reply, or that is 429, 502, 503 or 504; Retry-After is honoured. Any call is, if it could
  // not connect. Without a `budget` of your own, the client's retries are held to a tenth of its
  // calls.
  RetryOptions retry{.max_attempts = 1};
  // Sends the current trace (see "weft/net/http/trace.h"), unless a call has its own traceparent.
  bool propagate_trace = false;
  // A call that asks for an upgrade uses HTTP/1.1 in any case.
  Http2 http2 = Http2::kIfOffered;
};

}  // namespace weft::http

#endif  // WEFT_NET_HTTP_CLIENT_OPTIONS_H_
