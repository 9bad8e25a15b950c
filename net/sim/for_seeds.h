// Runs a simulation for many seeds, in a GoogleTest case.
//
// Threads: the test's own.

#ifndef WEFT_NET_SIM_FOR_SEEDS_H_
#define WEFT_NET_SIM_FOR_SEEDS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "weft/net/sim/simulation.h"

namespace weft::sim {

// Calls `test` with a new Simulation for each of the seeds 1 to `count`. It stops at the first that
// fails, by an error, an exception, an EXPECT or a crash, and prints that seed. Unless it crashed,
// `test` is then called again with fewer faults, for up to 30 seconds. The report leads with those
// that matter, and names files with the trace and the timeline. If every seed passes, each state
// that Sometimes or MustReach named must have been reached, and the total of
// Simulation::ExcusedExits is printed unless it is 0.
//
// In the environment:
//   WEFT_SEED=N   runs that seed alone, once. It also takes the longer form that a report gives.
//   WEFT_SEEDS=N  replaces `count`. Seeds past `count` run as in ForSeedsOnEveryCore.
//   WEFT_TRACE=1  prints each run's trace, and with WEFT_SEED writes its files even if it passes.
void ForSeeds(uint64_t count, absl::FunctionRef<absl::Status(Simulation&)> test,
              const Options& options = {});

// The same, in a child process for each core, so what `test` does to variables outside it is lost.
// It reports the same seed. Under TSan there is one process.
void ForSeedsOnEveryCore(uint64_t count, absl::FunctionRef<absl::Status(Simulation&)> test,
                         const Options& options = {});

struct Failure {
  uint64_t seed = 0;
  // The rest describe the run with the fewest faults. A failed EXPECT gives an Unknown error.
  absl::Status status;
  std::vector<std::string> faults;
  std::string replay;  // For WEFT_SEED.
  std::string report;
  std::string trace;
};

// As ForSeeds, for when a failure is what is wanted, as with a planted bug. It fails no test,
// writes no file, and ignores the environment.
std::optional<Failure> FindFailure(uint64_t count,
                                   absl::FunctionRef<absl::Status(Simulation&)> test,
                                   const Options& options = {});

}  // namespace weft::sim

#endif  // WEFT_NET_SIM_FOR_SEEDS_H_
