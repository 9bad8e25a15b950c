#include "weft/coro/internal/sync/topic_core.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "weft/coro/fiber.h"
#include "weft/coro/internal/sync/waiting.h"
#include "weft/coro/status.h"
#include "weft/queue/require.h"

namespace weft::internal {

// After a loop was held up, its subscribers get this long to run before they are judged.
constexpr absl::Duration kCatchUp = absl::Milliseconds(20);

struct TopicCore::Afterwards {
  ~Afterwards() {
    for (const CancelHandle& drop : drops) drop.Cancel();
  }

  Wakeups wakeups;
  std::vector<CancelHandle> drops;
  std::vector<Value> values;  // Their destructors are the user's code.
};

TopicCore::TopicCore(size_t capacity, absl::Duration patience)
    : capacity_(capacity), patience_(patience) {
  WEFT_REQUIRE(capacity > 0, "a topic has a capacity of at least 1");
}

size_t TopicCore::subscribers() const {
  const std::lock_guard lock(mutex_);
  return reader_count_;
}

void TopicCore::Add(TopicReader& reader) {
  const std::lock_guard lock(mutex_);
  reader.next = first_ + entries_.size();
  readers_.PushBack(reader);
  ++reader_count_;
}

void TopicCore::Remove(TopicReader& reader) {
  Afterwards afterwards;
  const std::lock_guard lock(mutex_);
  if (reader.linked()) Detach(reader, afterwards);
}

void TopicCore::Detach(TopicReader& reader, Afterwards& afterwards) {
  reader.Unlink();
  --reader_count_;
  for (size_t i = reader.next - first_; i < entries_.size(); ++i) --entries_[i].readers_left;
  PopFinished(afterwards);
}

void TopicCore::PopFinished(Afterwards& afterwards) {
  for (; !entries_.empty() && entries_.front().readers_left == 0; ++first_) {
    if (Value& value = entries_.front().value) afterwards.values.push_back(std::move(value));
    entries_.pop_front();
    afterwards.wakeups.ClaimFirst(publisher_);
  }
}

Instant TopicCore::DropSlowReaders(Instant now, Afterwards& afterwards) {
  const Instant oldest = entries_.front().published_at;
  Instant next = Instant::Never();
  std::vector<TopicReader*> slow;
  for (TopicReader& reader : readers_) {
    if (reader.next != first_) continue;
    const Instant due = std::max(reader.progressed_at, oldest) + patience_;
    due <= now ? slow.push_back(&reader) : void(next = std::min(next, due));
  }
  for (TopicReader* reader : slow) {
    afterwards.drops.push_back(reader->drop);
    Detach(*reader, afterwards);
  }
  return next;
}

absl::Status TopicCore::Publish(Value value) {
  WEFT_RETURN_IF_ERROR(turn_.Acquire());
  const absl::Cleanup release = [this] { turn_.Release(); };
  for (bool waited = false;; waited = true) {
    const Instant now = Now();
    Instant due = now + kCatchUp;
    {
      Afterwards afterwards;
      const std::lock_guard lock(mutex_);
      if (full() && (waited || !LoopIsLate(now))) due = DropSlowReaders(now, afterwards);
      if (!full()) {
        if (reader_count_ > 0) entries_.push_back({std::move(value), now, reader_count_});
        afterwards.wakeups.ClaimAll(receivers_);
        return absl::OkStatus();
      }
    }
    AwaitRoom(due);
    WEFT_RETURN_IF_ERROR(BeginWait());
  }
}

void TopicCore::AwaitRoom(Instant due) {
  const Timeout timeout(due);
  const WaitingCall waiting;
  QueuedWait wait;
  Lock lock(mutex_);
  if (full() && !waiting.cancelled()) waiting.WaitIn(publisher_, wait, lock, "topic");
}

absl::StatusOr<TopicCore::Value> TopicCore::Receive(TopicReader& reader) {
  for (;;) {
    const WaitingCall waiting;
    WEFT_RETURN_IF_ERROR(waiting.status());
    Afterwards afterwards;
    QueuedWait wait;
    Lock lock(mutex_);
    if (!reader.linked()) return absl::CancelledError("the subscriber was too slow");
    if (reader.next == first_ + entries_.size()) {
      waiting.WaitIn(receivers_, wait, lock, "topic");
      continue;
    }
    if (++reader.taken_since > (capacity_ - 1) / 8) {
      reader.progressed_at = Now();
      reader.taken_since = 0;
    }
    Entry& entry = entries_[reader.next++ - first_];
    Value value = --entry.readers_left == 0 ? std::move(entry.value) : entry.value;
    PopFinished(afterwards);
    return value;
  }
}

}  // namespace weft::internal
