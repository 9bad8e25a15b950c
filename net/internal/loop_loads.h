// Which of a runtime's loops suit a connection at one moment.
//
// While some loops do long work, connections keep to the others for as long as those have room.
// Otherwise they keep to the loops that are not much busier than the rest.

#ifndef WEFT_NET_INTERNAL_LOOP_LOADS_H_
#define WEFT_NET_INTERNAL_LOOP_LOADS_H_

#include <cstddef>

#include "weft/coro/runtime.h"
#include "weft/loop/instant.h"

namespace weft::net::internal {

class LoopLoads {
 public:
  LoopLoads(const Runtime& runtime, Instant now);

  bool Suits(size_t loop) const;
  // Whether it is long work, and not load, that decides.
  bool avoids_long_work() const { return avoids_long_work_; }

 private:
  bool IsRefuge(size_t loop) const;

  const Runtime& runtime_;
  const Instant now_;
  double most_load_ = 0;
  bool all_do_long_work_ = false;
  bool avoids_long_work_ = false;
};

}  // namespace weft::net::internal

#endif  // WEFT_NET_INTERNAL_LOOP_LOADS_H_
