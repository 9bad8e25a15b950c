// Leaves out faults for as long as the run still fails in the same way.
//
// Leaving one out shifts all that follows, so the rest may miss the moment that they hit before. A
// set of faults therefore gets several tries, each with other delays and orders.

#ifndef WEFT_NET_SIM_INTERNAL_SEARCH_SHRINK_H_
#define WEFT_NET_SIM_INTERNAL_SEARCH_SHRINK_H_

#include "weft/net/sim/internal/search/trial.h"

namespace weft::sim::internal {

// Gives the failure with the fewest faults that it finds, in 3,000 runs or 30 seconds.
Outcome Shrink(const Trial& trial, const Outcome& failure);

}  // namespace weft::sim::internal

#endif  // WEFT_NET_SIM_INTERNAL_SEARCH_SHRINK_H_
