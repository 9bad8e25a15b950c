// The faults of one run. Each has a name that does not depend on the others, so that a later run of
// the same seed can leave any of them out.

#ifndef WEFT_NET_SIM_INTERNAL_FAULTS_H_
#define WEFT_NET_SIM_INTERNAL_FAULTS_H_

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "weft/loop/sim/world.h"

namespace weft::sim::internal {

// Everything that decides a run.
struct Scenario {
  // "17", or "17:2:m3,t1" with a variation and the only faults. Empty if `text` is neither.
  static std::optional<Scenario> Parse(std::string_view text);
  std::string ToString() const;

  uint64_t seed = 0;
  uint64_t variation = 0;
  std::optional<std::set<std::string>> only;
};

struct Fault {
  bool scripted() const { return name.starts_with('t'); }

  std::string name;
  std::string description;  // Its time, host and kind, then a line for each thing that it lost.
};

class FaultLog {
 public:
  FaultLog(World& world, const Scenario& scenario) : world_(world), scenario_(scenario) {}

  bool Allows(const std::string& name) const {
    return !scenario_.only || scenario_.only->contains(name);
  }
  // The name for the next fault that the test itself asks for, unless that is left out.
  std::optional<std::string> NextScripted();

  // These go to the trace too. A detail belongs to the latest fault.
  void Add(std::string name, const Machine& machine, std::string_view what);
  void AddDetails(const Machine& machine, const std::vector<std::string>& details);

  const std::vector<Fault>& faults() const { return faults_; }

 private:
  World& world_;
  const Scenario& scenario_;
  uint64_t scripted_ = 0;
  std::vector<Fault> faults_;
};

}  // namespace weft::sim::internal

#endif  // WEFT_NET_SIM_INTERNAL_FAULTS_H_
