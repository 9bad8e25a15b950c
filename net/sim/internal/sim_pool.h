// A host's pool and resolver. A job waits, then counts as running, and its function is called when
// its virtual time is up: as a callback of its loop, where waiting is caught as misuse.
//
// A file operation gets a stack of its own, as if it were a thread, so that the rest of the world
// runs between its calls. A program's own job does not, as it may hold a real lock.
//
// Lifetime: it outlives the running of its world.

#ifndef WEFT_NET_SIM_INTERNAL_SIM_POOL_H_
#define WEFT_NET_SIM_INTERNAL_SIM_POOL_H_

#include <map>
#include <memory>
#include <stop_token>

#include "absl/time/time.h"
#include "weft/coro/context.h"
#include "weft/coro/stack.h"
#include "weft/loop/instant.h"
#include "weft/loop/sim/sim_host.h"
#include "weft/net/sim/options.h"
#include "weft/threadpool/executor.h"
#include "weft/threadpool/file_operation.h"

namespace weft::sim::internal {

class SimPool final : public Executor {
 public:
  SimPool(SimHost& host, const HostOptions& options, FileSystem& files, StackPool& stacks);
  ~SimPool() override;

  void StartFileOperation(FileOperation& operation);
  // Suspends the file operation that is running, if one is.
  void Wait(absl::Duration time);
  // When the process dies: ends every job now. Only clean-up still begins.
  void EndAll();

  PoolStats stats() const override;

 private:
  struct Entry {
    Job* job;
    Instant starts;
    Caller caller;
    bool is_file_operation;
    std::stop_source stop;
    // While a file operation is under way.
    Stack stack;
    std::unique_ptr<Context> context;
    Context* home = nullptr;  // Null once it has ended.
  };

  static Context& RunOnOwnStack(void* entry) noexcept;

  int Enqueue(Job& job) override;
  Fate Stop(Job& job, Callback<> dispose) override;
  void PostStep(int64_t id);
  void Step(int64_t id);
  bool Resume(Entry& entry);

  SimHost& host_;
  const HostOptions& options_;
  StackPool& stacks_;
  std::map<int64_t, Entry> jobs_;
  int64_t next_id_ = 0;
  bool starting_file_operation_ = false;
  Entry* running_ = nullptr;  // A file operation.
  PoolStats totals_;
};

}  // namespace weft::sim::internal

#endif  // WEFT_NET_SIM_INTERNAL_SIM_POOL_H_
