#include "weft/tools/proxy/balancer.h"

#include <algorithm>
#include <cerrno>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "weft/coro/cancel.h"
#include "weft/coro/fiber.h"
#include "weft/coro/status.h"
#include "weft/net/copy.h"
#include "weft/net/serve.h"

namespace weft::tools {

absl::StatusOr<std::vector<net::HostAndPort>> ParseUpstreams(std::string_view list) {
  std::vector<net::HostAndPort> upstreams;
  for (const std::string_view item : absl::StrSplit(list, ',', absl::SkipWhitespace())) {
    const absl::StatusOr<net::HostAndPort> address =
        net::HostAndPort::Parse(absl::StripAsciiWhitespace(item));
    if (!address.ok())
      return absl::InvalidArgumentError(absl::StrCat("--upstream: ", address.status().message()));
    if (address->port == 0)
      return absl::InvalidArgumentError("--upstream: nothing can listen on port 0");
    upstreams.push_back(*address);
  }
  if (upstreams.empty())
    return absl::InvalidArgumentError("--upstream=HOST:PORT[,HOST:PORT...] is required");
  return upstreams;
}

Balancer::Balancer(const std::vector<net::HostAndPort>& upstreams, const BalancerOptions& options)
    : options_(options) {
  const metrics::Family<metrics::Counter> connections(
      "proxy_connections_total", "Connections passed on.", {"index", "upstream"});
  const metrics::Family<metrics::Counter> failures(
      "proxy_connect_failures_total", "Attempts to connect that failed.", {"index", "upstream"});
  for (const net::HostAndPort& address : upstreams) {
    const std::string index = absl::StrCat(upstreams_.size());
    upstreams_.emplace_back(address, connections.With({index, address.ToString()}),
                            failures.With({index, address.ToString()}));
  }
}

// Turns are taken among the healthy only, or the one after a dead one would get a double share.
std::vector<Balancer::Upstream*> Balancer::InOrderOfPreference() {
  std::vector<Upstream*> order;
  std::vector<Upstream*> avoided;
  const Instant now = Now();
  for (Upstream& upstream : upstreams_)
    (now < upstream.avoid_until.load() ? avoided : order).push_back(&upstream);
  const size_t turn = turn_++;
  for (std::vector<Upstream*>* group : {&order, &avoided}) {
    if (!group->empty())
      std::ranges::rotate(*group, group->begin() + static_cast<ptrdiff_t>(turn % group->size()));
  }
  order.insert(order.end(), avoided.begin(), avoided.end());
  return order;
}

absl::StatusOr<net::TcpStream> Balancer::Connect() {
  for (Upstream* upstream : InOrderOfPreference()) {
    absl::StatusOr<net::TcpStream> stream;
    {
      const Timeout timeout(options_.connect_timeout);
      stream = net::TcpStream::Connect(upstream->address);
    }
    if (stream.ok()) {
      upstream->avoid_until = Instant::Past();
      upstream->connections.Add();
      return stream;
    }
    WEFT_RETURN_IF_ERROR(CheckCancelled());
    // The proxy's own shortage says nothing about the upstream.
    if (ErrnoOf(stream.status()) == EMFILE || ErrnoOf(stream.status()) == ENFILE) return stream;
    upstream->failures.Add();
    // Once for each period, not for each client.
    Instant until = upstream->avoid_until;
    if (until <= Now() &&
        upstream->avoid_until.compare_exchange_strong(until, Now() + options_.avoid_for)) {
      net::ReportError(absl::UnavailableError(absl::StrCat(
          "upstream ", upstream->address.ToString(), " is down: ", stream.status().message())));
    }
  }
  return absl::UnavailableError("every upstream is down");
}

absl::Status Balancer::Handle(net::TcpStream& client) {
  absl::StatusOr<net::TcpStream> upstream = Connect();
  if (!upstream.ok()) {
    client.Abort();
    return absl::IsUnavailable(upstream.status()) ? absl::OkStatus() : upstream.status();
  }
  active_.Add(1);
  net::CopyCounts counts;
  // A reset or a timeout has been passed on to both sides, and is theirs to report.
  net::CopyBothWays(client, *upstream, options_.idle_timeout, &counts).IgnoreError();
  to_upstreams_.Add(static_cast<double>(counts.a_to_b));
  to_clients_.Add(static_cast<double>(counts.b_to_a));
  active_.Add(-1);
  return absl::OkStatus();
}

}  // namespace weft::tools
