#include "weft/net/http/internal/client/send.h"

#include <algorithm>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "weft/coro/cancel.h"
#include "weft/coro/channel.h"
#include "weft/coro/fiber.h"
#include "weft/coro/per_loop.h"
#include "weft/coro/scope.h"
#include "weft/coro/status.h"
#include "weft/coro/waiter.h"
#include "weft/net/http/internal/client/http1_client.h"
#include "weft/net/http/internal/client/http2_call.h"
#include "weft/net/pool/place.h"
#include "weft/net/pool/pool.h"

namespace weft::http::internal {
namespace {

using net::pool::Lease;

// How one use of a connection ended.
struct Attempt {
  absl::Status status;
  bool refused = false;  // The server has not acted, and the body can be sent again.
  bool connection_stayed_open = false;
  bool stale = false;  // The connection closed before another byte came.
};

Attempt OverHttp1(Lease lease, const Url& url, const Call& call, Receiver receive) {
  auto& connection = static_cast<Http1Client&>(lease.connection());
  Attempt attempt{.status = connection.Run(url, call, receive)};
  attempt.stale = connection.closed_unanswered();
  if (connection.reusable()) lease.Release(net::pool::Outcome::kServed);
  return attempt;
}

Attempt OverHttp2(Lease lease, const Url& url, const Call& call, absl::Duration io_timeout,
                  Receiver receive) {
  Http2Call stream(call, io_timeout);
  Attempt attempt{.status = stream.Run(std::move(lease), url, receive)};
  attempt.refused =
      absl::IsUnavailable(attempt.status) && stream.unprocessed() && stream.repeatable();
  attempt.connection_stayed_open = stream.connection_stayed_open();
  attempt.stale = stream.connection_was_stale();
  return attempt;
}

// Lets a fiber on another loop have functions called in the fiber that serves this, with that
// fiber's own stack, fiber-local values and timeouts.
class Relay {
 public:
  absl::Status Call(absl::FunctionRef<absl::Status()> function) {
    Job job{function};
    WEFT_RETURN_IF_ERROR(jobs_.Send(&job));
    job.done.WaitUntilWoken([&job] { job.cancel.Cancel(); });
    return job.status;
  }
  void Close() { jobs_.Close(); }

  // Returns after Close, even if it is cancelled.
  void Serve() {
    while (Job* const job = Next()) {
      const absl::Cleanup finish = [job] { job->done.Wake(); };
      const CancelOn block(job->cancel);
      job->status = job->function();
    }
  }

 private:
  struct Job {
    absl::FunctionRef<absl::Status()> function;
    absl::Status status =
        FromDependency(absl::CancelledError());  // Left so if the function throws.
    CancelHandle cancel;
    Waiter done{"the caller's fiber"};
  };

  Job* Next() {
    const Shield shield;
    const std::optional<Job*> job = jobs_.Receive().value_or(std::nullopt);
    return job.value_or(nullptr);
  }

  Channel<Job*> jobs_{0};
};

// The stream is driven from the connection's loop, and the caller's functions run where they would
// with a connection of its own.
Attempt OverAnotherLoopsHttp2(Lease lease, const Url& url, const Call& call,
                              absl::Duration io_timeout, Receiver receive) {
  Relay relay;
  Call relayed = call;
  if (call.body_source) {
    relayed.body_source = [&call, own_loop = CurrentLoopIndex()](std::span<char> buffer) {
      return CallOn(own_loop, [&] { return call.body_source(buffer); });
    };
  }
  if (call.on_interim) {
    relayed.on_interim = [&](int status, const Headers& headers) {
      auto tell = [&] {
        call.on_interim(status, headers);
        return absl::OkStatus();
      };
      relay.Call(tell).IgnoreError();
    };
  }
  auto relayed_receive = [&](Exchange& exchange) {
    return relay.Call([&] { return receive(exchange); });
  };
  Attempt attempt;
  auto drive = [&] {
    const absl::Cleanup close = [&relay] { relay.Close(); };
    attempt = OverHttp2(std::move(lease), url, relayed, io_timeout, relayed_receive);
  };
  const absl::Status spawned = WithScope([&](Scope& scope) {
    WEFT_RETURN_IF_ERROR(scope.Spawn({.name = "HTTP/2 call", .loop = lease.loop_index()}, drive));
    relay.Serve();
    return absl::OkStatus();
  });
  attempt.status.Update(spawned);
  return attempt;
}

Attempt Over(Lease lease, const ClientOptions& options, const Url& url, const Call& call,
             Receiver receive) {
  if (!lease.connection().is_shared()) return OverHttp1(std::move(lease), url, call, receive);
  const absl::Duration io_timeout = call.io_timeout.value_or(options.io_timeout);
  if (lease.loop_index() == CurrentLoopIndex())
    return OverHttp2(std::move(lease), url, call, io_timeout, receive);
  return OverAnotherLoopsHttp2(std::move(lease), url, call, io_timeout, receive);
}

}  // namespace

bool IsIdempotent(std::string_view method) {
  constexpr std::string_view kMethods[] = {"GET", "HEAD", "PUT", "DELETE", "OPTIONS", "TRACE"};
  return std::ranges::find(kMethods, method) != std::end(kMethods);
}

absl::Status SendTo(Origins& origins, const Url& url, const Call& call, Receiver receive,
                    bool& sent) {
  WEFT_RETURN_IF_ERROR(CheckCancelled());
  const ClientOptions& options = origins.options();
  if (options.max_connections_per_host == 0) return InvalidInput("max_connections_per_host is 0");
  const std::shared_ptr<net::pool::Pool> pool = origins.PoolFor(url);
  const bool offers_http2 =
      options.http2 == Http2::kAlways || (options.http2 == Http2::kIfOffered && url.secure);
  net::pool::Place place(*pool);
  place.exclusive = !offers_http2 || !call.upgrade.empty();

  bool may_repeat = !call.body_source && IsIdempotent(call.method);
  for (;;) {
    WEFT_ASSIGN_OR_RETURN(Lease lease, pool->Acquire(place));
    const bool is_new = lease.is_new();
    const Attempt attempt = Over(std::move(lease), options, url, call, receive);
    if (attempt.refused) {
      WEFT_ASSIGN_OR_RETURN(const bool again, place.MayResend(attempt.connection_stayed_open));
      if (again) continue;
      return attempt.status;
    }
    sent = true;
    if (attempt.status.ok() || !attempt.stale || is_new || !may_repeat) return attempt.status;
    may_repeat = false;
    place.DistrustOpenConnections();
  }
}

}  // namespace weft::http::internal
