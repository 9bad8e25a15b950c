// The part of a Topic that does not depend on its type.

#ifndef WEFT_CORO_INTERNAL_SYNC_TOPIC_CORE_H_
#define WEFT_CORO_INTERNAL_SYNC_TOPIC_CORE_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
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
  uint64_t joined_at = 0;  // The number of the first value that is for it.
  uint64_t next = 0;       // The number of the value that it takes next.
  // When it last had taken an eighth of the capacity, and how many it has taken since.
  Instant progressed_at = Instant::Past();
  size_t taken_since = 0;
};

class TopicCore {
 public:
  using Value = std::shared_ptr<const void>;
  // As TopicOptions.
  struct Limits {
    size_t capacity;
    absl::Duration patience;
    size_t max_backlog;
    size_t max_backlog_bytes;
  };

  explicit TopicCore(const Limits& limits);

  void Add(TopicReader& reader);
  void Remove(TopicReader& reader);
  absl::Status Publish(Value value, size_t bytes);
  absl::StatusOr<Value> Receive(TopicReader& reader);
  size_t subscribers() const;

 private:
  struct Entry {
    Value value;
    size_t bytes;
    Instant published_at;
    absl::Duration idle_before;  // The value of `idle_` when it was published.
    size_t readers_left;
  };
  // Two of these are equal if one fiber took both, and has not waited in between.
  struct Publisher {
    static Publisher Current();
    bool operator==(const Publisher&) const = default;

    const void* fiber = nullptr;
    uint32_t number = 0;
    uint16_t waits = 0;
  };
  // A pause in a burst, for the slowest readers to make room in a full backlog.
  struct Hold {
    Instant since;
    Instant until;
    uint64_t target;  // A reader that has not reached this value by `until` is dropped.
    bool spends_allowance;
  };
  // What a call does once it has unlocked. Declare it before the lock.
  struct Afterwards;

  uint64_t end() const { return first_ + entries_.size(); }
  bool AllReadersAreBehind() const;
  bool BacklogIsFull() const;
  bool PublisherMustWait() const;
  void AwaitRoom(Instant due);

  // Drops the readers that are `capacity` behind, and have made no progress for `patience`.
  void DropStuckReaders(Instant now, Afterwards& afterwards);
  // Begins or ends a hold, or drops the readers that keep the backlog full.
  void BoundBacklog(Instant now, Afterwards& afterwards);
  void BeginHold(Instant now);
  void EndHold(Instant now, Afterwards& afterwards);
  void DropIf(absl::FunctionRef<bool(const TopicReader&)> is_too_slow, Afterwards& afterwards);
  void Detach(TopicReader& reader, Afterwards& afterwards);
  // Frees the values that every reader has taken, and wakes a publisher that can go on.
  void NoteProgress(Afterwards& afterwards);

  const Limits limits_;
  Semaphore turn_{1};  // So that publishers keep their order. It also guards the next three.
  // The time that publishers have spent waiting for something other than this topic. It grows in a
  // steady feed, and stands still in a burst however busy the loop is.
  absl::Duration idle_;
  Publisher last_publisher_;
  Instant last_published_at_;

  mutable BriefMutex mutex_;   // Guards the rest.
  std::deque<Entry> entries_;  // Those that some reader has yet to take.
  size_t bytes_ = 0;           // Of those.
  uint64_t first_ = 0;         // The number of the oldest.
  List<TopicReader> readers_;
  size_t reader_count_ = 0;
  Instant next_check_ = Instant::Past();  // For stuck readers.
  bool check_put_off_ = false;            // Because the loop was late.
  std::optional<Hold> hold_;
  absl::Duration allowance_spent_;  // On holds, less what has been earned back.
  Instant last_hold_ended_;
  List<QueuedWait> publisher_;  // The one that has `turn_`.
  List<QueuedWait> receivers_;
};

}  // namespace weft::internal

#endif  // WEFT_CORO_INTERNAL_SYNC_TOPIC_CORE_H_
