// Passes TCP connections to upstream servers in turn.
//
// An upstream that cannot be reached is passed over for the next, and for a while is tried only if
// all the others fail too. Once bytes may have gone to one, a connection is never moved.
//
// Threads: fibers only, any number, on any loops.

#ifndef WEFT_TOOLS_PROXY_BALANCER_H_
#define WEFT_TOOLS_PROXY_BALANCER_H_

#include <atomic>
#include <cstdint>
#include <deque>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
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
    std::atomic<Instant> avoid_until;
    std::atomic<uint64_t> connections = 0;
    std::atomic<uint64_t> failures = 0;
  };

  explicit Balancer(const std::vector<net::HostAndPort>& upstreams,
                    const BalancerOptions& options = {});

  // A handler for net::Serve. If no upstream can be reached, it resets the client.
  absl::Status Handle(net::TcpStream& client);

  const std::deque<Upstream>& upstreams() const { return upstreams_; }
  uint64_t active() const { return active_; }
  // Of connections that have ended.
  uint64_t bytes_to_upstreams() const { return to_upstreams_; }
  uint64_t bytes_to_clients() const { return to_clients_; }

 private:
  std::vector<Upstream*> InOrderOfPreference();
  absl::StatusOr<net::TcpStream> Connect();

  const BalancerOptions options_;
  std::deque<Upstream> upstreams_;
  std::atomic<size_t> turn_ = 0;
  std::atomic<uint64_t> active_ = 0;
  std::atomic<uint64_t> to_upstreams_ = 0;
  std::atomic<uint64_t> to_clients_ = 0;
};

}  // namespace weft::tools

#endif  // WEFT_TOOLS_PROXY_BALANCER_H_
