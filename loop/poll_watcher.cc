#include "weft/loop/poll_watcher.h"

#include <fcntl.h>

namespace weft {

void PollWatcher::Start(Loop& loop, int fd, unsigned events, Callback<IoResult> on_ready) {
  Stop();
  loop_ = &loop;
  // One copy for all the waits, so that none can fail for want of a descriptor later.
  copy_ = UniqueFd(fcntl(fd, F_DUPFD_CLOEXEC, 0));
  request_ = IoRequest::Poll(copy_ ? copy_.get() : fd, events);
  on_ready_ = on_ready;
  Arm();
}

void PollWatcher::Stop() {
  if (!active()) return;
  if (poll_.pending()) loop_->Retract(poll_);
  loop_->Withdraw(rearm_);
  loop_ = nullptr;
  copy_ = {};
}

void PollWatcher::Arm() {
  loop_->Start(poll_, request_, [this](IoResult events) {
    // Not yet, or the poll would see what the callback is about to consume.
    if (events.ok()) loop_->Defer(rearm_, [this] { Arm(); });
    if (!events.ok()) Stop();
    on_ready_(events);
  });
}

}  // namespace weft
