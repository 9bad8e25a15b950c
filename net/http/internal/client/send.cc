#include "weft/net/http/internal/client/send.h"

#include <algorithm>
#include <cstddef>
#include <memory>
#include <span>
#include <utility>

#include "weft/coro/fiber.h"
#include "weft/coro/per_loop.h"
#include "weft/coro/status.h"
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

// The stream is driven from the connection's loop, and the caller's functions still run on its own.
Attempt OverAnotherLoopsHttp2(Lease lease, const Url& url, const Call& call,
                              absl::Duration io_timeout, Receiver receive) {
  const size_t own_loop = CurrentLoopIndex();
  Call relayed = call;
  if (call.body_source) {
    relayed.body_source = [&](std::span<char> buffer) {
      return CallOn(own_loop, [&] { return call.body_source(buffer); });
    };
  }
  if (call.on_interim) {
    relayed.on_interim = [&](int status, const Headers& headers) {
      CallOn(own_loop, [&] { call.on_interim(status, headers); }).IgnoreError();
    };
  }
  auto receive_at_home = [&](Exchange& exchange) {
    return CallOn(own_loop, [&] { return receive(exchange); });
  };
  Attempt attempt;
  const absl::Status visited = CallOn(lease.loop_index(), [&] {
    attempt = OverHttp2(std::move(lease), url, relayed, io_timeout, receive_at_home);
  });
  attempt.status.Update(visited);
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
