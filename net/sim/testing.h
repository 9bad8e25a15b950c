// What the simulation's own tests of servers share.

#ifndef WEFT_NET_SIM_TESTING_H_
#define WEFT_NET_SIM_TESTING_H_

#include <cstddef>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "weft/coro/fiber.h"
#include "weft/coro/stats.h"
#include "weft/coro/status.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/loop/instant.h"
#include "weft/net/http/server.h"
#include "weft/net/sim/for_seeds.h"
#include "weft/net/tcp.h"

namespace weft::sim {

inline absl::Status ServeHttp(http::Handler handler, const http::ServerOptions& options = {}) {
  WEFT_ASSIGN_OR_RETURN(net::TcpListener listener, net::TcpListener::Bind("0.0.0.0:80"));
  return http::Serve(listener, handler, options);
}

// Virtual time passes with each look at the clock.
inline void Burn(absl::Duration time) {
  for (const Instant end = Now() + time; Now() < end;) {
  }
}

inline size_t FibersOf(const Runtime& runtime) {
  size_t count = 0;
  for (const auto& loop : StatsOf(runtime).loops) count += loop.fibers.alive;
  return count;
}

}  // namespace weft::sim

#endif  // WEFT_NET_SIM_TESTING_H_
