// Runs a handler for each connection, on all of the runtime's loops.
//
//   absl::Status Echo(weft::net::TcpStream& stream) { ... }
//   return weft::net::Serve(listener, Echo);
//
// Threads: fibers only. The handler and `on_error` are called concurrently, on several threads.

#ifndef WEFT_NET_SERVE_H_
#define WEFT_NET_SERVE_H_

#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/time/time.h"
#include "weft/coro/cancel.h"
#include "weft/coro/spreader.h"
#include "weft/loop/callback.h"
#include "weft/net/tcp.h"
#include "weft/net/unix.h"
#include "weft/queue/list.h"

namespace weft::net {
namespace internal {
class Shard;
// The enclosing Serve's Spreader. Null outside Serve, and if there is only one loop.
Spreader* CurrentSpreader();
// ReadUnlessDrained, for any kind of read.
absl::StatusOr<size_t> UnlessDrained(absl::FunctionRef<absl::StatusOr<size_t>()> read);
}  // namespace internal

struct ServeOptions {
  // How long handlers may go on once Serve is cancelled.
  absl::Duration grace_period = absl::Seconds(10);
  // With this many open, further clients wait in the listener's backlog. At least 1.
  size_t max_connections = 2'000'000;
  // For handlers' fibers. 0 means the Runtime's default.
  size_t stack_size = 0;
  // Is told of handlers' errors and exceptions, and of trouble accepting, but not of cancellations
  // that the drain caused. It must not throw. By default they go to LogWarning, which is given 20
  // in a burst and then one a second.
  std::function<void(const absl::Status&)> on_error;
  // Gives malloc's free memory back when the load falls. See TrimHeapWhenCalm, in
  // "weft/coro/trim.h".
  bool trim_memory = true;
  // For what is held on clients' behalf: HTTP bodies that are read whole, gRPC and WebSocket
  // messages, and what waits on HTTP/2 streams. See "weft/net/memory_claim.h".
  size_t memory_budget = size_t{256} << 20;
  // When a client waits for want of descriptors, the connections that have been parked longest
  // expire early. The HTTP server always does this.
  bool idle_ones_make_room = false;
};

// Gives each connection to a loop that is not busy, and closes it when `handler` returns. To wait
// between requests without a fiber, see "weft/net/park.h".
//
// Clients that cannot be served yet wait: when there is no memory for a fiber, or when few
// descriptors are left. An eighth of the limit on those, up to 256, is kept for handlers to use.
//
// A handler's failure ends only its own connection, with a reset, so that half a reply cannot pass
// for a whole one. To end cleanly in spite of an error, call CloseWrite or Close first. If it
// returns OK with bytes left in a BufferedStream, they are sent within 10 seconds, or `on_error` is
// told. Where unread input would reset a reply that is still on its way, Serve lingers (see
// "weft/net/linger.h") while the client keeps reading.
//
// Handlers are shielded from the caller's cancellation. When that comes, Serve drains: it closes
// the listener, cancels every CancelOnDrain block, cancels the handlers that are left after the
// grace period, and returns OK once all have ended. If the listener itself fails, Serve drains and
// returns that error.
absl::Status Serve(TcpListener& listener, absl::FunctionRef<absl::Status(TcpStream&)> handler,
                   const ServeOptions& options = {});
absl::Status Serve(UnixListener& listener, absl::FunctionRef<absl::Status(UnixStream&)> handler,
                   const ServeOptions& options = {});

// Marks its block as idle: the waits in it are cancelled as soon as the enclosing Serve drains. Put
// it around the wait for a next request. A handler that returns that cancellation closes cleanly.
// Outside a handler and the fibers that it spawns it does nothing.
class [[nodiscard]] CancelOnDrain {
 public:
  [[nodiscard]] CancelOnDrain();
  ~CancelOnDrain();

 private:
  std::optional<CancelOn> block_;
};

// Reads the start of a next request, as Stream::Read does. Once the enclosing Serve drains, it
// waits only 50 ms more, for one that is already on its way, and then returns 0.
absl::StatusOr<size_t> ReadUnlessDrained(Stream& stream, std::span<char> buffer);

// Calls `callback` once, on this loop, when the enclosing Serve drains or if it has, unless this is
// destroyed first. The callback must not wait. Make and destroy it on one loop.
class OnDrain : private ListNode<> {
 public:
  explicit OnDrain(Callback<> callback);
  ~OnDrain() { Unlink(); }

 private:
  friend class List<OnDrain>;
  friend class internal::Shard;

  const Callback<> callback_;
};

// As LoadShedder::Run (see "weft/coro/load_shedder.h"), with the enclosing Serve's. Outside Serve,
// it just calls `work`.
absl::Status RunOrShed(std::string_view kind, absl::FunctionRef<absl::Status()> work);

// As Spreader::Run (see "weft/coro/spreader.h"), with the enclosing Serve's. So `work` may run on
// another loop, and must use the connection only in ways that allow for that. Outside Serve, it
// just calls `work`.
absl::Status RunOrSpread(size_t kind, absl::FunctionRef<absl::Status()> work,
                         std::string_view detail = {});

// Whether the enclosing Serve is draining or, for a fiber that has outlasted it, has returned.
bool Draining();

// Whether this connection may have spent long in the listener's backlog, so that it is worth asking
// if its client is still there. True outside Serve.
bool MayHaveWaited();

// Tells the enclosing Serve's `on_error` of a failure that does not end the handler. Outside Serve,
// or once that has returned, it is logged.
void ReportError(const absl::Status& error);

}  // namespace weft::net

#endif  // WEFT_NET_SERVE_H_
