// One lock covers the queues and every worker's state.
//
// A worker is running a job, idle, or searching: on its way to look at the queues. While work is
// runnable, at least one worker is searching unless all are running and the limit is reached. Each
// worker that takes a job restores that, so wake-ups spread only as fast as they are needed.

#include "weft/threadpool/thread_pool.h"

#include <pthread.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <list>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "weft/loop/internal/block_signals.h"
#include "weft/threadpool/cores.h"
#include "weft/threadpool/internal/lanes.h"

namespace weft {
namespace {

int64_t Nanos() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

ThreadPoolOptions WithDefaults(ThreadPoolOptions options) {
  if (options.max_threads == 0) options.max_threads = std::max<size_t>(16, 2 * AvailableCores());
  options.max_threads = std::max<size_t>(options.max_threads, 2);
  // Far enough to mean "never", and near enough not to overflow the clock.
  options.idle_timeout = std::min(options.idle_timeout, absl::Hours(24 * 365 * 100));
  options.name.resize(std::min<size_t>(options.name.size(), 15));
  if (options.files == nullptr) options.files = &FileSystem::Kernel();
  if (options.resolver == nullptr) options.resolver = Resolver::System();
  return options;
}

}  // namespace

class ThreadPool::State : public std::enable_shared_from_this<State> {
 public:
  explicit State(ThreadPoolOptions options) : options_(std::move(options)), lanes_(options_) {}

  const ThreadPoolOptions& options() const { return options_; }

  int Enqueue(Job& job) {
    const int64_t now = Nanos();
    Lock lock(mutex_);
    job.worker = nullptr;
    if (!lanes_.Add(job, now)) return kOverloaded;
    EnsureSearcher();
    if (!workers_.empty()) return 0;

    // The system refuses even one thread.
    lanes_.Remove(job, false);
    if (job.lane != Lane::kCleanup) return kOverloaded;
    lock.unlock();
    job.run(std::stop_token());
    Complete(job, 0);
    return 0;
  }

  Fate Stop(Job& job, Callback<> dispose) {
    Lock lock(mutex_);
    auto* const worker = static_cast<Worker*>(job.worker);
    if (worker == nullptr && !job.linked()) return Fate::kCompleted;
    if (worker == nullptr && job.lane != Lane::kCleanup) {
      lanes_.Remove(job, true);
      return Fate::kRemoved;
    }
    job.dispose = dispose;
    if (worker != nullptr) worker->abandoned = static_cast<bool>(dispose);
    if (job.lane == Lane::kCleanup) return Fate::kContinues;

    // The job's stop callbacks run here, so the lock must be free.
    worker->stop_used = true;
    std::stop_source stop = worker->stop;
    lock.unlock();
    stop.request_stop();
    return Fate::kContinues;
  }

  PoolStats Stats() {
    const Lock lock(mutex_);
    const int64_t now = Nanos();
    return {.threads = workers_.size(),
            .idle_threads = static_cast<size_t>(std::ranges::distance(idle_)),
            .fast = lanes_.Stats(Lane::kFast, now),
            .slow = lanes_.Stats(Lane::kSlow, now)};
  }

  void Shutdown() {
    Lock lock(mutex_);
    stopping_ = true;
    cleaned_up_.wait_for(lock, std::chrono::seconds(1), [this] { return lanes_.cleanups() == 0; });
    const PoolStats stats{.fast = lanes_.Stats(Lane::kFast, 0),
                          .slow = lanes_.Stats(Lane::kSlow, 0)};
    WEFT_REQUIRE(stats.fast.queued + stats.slow.queued <= lanes_.cleanups(), kOutliveRule);

    std::vector<std::thread> leaving;
    if (retired_.joinable()) leaving.push_back(std::move(retired_));
    for (Worker& worker : workers_) {
      WEFT_REQUIRE(!worker.running || worker.abandoned, kOutliveRule);
      if (worker.running || !lanes_.empty()) {
        worker.thread.detach();
      } else {
        leaving.push_back(std::move(worker.thread));
      }
      worker.wake.notify_one();
    }
    exiting_ = true;
    lock.unlock();
    for (std::thread& thread : leaving) thread.join();
  }

 private:
  using Lock = std::unique_lock<std::mutex>;

  static constexpr char kOutliveRule[] = "a thread pool must outlive work that is not abandoned";

  struct Worker : ListNode<> {  // Linked while idle.
    std::thread thread;
    std::condition_variable wake;
    // Making a stop source allocates, so one serves every job until a job is asked to stop.
    std::stop_source stop;
    bool stop_used = false;
    bool running = false;
    bool abandoned = false;
  };
  using Workers = std::list<Worker>;

  void EnsureSearcher() {
    if (searching_ > 0 || !lanes_.runnable()) return;
    if (Worker* worker = idle_.PopFront()) {
      ++searching_;
      worker->wake.notify_one();
    } else if (workers_.size() < options_.max_threads && !exiting_) {
      StartWorker();
    }
  }

  void StartWorker() {
    const auto worker = workers_.emplace(workers_.end());
    try {
      const internal::BlockSignals blocked;
      worker->thread = std::thread([self = shared_from_this(), worker] { self->Serve(worker); });
      ++searching_;
    } catch (const std::system_error&) {
      workers_.erase(worker);  // The threads that exist will get to the work.
    }
  }

  void Serve(Workers::iterator worker) {
    pthread_setname_np(pthread_self(), options_.name.c_str());
    cores_.ApplyToThisThread();  // The loop that started it may be pinned to one.
    Lock lock(mutex_);
    do {
      while (lanes_.runnable()) RunOne(*worker, lock);
    } while (Idle(*worker, lock));

    // A thread cannot join itself, so each one that retires joins the one before.
    std::thread earlier = std::exchange(retired_, std::move(worker->thread));
    workers_.erase(worker);
    lock.unlock();
    if (earlier.joinable()) earlier.join();
  }

  // Begins and ends searching.
  void RunOne(Worker& worker, Lock& lock) {
    const auto [job, too_late] = lanes_.Take(Nanos());
    if (!too_late && !Run(*job, worker, lock)) return;
    lock.unlock();
    Complete(*job, too_late ? kOverloaded : 0);
    lock.lock();
  }

  // Returns false if the job was abandoned, and so is gone.
  bool Run(Job& job, Worker& worker, Lock& lock) {
    if (std::exchange(worker.stop_used, false)) worker.stop = {};
    const std::stop_token token = worker.stop.get_token();
    const Lane lane = job.lane;
    job.worker = &worker;
    worker.running = true;
    worker.abandoned = static_cast<bool>(job.dispose);
    --searching_;
    EnsureSearcher();

    lock.unlock();
    job.run(token);
    lock.lock();

    job.worker = nullptr;
    if (worker.abandoned) {
      lock.unlock();
      job.dispose();
      lock.lock();
    }
    worker.running = false;
    ++searching_;
    lanes_.Finished(lane);
    if (stopping_) cleaned_up_.notify_one();
    return !worker.abandoned;
  }

  // Returns true, searching again, or false if the worker is to retire.
  bool Idle(Worker& worker, Lock& lock) {
    --searching_;
    idle_.PushFront(worker);  // The most recent is used first, so that the others can retire.
    worker.wake.wait_for(lock, absl::ToChronoNanoseconds(options_.idle_timeout),
                         [&] { return !worker.linked() || exiting_; });
    const bool wanted = !worker.linked();
    worker.Unlink();
    return wanted;
  }

  const ThreadPoolOptions options_;
  const CoreSet cores_ = CoreSet::OfThisThread();
  std::mutex mutex_;
  internal::Lanes lanes_;
  Workers workers_;
  List<Worker> idle_;
  size_t searching_ = 0;
  std::thread retired_;
  std::condition_variable cleaned_up_;
  bool stopping_ = false;  // The destructor has begun.
  bool exiting_ = false;   // It has dealt with every thread.
};

ThreadPool::ThreadPool(ThreadPoolOptions options)
    : state_(std::make_shared<State>(WithDefaults(std::move(options)))) {}

ThreadPool::~ThreadPool() { state_->Shutdown(); }

size_t ThreadPool::max_threads() const { return state_->options().max_threads; }
PoolStats ThreadPool::stats() const { return state_->Stats(); }
FileSystem& ThreadPool::files() { return *state_->options().files; }
std::shared_ptr<Resolver> ThreadPool::resolver() { return state_->options().resolver; }
int ThreadPool::Enqueue(Job& job) {
  if (const int error = job.loop->host().AllowReal("a thread pool of its own")) return error;
  return state_->Enqueue(job);
}
Executor::Fate ThreadPool::Stop(Job& job, Callback<> dispose) { return state_->Stop(job, dispose); }

}  // namespace weft
