// Runs blocking work away from a loop, and reports back on it.
//
//   pool.Submit(loop, work_, weft::Lane::kFast,
//               [this](const std::stop_token&) { digest_ = Hash(data_); },  // On a pool thread.
//               [this](int error) { OnHashed(error); });                    // On `loop`.
//
// ThreadPool is the real executor. The interface exists so that a simulation can stand in for it.
//
// Threads: any number of loops may share one. All calls for one Work are made on its loop's thread.
// Lifetime: an executor outlives all work that is not abandoned.

#ifndef WEFT_THREADPOOL_EXECUTOR_H_
#define WEFT_THREADPOOL_EXECUTOR_H_

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <stop_token>
#include <utility>

#include "absl/time/time.h"
#include "weft/loop/callback.h"
#include "weft/loop/loop.h"
#include "weft/queue/inbox.h"
#include "weft/queue/list.h"
#include "weft/threadpool/file_system.h"
#include "weft/threadpool/resolver.h"

namespace weft {

// The error of work that was refused: the queue is full or too slow, or no thread could start.
inline constexpr int kOverloaded = EAGAIN;

enum class Lane : uint8_t {
  kFast,
  // For work that may wait on something far away. It holds at most half the threads, rounded up.
  kSlow,
  // The fast lane, for work that must happen, such as a close. Never refused or cancelled.
  kCleanup,
};

struct LaneStats {
  size_t queued = 0;
  size_t running = 0;
  absl::Duration oldest_wait;  // Of the work that is queued now.
  // Since the pool was made.
  uint64_t started = 0;
  uint64_t cancelled = 0;
  uint64_t overloaded = 0;
  absl::Duration total_wait;  // Of the work that has started.
};

struct PoolStats {
  size_t threads = 0;
  size_t idle_threads = 0;
  LaneStats fast;  // Includes clean-up work.
  LaneStats slow;
};

class Executor;

// What an executor sees of a Work.
struct Job : ListNode<>, InboxNode {
  // Fixed from Submit until completion.
  Lane lane = Lane::kFast;
  Callback<const std::stop_token&> run;

  // The executor's, guarded as it sees fit.
  void* worker = nullptr;
  int64_t queued_at = 0;
  Callback<> dispose;  // Set once abandoned.

  // The loop thread's, except that Executor::Complete posts `task`.
  Executor* executor = nullptr;
  Loop* loop = nullptr;
  std::optional<Loop::Hold> hold;
  Callback<int> done;
  Task task;
};

// The memory of one piece of work. It stays in place from Submit until `done` or `dispose` begins,
// and either may destroy or resubmit it. Destroying it earlier stops the program.
class Work {
 public:
  Work() = default;
  ~Work() { WEFT_REQUIRE(!pending(), "pool work cannot be destroyed before it completes"); }

  // True from Submit until `done` begins or it is abandoned.
  bool pending() const { return job_.hold.has_value(); }

  // Queued work completes with ECANCELED and never runs. Running work is asked to stop through its
  // token, and completes with 0. Does nothing unless the work is pending.
  void Cancel();

  // Cancels pending work that owns all the memory it uses, and stops waiting for it. `done` never
  // runs and the loop is not touched again. `dispose` runs once the work is no longer in use: in
  // this call, or later on a pool thread. Abandoned work holds up neither shutdown nor exit.
  void Abandon(Callback<> dispose);

 private:
  friend class Executor;

  Job job_;
};

class Executor {
 public:
  virtual ~Executor() = default;

  // Calls `run` on another thread, then `done` on `loop`, with 0. If `run` is never called, `done`
  // gets ECANCELED or kOverloaded. `done` runs exactly once and never inside this call. The token
  // is good only until `run` returns.
  void Submit(Loop& loop, Work& work, Lane lane, Callback<const std::stop_token&> run,
              Callback<int> done);

  // Any thread.
  virtual PoolStats stats() const = 0;

  // The blocking calls that file and look-up requests make. Any thread. They are defined in
  // //threadpool:files and //threadpool:resolver, so that a pool alone links neither.
  FileSystem& files() const;
  std::shared_ptr<Resolver> resolver() const;

 protected:
  // Null means the real one.
  Executor(FileSystem* files, std::shared_ptr<Resolver> resolver)
      : files_(files), resolver_(std::move(resolver)) {}

  // What became of a job that was asked to stop.
  enum class Fate : uint8_t {
    kRemoved,    // It will not run, and the executor has let go of it.
    kContinues,  // It runs to its end. Then the executor calls `dispose` if set, else Complete.
    kCompleted,  // Complete has been called, or is about to be.
  };

  // Takes the job and returns 0, or returns why not.
  virtual int Enqueue(Job& job) = 0;
  // If the job continues, stores `dispose` in it.
  virtual Fate Stop(Job& job, Callback<> dispose) = 0;

  // Hands a job back to its loop. The executor's last touch of it. Any thread.
  static void Complete(Job& job, int error);

 private:
  friend class Work;

  FileSystem* const files_;
  const std::shared_ptr<Resolver> resolver_;
};

}  // namespace weft

#endif  // WEFT_THREADPOOL_EXECUTOR_H_
