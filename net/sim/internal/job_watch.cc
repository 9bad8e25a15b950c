#include "weft/net/sim/internal/job_watch.h"

#include <chrono>
#include <csignal>
#include <cstdio>
#include <mutex>
#include <thread>

#include "absl/base/no_destructor.h"

namespace weft::sim::internal {

class JobWatch::Watcher {
 public:
  static Watcher& Get() {
    static absl::NoDestructor<Watcher> watcher;
    return *watcher;
  }

  Watcher() {
    std::thread([this] { Run(); }).detach();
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
