// The work of the uneven service, for its server and for the loads that check its replies.

#ifndef WEFT_TOOLS_BENCH_SERVERS_UNEVEN_WORK_H_
#define WEFT_TOOLS_BENCH_SERVERS_UNEVEN_WORK_H_

#include <cstdint>

namespace weft::bench {

// Steps of xorshift. Each needs the one before, so C++ and Go take the same time over them.
inline uint64_t Compute(uint64_t steps) {
  uint64_t state = 88172645463325252;
  for (; steps > 0; --steps) {
    state ^= state << 13;
    state ^= state >> 7;
    state ^= state << 17;
  }
  return state;
}

}  // namespace weft::bench

#endif  // WEFT_TOOLS_BENCH_SERVERS_UNEVEN_WORK_H_
