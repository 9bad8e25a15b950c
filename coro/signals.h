// Waits for signals. "weft/loop/signal_watcher.h" says how they are caught.
//
//   weft::Signals signals;
//   WEFT_RETURN_IF_ERROR(signals.Watch({SIGHUP}));
//   while (signals.Next().ok()) Reload();
//
// Threads: fibers of the loop that called Watch. One may wait at a time.
// Lifetime: destruction stops watching.

#ifndef WEFT_CORO_SIGNALS_H_
#define WEFT_CORO_SIGNALS_H_

#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "weft/coro/waiter.h"
#include "weft/loop/signal_watcher.h"

namespace weft {

class Signals {
 public:
  ~Signals();

  // From now on these are kept until Next asks, instead of having their usual effect. Call it once.
  absl::Status Watch(absl::Span<const int> signals);

  // The oldest signal not yet returned. Repeats of one that is still kept are merged. Cancelling
  // loses none.
  absl::StatusOr<int> Next();

 private:
  Loop* loop_ = nullptr;
  std::vector<int> arrived_;
  Waiter* waiter_ = nullptr;
  SignalWatcher watcher_;
};

}  // namespace weft

#endif  // WEFT_CORO_SIGNALS_H_
