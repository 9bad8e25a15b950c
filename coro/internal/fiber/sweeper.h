// Gives back the memory that one loop's fibers have stopped using. It sweeps once a second while
// any have run lately, and then stops, so an idle loop stays asleep.
//
// Threads: the loop's, except `heap_trimmers`.

#ifndef WEFT_CORO_INTERNAL_FIBER_SWEEPER_H_
#define WEFT_CORO_INTERNAL_FIBER_SWEEPER_H_

#include <atomic>
#include <cstddef>
#include <map>
#include <memory>
#include <string>
#include <typeindex>
#include <vector>

#include "weft/coro/internal/scheduler/scheduler.h"
#include "weft/loop/instant.h"
#include "weft/loop/timer.h"
#include "weft/queue/list.h"

namespace weft::internal {

// malloc_trim leaves the end of a thread's own heap alone. This trims it.
void TrimOwnHeap();

class Sweeper {
 public:
  explicit Sweeper(Scheduler& scheduler) : scheduler_(scheduler) {}

  void Start() { enabled_ = true; }
  void Stop();
  // Called whenever fibers run.
  void Rouse() {
    if (enabled_ && !timer_.active()) SweepLater();
  }

  // Empty strings with room in them. Each sweep frees them.
  std::vector<std::string> spare_buffers;
  size_t spare_bytes = 0;
  // The same for KeepSpare, the latest last.
  struct Spare {
    const void* kind;
    size_t size;
    std::shared_ptr<void> object;
  };
  std::vector<Spare> large;
  size_t large_bytes = 0;
  std::map<std::type_index, std::weak_ptr<void>> shared;  // For SharedOnLoop.
  // While this is not 0, malloc's free memory is given back too.
  std::atomic<int> heap_trimmers = 0;

 private:
  void SweepLater();
  void Begin();
  void Continue();
  // Returns whether a trim is still owed.
  bool TrimHeapIfCalmer(size_t load);

  Scheduler& scheduler_;
  bool enabled_ = false;
  Timer timer_;
  Instant began_;
  List<Fiber, ParkedLatelyTag> unswept_;
  size_t active_ = 0;     // Fibers that this sweep has found in use.
  size_t peak_load_ = 0;  // Since the heap was last trimmed.
  Instant trim_owed_since_ = Instant::Never();
};

}  // namespace weft::internal

#endif  // WEFT_CORO_INTERNAL_FIBER_SWEEPER_H_
