#include "weft/threadpool/internal/pool_state.h"

#include <pthread.h>

#include <algorithm>
#include <chrono>
#include <system_error>
#include <utility>
#include <vector>

#include "weft/loop/support/block_signals.h"
#include "weft/loop/support/futex.h"

namespace weft {
namespace {

// A job is quick if it takes less than waking a thread costs. Only some are timed.
constexpr int64_t kQuickNanos = 2'000;
constexpr int64_t kSlowNanos = 8 * kQuickNanos;
constexpr uint64_t kTimeOneIn = 7;
// How long a job may wait for the leader, and how often the watcher looks.
constexpr int64_t kPatienceNanos = 50'000;
constexpr int64_t kWatchNanos = 200'000;

constexpr char kOutliveRule[] = "a thread pool must outlive work that is not abandoned";

int64_t Nanos() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace

ThreadPool::State::State(ThreadPoolOptions options)
    : options_(std::move(options)),
      tight_limits_(options_.max_queued < 4096 || options_.max_queue_delay < absl::Milliseconds(5)),
      lanes_(options_),
      job_nanos_(kSlowNanos) {
  Cover();
}

void ThreadPool::State::Enqueue(Job& job) {
  job.worker = nullptr;
  job.queued_at = Nanos();
  if (!inbox_.Push(job)) return;
  Lock lock(mutex_);
  Admit();
  Unlock(lock);
}

Executor::Fate ThreadPool::State::Stop(Job& job, Callback<> dispose) {
  Lock lock(mutex_);
  Admit();
  Fate fate = Fate::kContinues;
  std::stop_source stop(std::nostopstate);
  auto* const worker = static_cast<Worker*>(job.worker);
  if (worker == nullptr && !job.linked()) {
    fate = Fate::kCompleted;
  } else if (worker == nullptr && job.lane != Lane::kCleanup) {
    lanes_.Remove(job, true);
    fate = Fate::kRemoved;
  } else {
    job.dispose = dispose;
    if (worker != nullptr) worker->abandoned = static_cast<bool>(dispose);
    if (job.lane != Lane::kCleanup) {
      worker->stop_used = true;
      stop = worker->stop;
    }
  }
  Unlock(lock);
  stop.request_stop();  // The job's stop callbacks run here, so the lock must be free.
  return fate;
}

PoolStats ThreadPool::State::Stats() {
  Lock lock(mutex_);
  Admit();
  Cover();
  const int64_t now = Nanos();
  const PoolStats stats{
      .threads = workers_.size(),
      .idle_threads = static_cast<size_t>(std::ranges::distance(idle_)) + (watcher_ ? 1 : 0),
      .fast = lanes_.Stats(Lane::kFast, now),
      .slow = lanes_.Stats(Lane::kSlow, now)};
  Unlock(lock);
  return stats;
}

void ThreadPool::State::Shutdown() {
  Lock lock(mutex_);
  stopping_ = true;
  Admit();
  Unlock(lock);
  lock.lock();
  cleaned_up_.wait_for(lock, std::chrono::seconds(1), [this] { return lanes_.cleanups() == 0; });
  const PoolStats stats{.fast = lanes_.Stats(Lane::kFast, 0), .slow = lanes_.Stats(Lane::kSlow, 0)};
  WEFT_REQUIRE(stats.fast.queued + stats.slow.queued <= lanes_.cleanups(), kOutliveRule);

  exiting_ = true;
  std::vector<std::thread> leaving;
  if (retired_.joinable()) leaving.push_back(std::move(retired_));
  for (Worker& worker : workers_) {
    WEFT_REQUIRE(!worker.running || worker.abandoned, kOutliveRule);
    if (worker.running || !lanes_.empty()) {
      worker.thread.detach();
    } else {
      leaving.push_back(std::move(worker.thread));
    }
  }
  while (!idle_.empty() || watcher_ != nullptr) {
    CallWorker();
    support::FutexWake(std::exchange(to_wake_, nullptr));
  }
  lock.unlock();
  for (std::thread& thread : leaving) thread.join();
}

void ThreadPool::State::Queue(Job& job) {
  if (!lanes_.Add(job)) Complete(job, kOverloaded);
}

void ThreadPool::State::Admit() {
  if (std::exchange(inbox_asleep_, false)) inbox_.EndSleep();
  inbox_.Drain([this](Job& job) { Queue(job); });
}

void ThreadPool::State::Cover() {
  if (spinning_ && lanes_.runnable()) stop_spinning_.store(true, std::memory_order_relaxed);
  if (searching_ > 0 || (watcher_ != nullptr && leader_ != nullptr && JobsAreQuick())) return;
  if (lanes_.runnable()) CallWorker();
  if (searching_ > 0 || std::exchange(inbox_asleep_, true)) return;
  inbox_.DrainAndSleep([this](Job& job) { Queue(job); });
  if (lanes_.runnable()) CallWorker();
}

void ThreadPool::State::CallWorker() {
  Worker* const worker = watcher_ != nullptr ? std::exchange(watcher_, nullptr) : idle_.PopFront();
  if (worker != nullptr) {
    ++searching_;
    worker->called.store(1, std::memory_order_relaxed);
    to_wake_ = &worker->called;
  } else if (workers_.size() < options_.max_threads && !exiting_) {
    StartWorker();
  }
}

void ThreadPool::State::StartWorker() {
  const auto worker = workers_.emplace(workers_.end());
  try {
    const support::BlockSignals blocked;
    worker->thread = std::thread([self = shared_from_this(), worker] { self->Serve(worker); });
    ++searching_;
  } catch (const std::system_error&) {
    workers_.erase(worker);  // The threads that exist will get to the work.
  }
}

// Whoever is woken may take this core, so it must not find the lock held.
void ThreadPool::State::Unlock(Lock& lock, Worker* worker) {
  Cover();
  if (workers_.empty()) ManageWithoutThreads(lock);
  void* const futex = std::exchange(to_wake_, nullptr);
  lock.unlock();
  if (worker != nullptr && worker->finished != nullptr) {
    Complete(*std::exchange(worker->finished, nullptr), 0);
  }
  if (futex != nullptr) support::FutexWake(futex);
}

// For when the system refuses even one thread.
void ThreadPool::State::ManageWithoutThreads(Lock& lock) {
  while (workers_.empty() && !lanes_.empty()) {
    Job& job = lanes_.any();
    lanes_.Remove(job, false);
    if (job.lane != Lane::kCleanup) {
      Complete(job, kOverloaded);
      continue;
    }
    Worker stand_in;
    job.worker = &stand_in;
    lock.unlock();
    job.run(stand_in.token);
    lock.lock();
    job.worker = nullptr;
    const Callback<> dispose = job.dispose;
    lock.unlock();
    dispose ? dispose() : Complete(job, 0);
    lock.lock();
  }
}

void ThreadPool::State::Serve(Workers::iterator worker) {
  pthread_setname_np(pthread_self(), options_.name.c_str());
  cores_.ApplyToThisThread();  // The loop that started it may be pinned to one.
  Lock lock(mutex_);
  for (bool spun_in_vain = false;;) {
    // The leader leaves the inbox alone until it needs more, so that submitters keep it in cache.
    if (leader_ != &*worker || !lanes_.runnable()) Admit();
    const bool runnable = lanes_.runnable();
    if (const int64_t now = runnable ? Nanos() : 0; runnable && !LeaderKeepsUp(*worker, now)) {
      RunOne(*worker, lock, now);
      spun_in_vain = false;
    } else if (!runnable && !spun_in_vain && leader_ == &*worker && !spinning_ && !stopping_ &&
               worker->spinner.Worthwhile()) {
      spun_in_vain = !Spin(*worker, lock);
    } else if (!Rest(*worker, lock, runnable && watcher_ == nullptr)) {
      break;
    }
  }

  // A thread cannot join itself, so each one that retires joins the one before.
  std::thread earlier = std::exchange(retired_, std::move(worker->thread));
  Job* const finished = worker->finished;
  workers_.erase(worker);
  Unlock(lock);
  if (finished != nullptr) Complete(*finished, 0);
  if (earlier.joinable()) earlier.join();
}

bool ThreadPool::State::JobsAreQuick() const { return job_nanos_ < kQuickNanos && !tight_limits_; }

bool ThreadPool::State::LeaderKeepsUp(const Worker& worker, int64_t now) const {
  return leader_ != nullptr && leader_ != &worker && JobsAreQuick() && !stopping_ &&
         now - last_take_ < kPatienceNanos && lanes_.LongestWait(now) < kPatienceNanos;
}

void ThreadPool::State::RunOne(Worker& worker, Lock& lock, int64_t now) {
  const auto [job, too_late] = lanes_.Take(now);
  if (too_late) {
    Unlock(lock, &worker);
    Complete(*job, kOverloaded);
    return lock.lock();
  }
  if (std::exchange(worker.stop_used, false)) {
    worker.stop = {};
    worker.token = worker.stop.get_token();
  }
  const Lane lane = job->lane;
  const bool timed = ++takes_ % kTimeOneIn == 0;
  // The leader's job is not quick after all, so neither may the next ones be.
  if (leader_ != nullptr && leader_->running && now - last_take_ >= kPatienceNanos) {
    job_nanos_ = kSlowNanos;
  }
  job->worker = leader_ = &worker;
  last_take_ = now;
  worker.running = true;
  worker.abandoned = static_cast<bool>(job->dispose);
  --searching_;

  Unlock(lock, &worker);
  const int64_t start = timed ? Nanos() : 0;
  job->run(worker.token);
  const int64_t took = timed ? Nanos() - start : 0;
  lock.lock();

  job->worker = nullptr;
  if (worker.abandoned) {
    Unlock(lock);
    job->dispose();
    lock.lock();
  } else {
    worker.finished = job;
  }
  if (timed) job_nanos_ += (std::min(took, kSlowNanos) - job_nanos_) / 8;
  worker.running = false;
  ++searching_;
  lanes_.Finished(lane);
  if (stopping_) cleaned_up_.notify_one();
}

bool ThreadPool::State::Spin(Worker& worker, Lock& lock) {
  spinning_ = true;
  Unlock(lock, &worker);
  const bool found = worker.spinner.SpinUntil(
      [this] { return !inbox_.empty() || stop_spinning_.load(std::memory_order_relaxed); });
  lock.lock();
  spinning_ = false;
  if (stop_spinning_.load(std::memory_order_relaxed)) {
    stop_spinning_.store(false, std::memory_order_relaxed);
  }
  return found;
}

bool ThreadPool::State::Rest(Worker& worker, Lock& lock, bool watch) {
  --searching_;
  if (leader_ == &worker) leader_ = nullptr;
  if (exiting_) return false;
  worker.called.store(0, std::memory_order_relaxed);
  auto called = [&worker] { return worker.called.load(std::memory_order_relaxed) != 0; };

  if (watch) {
    watcher_ = &worker;
    for (bool keeps_up = true; keeps_up;) {
      Sleep(worker, lock, kWatchNanos);
      if (called()) return true;
      Admit();
      keeps_up = LeaderKeepsUp(worker, Nanos());
    }
    watcher_ = nullptr;
    ++searching_;
    return true;
  }

  idle_.PushFront(worker);  // The most recent is used first, so that the others can retire.
  const int64_t end = Nanos() + absl::ToInt64Nanoseconds(options_.idle_timeout);
  do {
    Sleep(worker, lock, std::max<int64_t>(end - Nanos(), 0));
  } while (!called() && Nanos() < end);
  worker.Unlink();
  return called();
}

void ThreadPool::State::Sleep(Worker& worker, Lock& lock, int64_t nanos) {
  const timespec limit{.tv_sec = nanos / 1'000'000'000, .tv_nsec = nanos % 1'000'000'000};
  Unlock(lock, &worker);
  support::FutexWait(worker.called, &limit);
  lock.lock();
}

}  // namespace weft
