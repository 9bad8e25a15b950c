// An HTTP/1.1 and HTTP/2 client for http and https, with a pool of connections.
//
//   weft::http::Client client;  // One for the whole program.
//   WEFT_ASSIGN_OR_RETURN(weft::http::Reply reply, client.Get("https://example.com/"));
//
// Any status is a result, not an error. Bound a whole call with a Timeout; cancelling drops the
// connection or the stream, and the server may or may not have acted. It reads whatever reply curl
// or a browser would, but after an irregular one it does not use that connection again.
//
// If the reply comes while the body is still being sent, the upload goes on while the reply is
// read. After a status of 300 or more it then stops. After a success that was read whole, the call
// waits for the upload to end, unless the server has closed the connection and `body_source` has
// paused.
//
// A call is safe to repeat if its body is not streamed, and it has an idempotent method (GET, HEAD,
// PUT, DELETE, OPTIONS, TRACE). Such a call is sent again, once and on a new connection, if one
// from the pool closed before any byte of a reply came. For more, see ClientOptions::retry, to
// which an Idempotency-Key header makes any method safe.
//
// With HTTP/2, the calls of one loop share a connection, and open another when it is full. A call
// that the server has refused unprocessed, as when it drains, is sent again for as long as the
// server takes others, unless its `body_source` has been called.
//
// Threads: fibers only, any number, on any loops.
// Lifetime: it outlives its calls. Destroying it closes the idle connections.

#ifndef WEFT_NET_HTTP_CLIENT_H_
#define WEFT_NET_HTTP_CLIENT_H_

#include <memory>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "weft/net/http/call.h"
#include "weft/net/http/client_options.h"

namespace weft::http {
namespace internal {
class Origins;
}

class Client {
 public:
  // It does no I/O. The system's roots are loaded for the first https URL.
  explicit Client(ClientOptions options = {});
  ~Client();

  absl::StatusOr<Reply> Get(std::string_view url) { return Fetch({.url = url}); }
  absl::StatusOr<Reply> Fetch(const Call& call);

  // Calls `receive` once the reply's header is here, and returns its error. The connection is kept
  // only if it reads the whole body.
  absl::Status Send(const Call& call, absl::FunctionRef<absl::Status(IncomingReply&)> receive);

 private:
  const std::unique_ptr<internal::Origins> origins_;
  RetryBudget retry_budget_;
};

}  // namespace weft::http

#endif  // WEFT_NET_HTTP_CLIENT_H_
