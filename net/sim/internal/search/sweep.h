// Runs ranges of seeds until one fails, here or on every core, and shows progress on standard
// error.

#ifndef WEFT_NET_SIM_INTERNAL_SEARCH_SWEEP_H_
#define WEFT_NET_SIM_INTERNAL_SEARCH_SWEEP_H_

#include <cstddef>
#include <cstdint>
#include <optional>

#include "absl/time/clock.h"
#include "weft/net/sim/internal/search/trial.h"

namespace weft::sim::internal {

class Sweep {
 public:
  // `total` is how many seeds there will be in all.
  Sweep(const Trial& trial, uint64_t total, bool prints_traces)
      : trial_(trial), total_(total), prints_traces_(prints_traces) {}

  // Each gives the lowest seed's outcome that failed or was skipped, with its trace.
  std::optional<Outcome> RunOne(const Scenario& scenario);
  std::optional<Outcome> RunHere(uint64_t first, uint64_t last);
  // In child processes, since hosts share globals. What the test does to its own variables is lost.
  std::optional<Outcome> RunOnEveryCore(uint64_t first, uint64_t last);

  const States& states() const { return states_; }
  uint64_t excused_exits() const { return excused_exits_; }

 private:
  struct Shared;

  [[noreturn]] void Work(Shared& shared, size_t worker, uint64_t last, int states_file);
  void Merge(const States& states);
  void ShowProgress(uint64_t done);

  const Trial& trial_;
  const uint64_t total_;
  const bool prints_traces_;
  States states_;
  uint64_t excused_exits_ = 0;
  const absl::Time start_ = absl::Now();
  absl::Time shown_ = start_;
};

}  // namespace weft::sim::internal

#endif  // WEFT_NET_SIM_INTERNAL_SEARCH_SWEEP_H_
