// A closed-loop load on loopback that shares no code with Weft, and checks every reply.
//
// It polls without sleeping, so that no server pays for waking it. On two cores it is about as busy
// as the server, so the figure to compare is the server's CPU time, not requests a second.

#ifndef WEFT_TOOLS_BENCH_LOAD_H_
#define WEFT_TOOLS_BENCH_LOAD_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "weft/tools/bench/experiment.h"
#include "weft/tools/bench/server.h"

namespace weft::bench {

// Bodies and messages repeat this.
std::string_view Pattern();

struct Load {
  int connections = 256;
  // The size of each echo message, or of each HTTP body.
  size_t size = 512;
  // For HTTP. Requests take these in turn.
  std::vector<std::string> paths;
  // An HTTP body that is not the pattern.
  std::string body;
  // How many requests a connection sends at a time.
  int depth = 1;
  bool tls = false;
  // Each request has a new connection.
  bool churn = false;
  // Between a reply and the next request.
  int64_t pause_nanos = 0;
  // The server is a proxy, and the load also plays the echo server behind it.
  bool proxied = false;
  // Each message is a binary frame on a WebSocket at /ws. `size` is from 126 to 65535.
  bool websocket = false;
};

// Connects and warms up. Each turn then starts from rest, lasts at least `seconds` and three
// requests on each connection (one, if they are long), and ends with all of them answered.
Measure Apply(const Load& load, std::unique_ptr<Server> server, double seconds);

}  // namespace weft::bench

#endif  // WEFT_TOOLS_BENCH_LOAD_H_
