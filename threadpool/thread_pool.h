// Threads for work that blocks. "weft/threadpool/executor.h" says how to submit and cancel.
//
// Threads start on demand, up to a limit, and retire when idle. They block all signals except
// faults, and may use the cores that the pool's maker could. The fast and slow lanes take turns,
// and each is first in, first out. A run of very quick jobs shares one thread, so the job after the
// first one that blocks may wait about 200 us for another.
//
// Threads: any. One pool can serve many loops.
// Lifetime: destroying it while work is pending stops the program. The destructor gives abandoned
// clean-up work a second to finish, and does not wait for other abandoned work.

#ifndef WEFT_THREADPOOL_THREAD_POOL_H_
#define WEFT_THREADPOOL_THREAD_POOL_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "absl/time/time.h"
#include "weft/loop/support/origin.h"
#include "weft/threadpool/executor.h"

namespace weft {

struct ThreadPoolOptions {
  // 0 means twice the available cores, and at least 16. A limit of 1 is raised to 2, so that slow
  // work always leaves a thread.
  size_t max_threads = 0;
  absl::Duration idle_timeout = absl::Seconds(10);
  // For each lane. Work beyond it completes with kOverloaded.
  size_t max_queued = 65536;
  // Work that has waited longer completes with kOverloaded instead of running, and so does new
  // work while its lane is that far behind.
  absl::Duration max_queue_delay = absl::InfiniteDuration();
  // Of the threads, as ps and debuggers show them. Linux keeps 15 bytes.
  std::string name = "weft-pool";
  // Stand-ins for tests. Null means the real one. `files` outlives the pool's threads.
  FileSystem* files = nullptr;
  std::shared_ptr<Resolver> resolver;
};

class ThreadPool final : public Executor {
 public:
  explicit ThreadPool(ThreadPoolOptions options = {});
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool() override;

  size_t max_threads() const;
  PoolStats stats() const override;

 private:
  class State;

  int Enqueue(Job& job) override;
  Fate Stop(Job& job, Callback<> dispose) override;

  // Shared with the threads, since one that runs abandoned work may outlive the pool.
  const std::shared_ptr<State> state_;
  const support::Origin origin_;
};

}  // namespace weft

#endif  // WEFT_THREADPOOL_THREAD_POOL_H_
