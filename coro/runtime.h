// The loops that fibers run on, one for each core, and the thread pool that they share.
//
//   absl::Status status = weft::Runtime::Run({}, [] { return DoEverything(); });
//
// A whole program is simpler with RunMain, in "weft/coro/run_main.h". For a program with threads of
// its own, see "weft/coro/background_runtime.h".
//
// Threads: accessors may be used from any thread.

#ifndef WEFT_CORO_RUNTIME_H_
#define WEFT_CORO_RUNTIME_H_

#include <cstddef>
#include <memory>
#include <source_location>
#include <string_view>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/types/span.h"
#include "weft/coro/stack.h"
#include "weft/loop/loop.h"
#include "weft/loop/options.h"
#include "weft/threadpool/executor.h"
#include "weft/threadpool/thread_pool.h"

namespace weft {

class Runtime;
class Scope;

namespace internal {
class Offers;
class RuntimeLoop;
RuntimeLoop& LoopOf(const Runtime& runtime, size_t index);
}  // namespace internal

inline constexpr size_t kMaxLoops = 1024;

struct RuntimeOptions {
  // 0 means one for each core that the process may use, by affinity and cgroup quota.
  size_t loops = 0;
  // With an automatic choice, each loop falls back to epoll by itself.
  LoopOptions loop;
  ThreadPoolOptions pool;
  // For fibers that do not ask for another size.
  size_t stack_size = kDefaultStackSize;
  // Spawn fails beyond this.
  size_t max_fibers_per_loop = 2'000'000;
  // Keeps loop n on the nth core that the process may use. The pool's threads stay free.
  bool pin_loops = false;
  // A fiber that holds its loop for this long (up to half as long again) is reported on standard
  // error, with its backtrace, while it still does. The report is made by a SIGURG handler on that
  // thread, so a blocking sleep or poll that the fiber is in fails with EINTR.
  absl::Duration stall_threshold = absl::InfiniteDuration();
  // A fiber that blocks its loop's thread on a lock for this long is reported on standard error,
  // with its backtrace and the likely cause. Other blocking calls are left alone. It takes a
  // thread, which sleeps while the loops do, and unblocks SIGURG on the loops' threads. Infinite
  // turns all that off.
  absl::Duration deadlock_threshold = absl::Seconds(2);
  // Within about five seconds, gives back stacks that have fallen out of use, and the pages that a
  // waiting fiber has returned from. Only a runtime that Run makes does so.
  bool release_idle_stacks = true;
};

// Replaces first in, first out as the order in which ready fibers run.
class ReadyOrder {
 public:
  virtual ~ReadyOrder() = default;
  // Which of the `ready` fibers is next, counting from the oldest.
  virtual size_t Pick(size_t ready) = 0;
};

class Runtime {
 public:
  // Runs `main` in a fiber, and returns its status or rethrows its exception once it has ended. The
  // calling thread is loop 0, and other loops get threads of their own. Not from a fiber.
  static absl::Status Run(const RuntimeOptions& options, absl::FunctionRef<absl::Status()> main,
                          std::source_location site = std::source_location::current());

  // The calling fiber's.
  static Runtime& Current();

  // A runtime over parts that the caller makes and runs, as a simulation does. They outlive it, and
  // no loop may be in a turn when it is destroyed.
  Runtime(RuntimeOptions options, absl::Span<Loop* const> loops, Executor& pool,
          ReadyOrder* order = nullptr, StackPool* stacks = nullptr);
  ~Runtime();

  // Starts `main` on loop 0 of such a runtime, from that loop's thread. The runtime outlives it.
  absl::Status StartMain(absl::AnyInvocable<void() noexcept> main,
                         std::source_location site = std::source_location::current());
  // Whether that `main`, or a daemon, has yet to end. Ask on loop 0's thread.
  bool running() const { return running_; }
  // StartMain, and turns that loop for as long as it is running.
  absl::Status RunOnFirstLoop(absl::FunctionRef<absl::Status()> main,
                              std::source_location site = std::source_location::current());
  // For a simulated crash. From each loop's next turn on, every fiber is cancelled and no Shield
  // holds. Only a wait for a Mutex goes on.
  void CancelThroughShields();

  // Starts a fiber on the caller's loop that may outlive the caller, such as the reader of a
  // connection that many share. It owns what it uses, and inherits no timeout or fiber-local value.
  // Once `main` has returned it is cancelled, and waited for. What it throws is logged.
  absl::Status SpawnDaemon(std::string_view name, absl::AnyInvocable<void()> function,
                           std::source_location site = std::source_location::current());

  const RuntimeOptions& options() const { return options_; }
  size_t loop_count() const { return loops_.size(); }
  Loop& loop(size_t index) const;
  // The share of the last 50 ms for which fibers had that loop, or 2 while they are holding it.
  double LoadOf(size_t index, Instant now) const;
  // Whether, in the last two seconds, a fiber that was spawned for kAnyLoop has held that loop for
  // a millisecond or more. More such work is likely to follow, so quick work does better elsewhere.
  bool DoesLongWork(size_t index, Instant now) const;
  Executor& pool() const { return pool_; }

 private:
  friend internal::RuntimeLoop& internal::LoopOf(const Runtime& runtime, size_t index);

  const RuntimeOptions options_;
  Executor& pool_;
  StackPool own_stacks_;
  bool running_ = false;
  Scope* daemons_ = nullptr;  // Around `main`.
  const std::unique_ptr<internal::Offers> offers_;
  std::vector<std::unique_ptr<internal::RuntimeLoop>> loops_;
};

}  // namespace weft

#endif  // WEFT_CORO_RUNTIME_H_
