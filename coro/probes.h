// Marks that a program leaves in its own code, for a simulation to find bugs with. Outside one,
// each is a test of one thread-local pointer. They need nothing of //net/sim.
//
//   if (weft::FaultPoint("cache miss") || !cache.contains(key)) return Load(key);
//   weft::Sometimes("a torn record is dropped", valid < log.size());
//   WEFT_TRACE("committed ", key, " at ", index);
//
// Threads: any. In a simulation they work in its fibers, callbacks and pool jobs.

#ifndef WEFT_CORO_PROBES_H_
#define WEFT_CORO_PROBES_H_

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"

namespace weft {

// What a simulation implements.
class ProbeListener {
 public:
  // The one whose hosts this thread is running, or null.
  static constinit thread_local ProbeListener* current;

  virtual ~ProbeListener() = default;
  virtual bool OnFaultPoint(std::string_view name) = 0;
  virtual void OnInjectedFailure(const absl::Status& failure) = 0;
  virtual void OnSometimes(std::string_view name, bool reached) = 0;
  virtual void OnTrace(std::string line) = 0;
};

// Whether to take a path that is allowed but rare, such as a failure, a delay or a small batch.
// Always false outside a simulation. In one, each seed turns on some of the names.
[[nodiscard]] inline bool FaultPoint(std::string_view name) {
  return ProbeListener::current != nullptr && ProbeListener::current->OnFaultPoint(name);
}

// A fault point whose rare path is an Unavailable error. A simulated host that exits with this
// error is restarted, where any other would fail the run. Always OK outside a simulation.
absl::Status InjectedFailure(std::string_view name);

// A state that the tests should reach. ForSeeds fails if some seeds came here, and none with
// `reached` true. Simulation::MustReach also covers a mark that no seed comes to.
inline void Sometimes(std::string_view name, bool reached = true) {
  if (ProbeListener::current != nullptr) [[unlikely]]
    ProbeListener::current->OnSometimes(name, reached);
}

}  // namespace weft

// Adds a line to a simulation's trace. The arguments are absl::StrCat's, and are evaluated only
// there.
#define WEFT_TRACE(...)                                                     \
  do {                                                                      \
    if (::weft::ProbeListener::current != nullptr) [[unlikely]]             \
      ::weft::ProbeListener::current->OnTrace(::absl::StrCat(__VA_ARGS__)); \
  } while (false)

#endif  // WEFT_CORO_PROBES_H_
