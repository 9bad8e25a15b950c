// An HTTP/1.1 client for http and https, with a pool of connections.
//
//   weft::http::Client client;  // One for the whole program.
//   WEFT_ASSIGN_OR_RETURN(weft::http::Reply reply, client.Get("https://example.com/"));
//
// Any status is a result, not an error. Redirects are not followed. Bound a whole call with a
// Timeout; cancelling drops the connection, and the server may or may not have acted.
//
// If the reply comes while the body is still being sent, a status of 300 or more stops the upload.
// After a success that was read whole, the call waits for the upload to end.
//
// A request is sent again, once and on a new connection, only if all of these hold: its method is
// idempotent (GET, HEAD, PUT, DELETE, OPTIONS, TRACE), its body is not streamed, and a connection
// from the pool closed before any byte of a reply came.
//
// Threads: fibers only, any number, on any loops.
// Lifetime: it outlives its calls. Destroying it closes the idle connections.

#ifndef WEFT_NET_HTTP_CLIENT_H_
#define WEFT_NET_HTTP_CLIENT_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "weft/net/http/headers.h"
#include "weft/net/tls/context.h"

namespace weft::http {
namespace internal {
class ClientConnection;
class ConnectionPool;
}  // namespace internal

struct ClientOptions {
  tls::ClientOptions tls;
  // For look-up and connecting together.
  absl::Duration connect_timeout = absl::Seconds(10);
  // For the server to take each 256 KiB of the request, and then for each read of its reply.
  absl::Duration io_timeout = absl::Seconds(60);
  uint32_t max_header_size = 64 << 10;
  // For Get and Fetch. Beyond it: ResourceExhausted.
  size_t max_body_size = size_t{64} << 20;
  // Idle connections are closed by a later call, once they are this old or this many.
  absl::Duration idle_timeout = absl::Seconds(30);
  size_t max_idle_connections = 256;
};

// What it points to lasts until the call returns.
struct Call {
  std::string_view method = "GET";
  std::string_view url;
  // Host is added if it is missing. Those that frame the body are the client's to set.
  std::vector<std::pair<std::string, std::string>> headers;
  std::string_view body;
  // Streams the body instead: it fills the buffer and returns how much, or 0 at the end. Without a
  // `body_length` it is sent chunked. It runs while the reply is read.
  std::function<absl::StatusOr<size_t>(std::span<char>)> body_source;
  std::optional<uint64_t> body_length;
};

struct Reply {
  int status = 0;
  Headers headers;
  std::string body;
};

// A reply whose body is still arriving.
class IncomingReply {
 public:
  int status() const;
  const Headers& headers() const;
  // Of the body that follows, so 0 after a HEAD. Empty if the server did not say.
  std::optional<uint64_t> content_length() const;
  // As Stream::Read. A body that is cut short is an error, never 0.
  absl::StatusOr<size_t> Read(std::span<char> buffer);

 private:
  friend class internal::ClientConnection;

  explicit IncomingReply(internal::ClientConnection& connection) : connection_(connection) {}

  internal::ClientConnection& connection_;
};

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
  const std::unique_ptr<internal::ConnectionPool> pool_;
};

}  // namespace weft::http

#endif  // WEFT_NET_HTTP_CLIENT_H_
