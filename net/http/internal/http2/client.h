// The client's end of an HTTP/2 connection, and of its streams. A daemon of the Runtime runs the
// connection, which lasts until either end closes it.
//
// Threads: the loop that started it. Any thread may release it.

#ifndef WEFT_NET_HTTP_INTERNAL_HTTP2_CLIENT_H_
#define WEFT_NET_HTTP_INTERNAL_HTTP2_CLIENT_H_

#include <functional>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "weft/coro/cancel.h"
#include "weft/coro/stream.h"
#include "weft/coro/support/condition.h"
#include "weft/net/http/headers.h"
#include "weft/net/http/internal/http2/connection.h"
#include "weft/net/http/internal/http2/stream.h"

namespace weft::http::internal {

class Http2Client final : public Http2Session {
 public:
  // Returns once the server's SETTINGS have come. Cancelling `closer` ends the connection.
  // `on_change` is told when it may have gained room or stopped taking requests, and must not wait.
  static absl::StatusOr<std::shared_ptr<Http2Client>> Start(std::shared_ptr<Stream> socket,
                                                            Http2Settings settings,
                                                            const CancelHandle& closer,
                                                            std::function<void()> on_change = {});

  Http2Client(Stream& socket, const Http2Settings& settings) : Http2Session(socket, settings) {}

 private:
  void OnChange() override;

  support::Condition changed_;
  std::function<void()> on_change_;
};

// Http2Session::SendRequest opens it. Destroying it resets it, unless it is over.
class Http2Request : public Http2Stream {
 public:
  struct Interim {
    int status;
    Headers headers;
  };

  Http2Request() = default;
  ~Http2Request() override { Reset(Http2Error::kCancel); }

  // 1xx replies, for the caller to take.
  std::vector<Interim> interim;

 private:
  void OnHead() override;

  int interim_count_ = 0;
};

}  // namespace weft::http::internal

#endif  // WEFT_NET_HTTP_INTERNAL_HTTP2_CLIENT_H_
