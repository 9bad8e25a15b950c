// Runs a simulation for many seeds, in a GoogleTest case.
//
// Threads: the test's own.

#ifndef WEFT_NET_SIM_FOR_SEEDS_H_
#define WEFT_NET_SIM_FOR_SEEDS_H_

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "weft/net/sim/simulation.h"

namespace weft::sim {

// Calls `test` with a new Simulation for each of the seeds 1 to `count`. It stops at the first that
// fails, by an error, an exception, an EXPECT or a crash, and prints that seed.
//
// In the environment, WEFT_SEED=N runs that seed alone, WEFT_SEEDS=N replaces `count`, and
// WEFT_TRACE=1 prints each run's trace.
void ForSeeds(uint64_t count, absl::FunctionRef<absl::Status(Simulation&)> test,
              const Options& options = {});

}  // namespace weft::sim

#endif  // WEFT_NET_SIM_FOR_SEEDS_H_
