// The part of a Topic that does not depend on its type.

#ifndef WEFT_CORO_INTERNAL_SYNC_TOPIC_CORE_H_
#define WEFT_CORO_INTERNAL_SYNC_TOPIC_CORE_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "weft/coro/cancel.h"
#include "weft/coro/internal/sync/wait_queue.h"
#include "weft/coro/semaphore.h"
#include "weft/loop/instant.h"
#include "weft/queue/list.h"

namespace weft::internal {

// One subscriber. The topic's mutex guards all but `drop`. It is linked until it is dropped.
struct TopicReader : ListNode<> {
  const CancelHandle drop;
  uint64_t next = 0;  // The number of the value that it takes next.
  // When it last had taken an eighth of the capacity, and how many it has taken since.
  Instant progressed_at = Instant::Past();
  size_t taken_since = 0;
};

class TopicCore {
 public:
  using Value = std::shared_ptr<const void>;

  TopicCore(size_t capacity, absl::Duration patience);

  void Add(TopicReader& reader);
  void Remove(TopicReader& reader);
  absl::Status Publish(Value value);
  absl::StatusOr<Value> Receive(TopicReader& reader);
  size_t subscribers() const;

 private:
  struct Entry {
    Value value;
    Instant published_at;
    size_t readers_left;
  };
  // What a call does once it has unlocked. Declare it before the lock.
  struct Afterwards;

  bool full() const { return entries_.size() >= capacity_; }
  void AwaitRoom(Instant due);
  void Detach(TopicReader& reader, Afterwards& afterwards);
  void PopFinished(Afterwards& afterwards);
  // Drops the readers that hold up a full topic and are out of time. Gives the earliest deadline of
  // those that still have time.
  Instant DropSlowReaders(Instant now, Afterwards& afterwards);

  const size_t capacity_;
  const absl::Duration patience_;
  Semaphore turn_{1};          // So that publishers keep their order.
  mutable BriefMutex mutex_;   // Guards the rest.
  std::deque<Entry> entries_;  // Those that some reader has yet to take.
  uint64_t first_ = 0;         // The number of the oldest.
  List<TopicReader> readers_;
  size_t reader_count_ = 0;
  List<QueuedWait> publisher_;  // The one that has `turn_`.
  List<QueuedWait> receivers_;
};

}  // namespace weft::internal

#endif  // WEFT_CORO_INTERNAL_SYNC_TOPIC_CORE_H_
