// Cheap and costly requests for servers/uneven.cc and its peer, which come at random whatever the
// replies do. It shares no code with Weft, and checks every reply. It sleeps between requests,
// since the server needs both cores.

#ifndef WEFT_TOOLS_BENCH_UNEVEN_LOAD_H_
#define WEFT_TOOLS_BENCH_UNEVEN_LOAD_H_

#include <cstdint>

#include "weft/tools/bench/experiment.h"

namespace weft::bench {

struct UnevenLoad {
  // HTTP/1.1 has a pool of 48 connections, and the others have one.
  enum class Protocol : uint8_t { kHttp1, kHttp2, kGrpc };

  Protocol protocol = Protocol::kHttp1;
  bool tls = false;
  bool one_route = false;
  // Requests a second. If both are 0, it keeps 32 costly requests in flight.
  double cheap_rate = 0;
  double costly_rate = 0;
  uint64_t costly_steps = 0;
};

// `p90` and `p99` are the cheap requests', and `time` is the costly ones' median, each from when
// the request was due. With no rates, `time` is the interval between replies. The first fifth is
// not counted.
Sample Apply(const UnevenLoad& load, uint16_t port, double seconds);

}  // namespace weft::bench

#endif  // WEFT_TOOLS_BENCH_UNEVEN_LOAD_H_
