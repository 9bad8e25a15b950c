// One run of a test, with its failed expectations held back so that a report can come before them.

#ifndef WEFT_NET_SIM_INTERNAL_SEARCH_TRIAL_H_
#define WEFT_NET_SIM_INTERNAL_SEARCH_TRIAL_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/time/time.h"
#include "gtest/gtest.h"
#include "weft/net/sim/internal/engine.h"
#include "weft/net/sim/simulation.h"

namespace weft::sim::internal {

using Test = absl::FunctionRef<absl::Status(Simulation&)>;

struct Outcome {
  bool failed() const { return !status.ok() || !expectations.empty(); }

  Scenario scenario;
  absl::Status status;
  std::vector<::testing::TestPartResult> expectations;  // Those that failed.
  std::optional<std::string> skipped;                   // Why, if the test said GTEST_SKIP.
  std::vector<Fault> faults;
  States states;
  uint64_t excused_exits = 0;
  uint64_t digest = 0;
  absl::Duration elapsed;
  // Only where asked for.
  std::string trace;
  std::string timeline;
};

// While one exists, an abort or a sanitizer's report in a run is followed by its seed and faults.
class Trial {
 public:
  enum class Record : uint8_t { kNothing, kIfFailed, kAlways };

  Trial(Test test, const Options& options);
  Trial(const Trial&) = delete;
  ~Trial();

  Outcome Run(const Scenario& scenario, Record record = Record::kNothing,
              absl::Duration time_limit = absl::InfiniteDuration()) const;

 private:
  const Test test_;
  const Options options_;
};

}  // namespace weft::sim::internal

#endif  // WEFT_NET_SIM_INTERNAL_SEARCH_TRIAL_H_
