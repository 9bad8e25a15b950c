// An event loop: I/O operations, timers and tasks, with callbacks.
//
//   weft::Result<std::unique_ptr<weft::Loop>> loop = weft::Loop::Create();
//   weft::Timer timer;
//   timer.Start(**loop, absl::Seconds(1), [] { std::puts("tick"); });
//   (*loop)->Run();
//
// Threads: a loop belongs to the thread that created it. Other threads may call only Post and
// stats. Lifetime: it outlives its operations, timers, watchers and holds, and no Post may begin
// once its destruction has. A Post whose task has run may still be returning; the destructor allows
// for it.

#ifndef WEFT_LOOP_LOOP_H_
#define WEFT_LOOP_LOOP_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "absl/functional/any_invocable.h"
#include "weft/loop/backend.h"
#include "weft/loop/callback.h"
#include "weft/loop/counter.h"
#include "weft/loop/host.h"
#include "weft/loop/instant.h"
#include "weft/loop/operation.h"
#include "weft/loop/options.h"
#include "weft/loop/result.h"
#include "weft/loop/support/origin.h"
#include "weft/loop/support/spinner.h"
#include "weft/queue/inbox.h"
#include "weft/queue/list.h"
#include "weft/queue/require.h"
#include "weft/queue/timer_queue.h"

namespace weft {

namespace internal {
class Embedding;
}

// The memory of one Post or Defer. It stays in place, and is not queued again, until its callback
// begins or it is withdrawn.
class Task : private InboxNode, private ListNode<> {
 private:
  friend class Inbox<Task>;
  friend class List<Task>;
  friend class Loop;

  Callback<> run_;
  bool owned_by_loop_ = false;
};

struct LoopStats {
  uint64_t pending_operations = 0;
  // Since the loop was made.
  uint64_t turns = 0;
  uint64_t operations = 0;
  uint64_t posts = 0;
  uint64_t timers = 0;
};

class Loop {
 public:
  // While one exists, Run keeps waiting. It stands for work that will arrive by Post.
  class Hold {
   public:
    explicit Hold(Loop& loop) : loop_(loop) {
      loop_.RequireOwnThread();
      ++loop_.holds_;
    }
    Hold(const Hold&) = delete;
    Hold& operator=(const Hold&) = delete;
    ~Hold() {
      loop_.RequireOwnThread();
      --loop_.holds_;
    }

    Loop& loop() const { return loop_; }

   private:
    Loop& loop_;
  };

  // On failure, `why` (unless null) is given a sentence that names the cause.
  static Result<std::unique_ptr<Loop>> Create(const LoopOptions& options = {},
                                              std::string* why = nullptr);

  // A loop on a back end of the caller's own.
  explicit Loop(std::unique_ptr<Backend> backend);
  // Drops tasks that have not run.
  ~Loop();

  // The loop whose callback this thread is running, or null.
  static Loop* Current() { return current_; }

  // "io_uring", "epoll" or "sim".
  std::string_view backend_name() const { return backend_->name(); }
  // Why io_uring was passed over, when the choice was automatic. Otherwise empty.
  const std::string& fallback_reason() const { return fallback_reason_; }
  // Whether IoRequest::ReadFile and its like work here, as they do on io_uring.
  bool carries_files() const { return backend_->carries_files(); }
  Host& host() const { return backend_->host(); }
  // Reads the clock.
  Instant Now() const { return backend_->Now(); }
  // When a turn next has something to do, unless I/O or a post comes first.
  Instant NextDeadline() const;
  // How many turns the loop has begun.
  uint64_t turns() const { return turns_.get(); }
  // Any thread.
  LoopStats stats() const;

  // Running. None of these may be called from one of the loop's own callbacks.

  // Runs until Stop, or until no operation, timer, watcher, task, pool job or hold is left.
  void Run();
  // One turn, which sleeps if there is work but none is ready. Returns whether work is left.
  bool RunOnce();
  // One turn that never sleeps. Returns whether work is left.
  bool RunNoWait();
  // Makes Run return after this turn, leaving all work pending. Outside a turn, it ends the next
  // Run at once.
  void Stop();

  // For running inside another event loop: a descriptor that is readable whenever RunNoWait has
  // something to do, be it I/O, a timer or a post, and however late that was started. Now and then
  // it is readable with nothing to do. Do not read or close it. The other loop runs on this thread.
  Result<int> EmbeddingFd();

  // Operations. See "weft/loop/operation.h".

  void Start(Operation& operation, const IoRequest& request, Callback<IoResult> done);
  // As Start, but if the result is known at once it is returned, and `done` is never called.
  // Check operation.pending() to tell; while that is true the returned value means nothing.
  IoResult TryOrStart(Operation& operation, const IoRequest& request, Callback<IoResult> done);
  // Asks for an early completion. Does nothing unless the operation is pending.
  void Cancel(Operation& operation);

  // Tasks.

  // Runs `run` on the loop's thread, in order with the same thread's other posts. It cannot fail,
  // block or allocate, and wakes the loop only if it sleeps. Any thread or signal handler.
  void Post(Task& task, Callback<> run);
  // The same for any function, at the price of an allocation. Any thread.
  void Post(absl::AnyInvocable<void() &&> run);
  // Runs `run` at the end of this turn, or of the next if called by another deferred task.
  void Defer(Task& task, Callback<> run);
  // Takes back a task that has not run. Returns false if it is not queued, or not yet.
  bool Withdraw(Task& task);

  // Stops the program if called on another thread.
  void RequireOwnThread() const {
    WEFT_REQUIRE(thread_ == __builtin_thread_pointer(),
                 "a loop belongs to one thread; other threads may only call Post");
  }

 private:
  friend class PollWatcher;
  friend class Timer;
  struct OwnedTask;

  // Between the turns of an embedded loop, the other loop does the sleeping.
  void BeginForeignWait();
  void EndForeignWait();
  void NoteNewWork() {
    if (foreign_wait_) [[unlikely]]
      UpdateForeignWait(true);
  }
  void NoteNewTimer() {
    if (foreign_wait_) [[unlikely]]
      UpdateForeignWait(false);
  }
  void UpdateForeignWait(bool ready_now);

  // Takes back a pending poll, without a completion.
  void Retract(Operation& poll);

  bool HasReadyWork() const;
  bool HasWork() const;
  void Turn(bool may_sleep);
  void Wait(bool may_sleep);
  bool SpinForPost(Instant deadline);
  void RunCompletions();
  void CollectTimers();
  void RunTimers();
  void CollectPosts();
  static void RunTasks(List<Task>& tasks);
  [[gnu::always_inline]] inline IoResult Begin(Operation& operation, const IoRequest& what,
                                               const Callback<IoResult>& done);
  IoResult BeginClose(Operation& operation);
  [[gnu::always_inline]] inline void End(Operation& operation);

  // Not inline, or a shared library built with -fvisibility=hidden would get its own copy.
  static constinit thread_local Loop* current_;

  const std::unique_ptr<Backend> backend_;
  void* const thread_ = __builtin_thread_pointer();
  Counter operations_;  // Pending.
  size_t holds_ = 0;
  Counter turns_;
  Counter started_operations_;
  Counter posts_;
  Counter fired_timers_;
  uint64_t wakes_owed_ = 0;  // How many posts have found the loop asleep.
  support::Spinner spinner_;
  bool post_came_ = false;  // Since the loop last had nothing to do.
  bool in_turn_ = false;
  bool stopping_ = false;
  bool foreign_wait_ = false;   // Embedded, between turns, and not yet known to have work.
  bool foreign_sleep_ = false;  // The inbox is marked asleep for that.
  std::unique_ptr<internal::Embedding> embedding_;
  List<Task> posted_;
  List<Task> deferred_;
  std::string fallback_reason_;
  TimerQueue timers_;

  // Shared with other threads, so on a cache line of their own.
  alignas(64) Inbox<Task> inbox_;
  // A waker's last touch of the loop. The destructor waits for it to reach `wakes_owed_`.
  std::atomic<uint64_t> wakes_done_ = 0;
  // Every thread reads this and none writes it, so it has a cache line of its own too.
  alignas(64) const support::Origin origin_;
};

}  // namespace weft

#endif  // WEFT_LOOP_LOOP_H_
