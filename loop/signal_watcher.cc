#include "weft/loop/signal_watcher.h"

#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <bit>

#include "absl/base/no_destructor.h"
#include "weft/loop/support/block_signals.h"

namespace weft {
namespace {

constexpr int kMaxSignal = 64;

uint64_t Bit(int signal) { return uint64_t{1} << (signal - 1); }

// Dispositions belong to the process, so this cannot hang off a loop.
struct Table {
  void Restore(uint64_t signals) {
    installed &= ~signals;
    for (int signal = 1; signal <= kMaxSignal; ++signal) {
      if ((signals & Bit(signal)) != 0) sigaction(signal, &previous[signal], nullptr);
    }
  }

  List<SignalWatcher> watchers;
  std::array<struct sigaction, kMaxSignal + 1> previous{};
  uint64_t installed = 0;
};

constinit std::atomic_flag table_locked;
constinit std::atomic<pid_t> table_process = 0;

// A spin lock, since a handler takes it. Signals stay blocked while it is held, so a handler never
// waits for the thread it interrupted.
class LockedTable {
 public:
  LockedTable() {
    while (table_locked.test_and_set(std::memory_order_acquire)) sched_yield();
  }
  LockedTable(const LockedTable&) = delete;
  ~LockedTable() { table_locked.clear(std::memory_order_release); }

  Table* operator->() const {
    static absl::NoDestructor<Table> table;
    return table.get();
  }

 private:
  support::BlockSignals blocked_;
};

bool CanWatch(int signal) {
  for (const int fatal : {SIGKILL, SIGSTOP, SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS}) {
    if (signal == fatal) return false;
  }
  struct sigaction current;
  return signal > 0 && signal <= kMaxSignal && sigaction(signal, nullptr, &current) == 0;
}

void TakeDefaultAction(int signal) {
  std::signal(signal, SIG_DFL);
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, signal);
  pthread_sigmask(SIG_UNBLOCK, &set, nullptr);
  raise(signal);
}

}  // namespace

void EndBySignal(int signal) {
  TakeDefaultAction(signal);
  _exit(128 + signal);  // Default actions do not apply to a container's first process.
}

int SignalWatcher::Start(Loop& loop, absl::Span<const int> signals, Callback<int> on_signal,
                         Repeat repeat) {
  Stop();
  if (const int error = loop.host().AllowReal("signals")) return error;
  sigset_t set;
  sigemptyset(&set);
  for (const int signal : signals) {
    if (!CanWatch(signal)) return EINVAL;
    sigaddset(&set, signal);
  }
  // A child gets a table that is whole, and empties it: the watchers' loops are the parent's.
  static thread_local std::optional<LockedTable> forking;
  [[maybe_unused]] static const int once =
      pthread_atfork([] { forking.emplace(); }, [] { forking.reset(); },
                     [] {
                       const LockedTable& table = *forking;
                       while (!table->watchers.empty()) table->watchers.PopFront();
                       table->Restore(table->installed);
                       forking.reset();
                     });
  hold_.emplace(loop);
  on_signal_ = on_signal;
  {
    const LockedTable table;
    table_process.store(getpid(), std::memory_order_relaxed);
    repeat_ = repeat;
    heard_ = false;
    table->watchers.PushBack(*this);
    for (const int signal : signals) {
      watched_ |= Bit(signal);
      if ((table->installed & Bit(signal)) != 0) continue;
      struct sigaction action = {};
      action.sa_handler = Handle;
      action.sa_flags = SA_RESTART | SA_ONSTACK;
      sigfillset(&action.sa_mask);
      sigaction(signal, &action, &table->previous[signal]);
      table->installed |= Bit(signal);
    }
  }
  return pthread_sigmask(SIG_UNBLOCK, &set, nullptr);
}

void SignalWatcher::Stop() {
  if (!active()) return;
  const LockedTable table;
  hold_->loop().Withdraw(task_);
  hold_.reset();
  Unlink();
  watched_ = arrived_ = 0;

  uint64_t unwatched = table->installed;
  for (const SignalWatcher& other : table->watchers) unwatched &= ~other.watched_;
  table->Restore(unwatched);
}

void SignalWatcher::Handle(int signal) {
  const int saved_errno = errno;
  if (table_process.load(std::memory_order_relaxed) != getpid()) {
    TakeDefaultAction(signal);  // A child of vfork or clone has the handler but no loops.
  } else {
    const LockedTable table;
    for (SignalWatcher& watcher : table->watchers) {
      if ((watcher.watched_ & Bit(signal)) == 0) continue;
      if (watcher.heard_ && watcher.repeat_ == Repeat::kKill) EndBySignal(signal);
      watcher.heard_ = true;
      if (std::exchange(watcher.arrived_, watcher.arrived_ | Bit(signal)) != 0) continue;
      watcher.hold_->loop().Post(watcher.task_, [&watcher] { watcher.Deliver(); });
    }
  }
  errno = saved_errno;
}

// One signal for each post, because the callback may destroy the watcher.
void SignalWatcher::Deliver() {
  int signal = 0;
  {
    const LockedTable table;
    signal = std::countr_zero(arrived_) + 1;
    arrived_ &= ~Bit(signal);
    if (arrived_ != 0) hold_->loop().Post(task_, [this] { Deliver(); });
  }
  on_signal_(signal);
}

}  // namespace weft
