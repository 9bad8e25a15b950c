#include "weft/queue/timer_queue.h"

#include <cstdint>
#include <utility>

namespace weft {

void TimerQueue::CollectDue(uint64_t now) {
  while (levels_ != 0) {
    const unsigned first = FirstBucket();
    Bucket& bucket = buckets_[first];
    if (bucket.earliest > now) return;

    // Moving `passed_` inside the first bucket's range leaves every other bucket correct, and
    // sends each of this one's nodes to a lower level.
    passed_ = bucket.earliest;
    Nodes nodes = std::move(bucket.nodes);
    MarkEmpty(first);
    while (TimerNode* node = nodes.PopFront()) {
      if (node->deadline_ <= passed_) {
        due_.PushBack(*node);
      } else {
        Insert(*node, node->deadline_);
      }
    }
  }
}

}  // namespace weft
