// Turns signals into callbacks on a loop.
//
//   weft::SignalWatcher watcher;
//   int error = watcher.Start(loop, {SIGHUP}, [&](int) { Reload(); });
//
// It installs a handler, so it works whichever thread the kernel picks, including threads that
// Weft did not start. Every watcher of a signal hears it, on any loop. Repeats that arrive before
// the callback runs are merged. When a signal's last watcher stops, its old disposition returns,
// as it does in the child of a fork.
//
// Threads: its loop's thread while it is active.
// Lifetime: destruction stops it. Its callback may stop or destroy it.

#ifndef WEFT_LOOP_SIGNAL_WATCHER_H_
#define WEFT_LOOP_SIGNAL_WATCHER_H_

#include <csignal>
#include <cstdint>
#include <optional>

#include "absl/types/span.h"
#include "weft/loop/callback.h"
#include "weft/loop/loop.h"
#include "weft/queue/list.h"

namespace weft {

class SignalWatcher : private ListNode<> {
 public:
  enum class Repeat : uint8_t {
    kDeliver,
    // After the first of its signals, the next ends the process, even if the loop is stuck.
    kKill,
  };

  SignalWatcher() = default;
  ~SignalWatcher() { Stop(); }

  // Replaces what the watcher was doing, and unblocks the signals on this thread. Returns 0, or
  // EINVAL for a signal that cannot be handled later, such as SIGKILL or SIGSEGV.
  [[nodiscard]] int Start(Loop& loop, absl::Span<const int> signals, Callback<int> on_signal,
                          Repeat repeat = Repeat::kDeliver);

  // Immediate: the callback will not run, even for a signal that has already arrived.
  void Stop();

  bool active() const { return hold_.has_value(); }

 private:
  friend class List<SignalWatcher>;

  static void Handle(int signal);
  void Deliver();

  std::optional<Loop::Hold> hold_;
  Callback<int> on_signal_;
  Task task_;

  // Guarded by the process-wide lock that the handler takes. Bit n - 1 stands for signal n.
  uint64_t watched_ = 0;
  uint64_t arrived_ = 0;  // `task_` is posted exactly while this is not 0.
  Repeat repeat_ = Repeat::kDeliver;
  bool heard_ = false;
};

// Ends the process as `signal` does when nothing handles it, so that its parent is told the cause.
// Any thread or signal handler.
[[noreturn]] void EndBySignal(int signal);

}  // namespace weft

#endif  // WEFT_LOOP_SIGNAL_WATCHER_H_
