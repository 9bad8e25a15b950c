#include "weft/loop/file_watcher.h"

#include <utility>

namespace weft {

void FileWatcher::Start(Loop& loop, FileEvents& events, OnEvent on_event) {
  Stop();
  loop_ = &loop;
  events_ = &events;
  on_event_ = on_event;
  poll_.Start(loop, events.fd(), POLLIN,
              [this](IoResult ready) { ready.ok() ? Deliver() : Fail(ready.error()); });
  loop.Defer(next_, [this] { Deliver(); });  // The queue may hold events already.
}

void FileWatcher::Stop() {
  if (!active()) return;
  poll_.Stop();
  std::exchange(loop_, nullptr)->Withdraw(next_);
  if (stopped_ != nullptr) *std::exchange(stopped_, nullptr) = true;
}

void FileWatcher::Deliver() {
  constexpr int kEventsPerTurn = 256;
  loop_->Withdraw(next_);
  for (int i = 0; i < kEventsPerTurn; ++i) {
    Result<std::optional<FileEvent>> event = events_->TryNext();
    if (!event.ok()) return Fail(event.error());
    if (!*event) return;
    bool stopped = false;
    stopped_ = &stopped;
    on_event_(**std::move(event));
    if (stopped) return;
    stopped_ = nullptr;
  }
  loop_->Defer(next_, [this] { Deliver(); });
}

void FileWatcher::Fail(int error) {
  Stop();
  on_event_(Errno{error});
}

}  // namespace weft
