// Calls back for each change in a FileEvents queue.
//
//   events_ = *weft::FileEvents::Open(loop.host());
//   int error = events_.Add("config.json");
//   watcher_.Start(loop, events_, [this](const weft::Result<weft::FileEvent>& event) { ... });
//
// Threads: its loop's thread while it is active, for the queue too.
// Lifetime: destruction stops it, and the queue outlives that. Its callback may add and remove
// paths, and stop or destroy the watcher.

#ifndef WEFT_LOOP_FILE_WATCHER_H_
#define WEFT_LOOP_FILE_WATCHER_H_

#include "weft/loop/callback.h"
#include "weft/loop/file_events.h"
#include "weft/loop/loop.h"
#include "weft/loop/poll_watcher.h"
#include "weft/loop/result.h"

namespace weft {

class FileWatcher {
 public:
  using OnEvent = Callback<const Result<FileEvent>&>;

  ~FileWatcher() { Stop(); }

  // Replaces what the watcher was doing. After an error the watcher is stopped.
  void Start(Loop& loop, FileEvents& events, OnEvent on_event);
  // Immediate. Events that were not reported stay in the queue.
  void Stop();

  bool active() const { return loop_ != nullptr; }

 private:
  void Deliver();
  void Fail(int error);

  Loop* loop_ = nullptr;
  FileEvents* events_ = nullptr;
  OnEvent on_event_;
  PollWatcher poll_;
  Task next_;
  bool* stopped_ = nullptr;  // Tells a running Deliver, since the watcher may be gone.
};

}  // namespace weft

#endif  // WEFT_LOOP_FILE_WATCHER_H_
