// What work asks of the loops and of shared resources, for a LoadShedder.
//
// Threads: any.

#ifndef WEFT_CORO_INTERNAL_SCHEDULER_METER_H_
#define WEFT_CORO_INTERNAL_SCHEDULER_METER_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

#include "weft/coro/internal/scheduler/fiber_record.h"

namespace weft::internal {

// Shared by one loop's work of one kind.
struct Demand {
  // How many pieces of it wait for a permit or a pool thread.
  std::atomic<int> queued = 0;
  // Its jobs that the pool is running, and whether those tend to compute and not to block.
  std::atomic<int> jobs = 0;
  std::atomic<float> share_computing = 0;
};

// One piece of work's. Its fibers' locals own it.
struct Meter : std::enable_shared_from_this<Meter> {
  // Once the work has ended, its fibers that live on no longer count as queued.
  void End() {
    if (waits.fetch_add(1 << 30) > 0) --demand->queued;
  }

  uint64_t id = 0;
  std::atomic<int64_t> ran_nanos = 0;
  // The other loop to which a Spreader has moved the work. Time there is not counted, since it
  // takes nothing from the loop that admitted the work.
  std::atomic<size_t> moved_to = SIZE_MAX;
  std::atomic<int> waits = 0;
  std::atomic<bool> stood_in_line = false;
  std::shared_ptr<Demand> demand;
};

// While one exists, the work of the fiber that made it counts as queued for a resource.
class Queueing {
 public:
  Queueing() {
    if (current_fiber == nullptr || current_fiber->meter == nullptr) return;
    meter_ = current_fiber->meter->shared_from_this();
    if (meter_->waits++ == 0) ++meter_->demand->queued;
  }
  Queueing(const Queueing&) = delete;
  ~Queueing() { End(); }

  // Returns the meter, if there is one.
  std::shared_ptr<Meter> End() {
    if (meter_ != nullptr && --meter_->waits == 0) --meter_->demand->queued;
    return std::move(meter_);
  }

 private:
  std::shared_ptr<Meter> meter_;
};

}  // namespace weft::internal

#endif  // WEFT_CORO_INTERNAL_SCHEDULER_METER_H_
