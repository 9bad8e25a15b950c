// Calls back, once a turn, for as long as a descriptor that Weft does not own is ready. This is how
// a library with its own sockets, such as libpq or c-ares, joins the loop. For a single wait,
// IoRequest::Poll does the same.
//
// Threads: its loop's thread while it is active.
// Lifetime: destruction stops it. Its callback may stop, restart or destroy it. Stop it before the
// descriptor is closed.

#ifndef WEFT_LOOP_POLL_WATCHER_H_
#define WEFT_LOOP_POLL_WATCHER_H_

#include "weft/loop/callback.h"
#include "weft/loop/loop.h"
#include "weft/loop/operation.h"

namespace weft {

class PollWatcher {
 public:
  ~PollWatcher() { Stop(); }

  // Replaces what the watcher was doing. `events` and the callback's value are as for
  // IoRequest::Poll. After an error the watcher is stopped.
  void Start(Loop& loop, int fd, unsigned events, Callback<IoResult> on_ready);
  // Immediate: the callback will not run, even if the descriptor is ready.
  void Stop();

  bool active() const { return loop_ != nullptr; }

 private:
  void Arm();

  Loop* loop_ = nullptr;
  UniqueFd copy_;
  IoRequest request_;
  Callback<IoResult> on_ready_;
  Operation poll_;
  Task rearm_;
};

}  // namespace weft

#endif  // WEFT_LOOP_POLL_WATCHER_H_
