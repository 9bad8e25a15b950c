// The client's end of an HTTP/2 connection, as a pool holds it, and of its streams. A daemon of the
// Runtime runs the connection, since a PING or a GOAWAY must be answered when no caller is waiting.
//
// Threads: the loop that opened the connection.

#ifndef WEFT_NET_HTTP_INTERNAL_HTTP2_CLIENT_H_
#define WEFT_NET_HTTP_INTERNAL_HTTP2_CLIENT_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "weft/coro/stream.h"
#include "weft/net/http/headers.h"
#include "weft/net/http/internal/http2/settings.h"
#include "weft/net/http/internal/http2/stream.h"
#include "weft/net/pool/connection.h"
#include "weft/net/pool/pool.h"

namespace weft::http::internal {

class Http2Client;

// Returns once the server's SETTINGS have come. Destroying the result, on any thread, drains the
// connection.
absl::StatusOr<std::unique_ptr<net::pool::Connection>> StartHttp2(std::shared_ptr<Stream> socket,
                                                                  Http2Settings settings);

// One attempt at a request. Destroying it resets it, unless it is over.
class Http2Request : public Http2Stream {
 public:
  struct Interim {
    int status;
    Headers headers;
  };

  Http2Request() = default;
  ~Http2Request() override { Reset(Http2Error::kCancel); }

  // Opens the stream on a connection that StartHttp2 made, and keeps the `lease` until the stream
  // closes. The rest is as for Http2Engine::SendRequest, and :method comes first. If the connection
  // has begun to close, the stream is left closed and unprocessed.
  void Open(net::pool::Lease lease, absl::Span<const Header> first, const Headers& headers,
            bool last);

  // Once it is closed: whether its connection still took requests then.
  bool connection_stayed_open() const { return connection_stayed_open_; }
  // Once it is closed: whether the server closed the connection without sending a byte after this
  // began.
  bool connection_was_stale() const { return connection_was_stale_; }

  // 1xx replies, for the caller to take.
  std::vector<Interim> interim;

 protected:
  // An override calls this too.
  void OnClose() override;

 private:
  void OnHead(bool ends_stream) override;

  net::pool::Lease lease_;
  const Http2Client* client_ = nullptr;  // Until the stream closes.
  uint64_t receipts_before_ = 0;
  int interim_count_ = 0;
  bool is_head_ = false;
  bool connection_stayed_open_ = false;
  bool connection_was_stale_ = false;
};

}  // namespace weft::http::internal

#endif  // WEFT_NET_HTTP_INTERNAL_HTTP2_CLIENT_H_
