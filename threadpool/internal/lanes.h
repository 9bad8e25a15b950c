// A pool's queues, and the policy for what enters them and what runs next. Times are nanoseconds
// on a monotonic clock. The pool's lock guards all of it.

#ifndef WEFT_THREADPOOL_INTERNAL_LANES_H_
#define WEFT_THREADPOOL_INTERNAL_LANES_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "absl/time/time.h"
#include "weft/queue/list.h"
#include "weft/threadpool/executor.h"
#include "weft/threadpool/thread_pool.h"

namespace weft::internal {

class Lanes {
 public:
  explicit Lanes(const ThreadPoolOptions& options)
      : max_slow_((options.max_threads + 1) / 2),
        max_queued_(options.max_queued),
        max_delay_(absl::ToInt64Nanoseconds(options.max_queue_delay)) {}

  bool empty() const { return fast_.jobs.empty() && slow_.jobs.empty(); }
  bool runnable() const { return !fast_.jobs.empty() || SlowRunnable(); }
  // Clean-up jobs that are queued or running.
  size_t cleanups() const { return cleanups_; }

  // Requires !empty().
  Job& any() const { return *(fast_.jobs.empty() ? slow_ : fast_).jobs.front(); }
  // Of the jobs that could run now.
  int64_t LongestWait(int64_t now) const {
    return std::max(fast_.OldestWait(now), SlowRunnable() ? slow_.OldestWait(now) : 0);
  }

  // The job's `queued_at` is set. Returns false if it is refused.
  bool Add(Job& job) {
    Queue& queue = QueueOf(job.lane);
    if (job.lane == Lane::kCleanup) {
      ++cleanups_;
    } else if (queue.stats.queued >= max_queued_ || queue.OldestWait(job.queued_at) > max_delay_) {
      ++queue.stats.overloaded;
      return false;
    }
    queue.jobs.PushBack(job);
    ++queue.stats.queued;
    return true;
  }

  // Takes out a queued job that is cancelled, or that no thread can be found for.
  void Remove(Job& job, bool cancelled) {
    LaneStats& stats = QueueOf(job.lane).stats;
    job.Unlink();
    --stats.queued;
    ++(cancelled ? stats.cancelled : stats.overloaded);
    if (job.lane == Lane::kCleanup) --cleanups_;
  }

  struct Next {
    Job* job;
    bool too_late;  // Otherwise it counts as running until Finished.
  };

  // Requires runnable().
  Next Take(int64_t now) {
    slow_went_last_ = SlowRunnable() && (fast_.jobs.empty() || !slow_went_last_);
    Queue& queue = slow_went_last_ ? slow_ : fast_;
    Job& job = *queue.jobs.front();
    const int64_t wait = now - job.queued_at;
    if (wait > max_delay_ && job.lane != Lane::kCleanup) {
      Remove(job, false);
      return {&job, true};
    }
    job.Unlink();
    --queue.stats.queued;
    ++queue.stats.running;
    ++queue.stats.started;
    queue.total_wait += wait;
    return {&job, false};
  }

  void Finished(Lane lane) {
    --QueueOf(lane).stats.running;
    if (lane == Lane::kCleanup) --cleanups_;
  }

  LaneStats Stats(Lane lane, int64_t now) {
    LaneStats stats = QueueOf(lane).stats;
    stats.total_wait = absl::Seconds(QueueOf(lane).total_wait / 1e9);
    stats.oldest_wait = absl::Nanoseconds(QueueOf(lane).OldestWait(now));
    return stats;
  }

 private:
  struct Queue {
    int64_t OldestWait(int64_t now) const {
      return jobs.empty() ? 0 : now - jobs.front()->queued_at;
    }

    List<Job> jobs;
    LaneStats stats;
    double total_wait = 0;  // An integer could overflow within days.
  };

  Queue& QueueOf(Lane lane) { return lane == Lane::kSlow ? slow_ : fast_; }
  bool SlowRunnable() const { return !slow_.jobs.empty() && slow_.stats.running < max_slow_; }

  const size_t max_slow_;
  const size_t max_queued_;
  const int64_t max_delay_;
  Queue fast_;
  Queue slow_;
  size_t cleanups_ = 0;
  bool slow_went_last_ = false;
};

}  // namespace weft::internal

#endif  // WEFT_THREADPOOL_INTERNAL_LANES_H_
