// One request and its reply, as either end sees it, whatever version of HTTP carries it: a head and
// a body each way, trailers, and a scope in which the caller's code runs.
//
// Threads: the home loop, where one fiber may read while another writes. Callers go through `home`.

#ifndef WEFT_NET_HTTP_INTERNAL_EXCHANGE_EXCHANGE_H_
#define WEFT_NET_HTTP_INTERNAL_EXCHANGE_EXCHANGE_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "weft/coro/spreader.h"
#include "weft/coro/stream.h"
#include "weft/coro/support/bound_call.h"
#include "weft/coro/support/home_loop.h"
#include "weft/loop/address.h"
#include "weft/loop/instant.h"
#include "weft/net/http/headers.h"
#include "weft/net/http/internal/exchange/message.h"
#include "weft/net/http/internal/http1/splice.h"
#include "weft/net/http/internal/server/route_metrics.h"
#include "weft/net/http/limits.h"

namespace weft::http::internal {

class Exchange {
 public:
  // What has come from the other end.
  const Message& incoming() const { return *incoming_; }

  // Some of the incoming body, or 0 at its end. Cancelling loses no bytes.
  virtual absl::StatusOr<size_t> Read(std::span<char> buffer) = 0;
  // Part of the outgoing body. `last` is a hint that only End follows.
  virtual absl::Status Write(std::string_view bytes, bool last) = 0;
  virtual absl::Status End(const Headers& trailers) = 0;
  // After a 101: the stream that carries the new protocol. It lasts as long as the exchange.
  virtual absl::StatusOr<Stream*> TakeOver() = 0;
  // Gives up in a way that the other end cannot take for an end, and cancels the scope.
  virtual void Abort() = 0;

  support::HomeLoop home;
  Limits limits;

 protected:
  ~Exchange() = default;

  const Message* incoming_ = nullptr;
};

// What the server's end has besides.
class ServerExchange : public Exchange {
 public:
  // As `home.Run`, for the calls of a handler. Those are what would make it slower on another loop.
  template <typename F>
  std::invoke_result_t<F> AtHome(F function) const {
    const support::BoundCall bound_call;
    return home.Run(function);
  }

  // Calls `answer` in the exchange's scope, which is cancelled if the client leaves.
  virtual void Run(absl::FunctionRef<void()> answer) = 0;

  // A 1xx reply, if the client can take one.
  virtual absl::Status WriteInterim(int status, const Headers& headers) = 0;
  // Tells a client that waits for "100 Continue" to send its body.
  virtual void InviteBody() = 0;
  // Queues the head. `headers` are valid, and do not frame the body.
  virtual void WriteHead(int status, const Headers& headers, std::optional<uint64_t> length,
                         bool close) = 0;
  // Fails if the server has no room for `size` more bytes to wait for the client. HTTP/1.1 has one
  // reply at a time, for which there is always room.
  virtual absl::Status CheckRoom(size_t /*size*/) { return absl::OkStatus(); }
  // Sends the start of `range` without copying it, where that is possible, and skips what it sent.
  virtual absl::Status Splice(FileRange& /*range*/) { return absl::OkStatus(); }
  // Refuses the request's body, and whatever would follow it.
  virtual void Refuse(int status, std::string reason) = 0;
  // After Run: waits until what was written has left the process, and returns whether it is a whole
  // reply.
  virtual bool AwaitSent() = 0;

  virtual const Stream& stream() const = 0;
  virtual const SocketAddress& peer() const = 0;

  Instant arrival;
  // These three are here so that all of a connection's requests use the same memory.
  std::vector<std::pair<std::string_view, std::string>> parameters;  // Of the route.
  Headers reply_headers;
  RouteMetrics metrics;
  // Null if the handler must stay on the connection's loop: when that is the only loop, when the
  // request asks for an upgrade, or when the handler was made for this one connection.
  Spreader* spreader = nullptr;
  std::optional<uint32_t> max_reply_header_size;  // If the client has stated one.
  // The handler gives its body in pieces, and so might never end it.
  bool is_streamed = false;
  bool output_is_claimed = false;  // During a write of bytes that a MemoryClaim counts.
  bool aborted = false;
  // The reply has no body, so the handler was cancelled instead of being left to stream one.
  bool dismissed = false;

 protected:
  ~ServerExchange() = default;
};

// A reply's body is left out for these, and after HEAD.
inline bool HasBody(int status) {
  return status >= 200 && status != 204 && status != 205 && status != 304;
}

}  // namespace weft::http::internal

#endif  // WEFT_NET_HTTP_INTERNAL_EXCHANGE_EXCHANGE_H_
