// Gives the requests of one HTTP/2 connection fibers, in the order in which they came.
//
// Handlers that never wait run one after another, on a stack that stays in the cache. While
// requests are queued, a spare fiber is always ready to take the next, so a handler that waits
// holds up none.
//
// Requests stay queued while too much output is waiting, or too many handlers are running. A reset
// frees a stream at once but not its handler, so the limit on handlers is what bounds the work that
// a client can cause by cancelling.
//
// Threads: the connection's loop.

#ifndef WEFT_NET_HTTP_INTERNAL_SERVER_HTTP2_WORKERS_H_
#define WEFT_NET_HTTP_INTERNAL_SERVER_HTTP2_WORKERS_H_

#include <cstddef>

#include "absl/functional/function_ref.h"
#include "weft/coro/scope.h"
#include "weft/coro/support/condition.h"
#include "weft/net/http/internal/http2/holdings.h"
#include "weft/net/http/internal/server/http2_exchange.h"
#include "weft/net/http/server_options.h"
#include "weft/queue/list.h"

namespace weft::http::internal {

class Http2Workers {
 public:
  // All of these outlive it. It outlives the fibers that it spawns in `scope`.
  Http2Workers(Scope& scope, const ServerOptions& options, const Holdings& holdings,
               absl::FunctionRef<void(Http2Exchange&)> answer)
      : scope_(scope), options_(options), holdings_(holdings), answer_(answer) {}

  // Fails if there is no memory for a fiber.
  bool Add(Http2Exchange& exchange);
  void Remove(Http2Exchange& exchange);

  bool has_queue() const { return queued_ > 0; }
  // Whether requests are queued because of the output that is waiting.
  bool holds_back() const { return queued_ > 0 && holdings_.HasTooMuchOutput(); }
  // Has all that are queued answered with 503.
  void RefuseQueued();
  // Has the queue looked at again, in case there is room now.
  void Retry() { room_.NotifyAll(); }

 private:
  void Spawn(size_t due, bool goes_first);
  void Work();
  bool MayStartNext() const;

  Scope& scope_;
  const ServerOptions& options_;
  const Holdings& holdings_;
  const absl::FunctionRef<void(Http2Exchange&)> answer_;
  List<Http2Exchange, Http2Workers> queue_;
  size_t queued_ = 0;
  size_t due_ = 0;  // Fibers that will look at the queue: new ones, and one that waits for room.
  size_t running_ = 0;
  support::Condition room_;
};

}  // namespace weft::http::internal

#endif  // WEFT_NET_HTTP_INTERNAL_SERVER_HTTP2_WORKERS_H_
