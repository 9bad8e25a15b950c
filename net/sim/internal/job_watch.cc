#include "weft/net/sim/internal/job_watch.h"

#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <memory>
#include <mutex>
#include <thread>

#include "weft/loop/support/origin.h"

namespace weft::sim::internal {

class JobWatch::Watcher {
 public:
  static Watcher& Get() {
    // A worker that a search forks does not have its parent's thread.
    static constinit std::atomic<Watcher*> current = nullptr;
    Watcher* watcher = current;
    if (watcher != nullptr && !watcher->origin_.forked()) return *watcher;
    auto fresh = std::make_unique<Watcher>();
    if (!current.compare_exchange_strong(watcher, fresh.get())) return *watcher;
    watcher = fresh.release();
    std::thread([watcher] { watcher->Run(); }).detach();
    return *watcher;
  }

  std::mutex mutex;
  List<JobWatch> jobs;

 private:
  // It counts ticks, so that time stopped in a debugger is not held against the job.
  void Run() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, nullptr);
    for (;;) {
      std::this_thread::sleep_for(std::chrono::seconds(1));
      const std::lock_guard lock(mutex);
      for (JobWatch& job : jobs) {
        if (++job.seconds_ != 10) continue;
        std::fputs(
            "A pool job has run for ten seconds. The simulation does not model waiting inside "
            "one.\n",
            stderr);
        pthread_kill(job.thread_, SIGABRT);  // That thread knows its seed.
      }
    }
  }

  const support::Origin origin_;
};

JobWatch::JobWatch() {
  const std::lock_guard lock(Watcher::Get().mutex);
  Watcher::Get().jobs.PushBack(*this);
}

JobWatch::~JobWatch() {
  const std::lock_guard lock(Watcher::Get().mutex);
  Unlink();
}

}  // namespace weft::sim::internal
