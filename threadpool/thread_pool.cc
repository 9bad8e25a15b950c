#include "weft/threadpool/thread_pool.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "absl/base/no_destructor.h"
#include "weft/threadpool/cores.h"
#include "weft/threadpool/internal/pool_state.h"

namespace weft {
namespace {

ThreadPoolOptions WithDefaults(ThreadPoolOptions options) {
  if (options.max_threads == 0) options.max_threads = std::max<size_t>(16, 2 * AvailableCores());
  options.max_threads = std::max<size_t>(options.max_threads, 2);
  // Far enough to mean "never", and near enough not to overflow the clock.
  options.idle_timeout =
      std::clamp(options.idle_timeout, absl::ZeroDuration(), absl::Hours(24 * 365 * 100));
  options.name.resize(std::min<size_t>(options.name.size(), 15));
  return options;
}

}  // namespace

ThreadPool::ThreadPool(ThreadPoolOptions options)
    : Executor(options.files, options.resolver),
      state_(std::make_shared<State>(WithDefaults(std::move(options)))) {}

ThreadPool::~ThreadPool() {
  if (origin_.forked()) {
    // Its threads are not here to be joined, and one of them may hold its lock. So it is kept.
    std::ignore = absl::NoDestructor<std::shared_ptr<State>>(state_).get();
  } else {
    state_->Shutdown();
  }
}

size_t ThreadPool::max_threads() const { return state_->options().max_threads; }
PoolStats ThreadPool::stats() const {
  origin_.RequireSameProcess();
  return state_->Stats();
}
int ThreadPool::Enqueue(Job& job) {
  origin_.RequireSameProcess();
  const int error = job.loop->host().AllowReal("a thread pool of its own");
  if (error == 0) state_->Enqueue(job);
  return error;
}
Executor::Fate ThreadPool::Stop(Job& job, Callback<> dispose) {
  origin_.RequireSameProcess();
  return state_->Stop(job, dispose);
}

}  // namespace weft
