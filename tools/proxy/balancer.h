// Passes TCP connections to upstream servers in turn.
//
// An upstream that cannot be reached is passed over for the next, and for a while is tried only if
// all the others fail too. Once bytes may have gone to one, a connection is never moved.
//
// Threads: fibers only, any number, on any loops.

#ifndef WEFT_TOOLS_PROXY_BALANCER_H_
#define WEFT_TOOLS_PROXY_BALANCER_H_

#include <atomic>
#include <deque>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "weft/coro/metrics.h"
#include "weft/loop/instant.h"
#include "weft/net/address.h"
#include "weft/net/tcp.h"

namespace weft::tools {

// "HOST:PORT[,HOST:PORT...]".
absl::StatusOr<std::vector<net::HostAndPort>> ParseUpstreams(std::string_view list);

struct BalancerOptions {
  absl::Duration connect_timeout = absl::Seconds(2);
  absl::Duration avoid_for = absl::Seconds(5);
  absl::Duration idle_timeout = absl::Hours(1);
};

class Balancer {
 public:
  struct Upstream {
    const net::HostAndPort address;
    const metrics::Counter connections;
    const metrics::Counter failures;
    std::atomic<Instant> avoid_until;
  };

  explicit Balancer(const std::vector<net::HostAndPort>& upstreams,
                    const BalancerOptions& options = {});

  // A handler for net::Serve. If no upstream can be reached, it resets the client.
  absl::Status Handle(net::TcpStream& client);

 private:
  std::vector<Upstream*> InOrderOfPreference();
  absl::StatusOr<net::TcpStream> Connect();

  const BalancerOptions options_;
  std::deque<Upstream> upstreams_;
  std::atomic<size_t> turn_ = 0;
  const metrics::Gauge active_{"proxy_active_connections", "Connections open now."};
  const metrics::Counter to_upstreams_{"proxy_upstream_bytes_total",
                                       "Bytes to upstreams, on ended connections."};
  const metrics::Counter to_clients_{"proxy_client_bytes_total",
                                     "Bytes to clients, on ended connections."};
};

}  // namespace weft::tools

#endif  // WEFT_TOOLS_PROXY_BALANCER_H_
