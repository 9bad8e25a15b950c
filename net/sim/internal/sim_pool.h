// A host's pool and resolver. A job waits, then counts as running, and its function is called when
// its virtual time is up: as a callback of its loop, where waiting is caught as misuse.

#ifndef WEFT_NET_SIM_INTERNAL_SIM_POOL_H_
#define WEFT_NET_SIM_INTERNAL_SIM_POOL_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <stop_token>
#include <vector>

#include "weft/loop/sim/sim_host.h"
#include "weft/net/sim/internal/faulty_files.h"
#include "weft/net/sim/simulation.h"
#include "weft/threadpool/executor.h"

namespace weft::sim::internal {

// A base of SimPool, so that the files exist before Executor is given them.
struct PoolFiles {
  FaultyFiles faulty_files;
};

// Lifetime: it outlives the running of its world.
class SimPool final : private PoolFiles, public Executor {
 public:
  SimPool(SimHost& host, const HostOptions& options, const std::vector<FileFault>& faults);
  ~SimPool() override;

  // After a crash: ends every job now. Only clean-up still runs.
  void EndAll();

  PoolStats stats() const override;

 private:
  struct Entry {
    Job* job;
    Instant starts;
    std::stop_source stop;
  };

  int Enqueue(Job& job) override;
  Fate Stop(Job& job, Callback<> dispose) override;
  void PostEnd(int64_t id);
  void End(int64_t id);

  SimHost& host_;
  const HostOptions& options_;
  std::map<int64_t, Entry> jobs_;
  int64_t next_id_ = 0;
  PoolStats totals_;
};

}  // namespace weft::sim::internal

#endif  // WEFT_NET_SIM_INTERNAL_SIM_POOL_H_
