// A pool's queues and threads. The threads share it, since one that runs abandoned work may outlive
// the pool.
//
// One lock covers the queues and every worker's state. Submitters go through an inbox instead, and
// take the lock only if they find it asleep. A worker is one of:
//
//   running    a job;
//   searching  on its way to look at the inbox and the queues, or spinning on the inbox;
//   watching   asleep for a moment, while the leader works through quick jobs;
//   idle       asleep until it is called.
//
// The leader is the worker that last took a job, until it sleeps. Waking a second worker for jobs
// that take less than the wake-up would only slow both, but any job may turn out to block. So one
// worker watches, and joins in when a job has been kept waiting.
//
// The pool is covered if a worker is searching, or one is watching a leader. Whenever the lock is
// free, either it is covered, or no worker can be had or is needed and the inbox is asleep, or a
// submitter that woke the inbox is on its way to the lock.

#ifndef WEFT_THREADPOOL_INTERNAL_POOL_STATE_H_
#define WEFT_THREADPOOL_INTERNAL_POOL_STATE_H_

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <stop_token>
#include <thread>

#include "weft/loop/support/spinner.h"
#include "weft/queue/inbox.h"
#include "weft/queue/list.h"
#include "weft/threadpool/cores.h"
#include "weft/threadpool/internal/lanes.h"
#include "weft/threadpool/thread_pool.h"

namespace weft {

class ThreadPool::State : public std::enable_shared_from_this<State> {
 public:
  explicit State(ThreadPoolOptions options);

  const ThreadPoolOptions& options() const { return options_; }

  void Enqueue(Job& job);
  Fate Stop(Job& job, Callback<> dispose);
  PoolStats Stats();
  void Shutdown();

 private:
  using Lock = std::unique_lock<std::mutex>;

  struct Worker : ListNode<> {  // Linked while idle.
    std::thread thread;
    // Set under the lock, by whoever counts it as searching. It sleeps on this.
    std::atomic<uint32_t> called = 0;
    // Making a stop source allocates, so one serves every job until a job is asked to stop.
    std::stop_source stop;
    std::stop_token token = stop.get_token();
    bool stop_used = false;
    bool running = false;
    bool abandoned = false;
    Job* finished = nullptr;  // To be handed back as soon as the lock is free.
    support::Spinner spinner;
  };
  using Workers = std::list<Worker>;

  // All of these need the lock.

  void Queue(Job& job);
  // Moves what has been submitted to the queues.
  void Admit();
  void Cover();
  void CallWorker();
  void StartWorker();
  // Covers the pool first.
  void Unlock(Lock& lock, Worker* worker = nullptr);
  void ManageWithoutThreads(Lock& lock);

  void Serve(Workers::iterator worker);
  // These begin and end with the worker searching.
  void RunOne(Worker& worker, Lock& lock, int64_t now);
  bool Spin(Worker& worker, Lock& lock);
  // Returns false if the worker is to retire.
  bool Rest(Worker& worker, Lock& lock, bool watch);
  void Sleep(Worker& worker, Lock& lock, int64_t nanos);

  bool JobsAreQuick() const;
  bool LeaderKeepsUp(const Worker& worker, int64_t now) const;

  const ThreadPoolOptions options_;
  const bool tight_limits_;  // Waiting for a watcher could make work exceed them, so none is used.
  const CoreSet cores_ = CoreSet::OfThisThread();

  alignas(64) Inbox<Job> inbox_;
  // Tells the spinning worker of jobs that another thread has taken out of the inbox.
  std::atomic<bool> stop_spinning_ = false;

  alignas(64) std::mutex mutex_;
  internal::Lanes lanes_;
  bool inbox_asleep_ = false;  // It was put to sleep, though a submitter may have woken it since.
  size_t searching_ = 0;
  bool spinning_ = false;
  Worker* leader_ = nullptr;
  Worker* watcher_ = nullptr;
  void* to_wake_ = nullptr;  // The futex of a worker that was called, for Unlock.
  int64_t last_take_ = 0;
  uint64_t takes_ = 0;
  int64_t job_nanos_;  // A moving average.
  Workers workers_;
  List<Worker> idle_;
  std::thread retired_;
  std::condition_variable cleaned_up_;
  bool stopping_ = false;  // The destructor has begun.
  bool exiting_ = false;   // It has dealt with every thread.
};

}  // namespace weft

#endif  // WEFT_THREADPOOL_INTERNAL_POOL_STATE_H_
