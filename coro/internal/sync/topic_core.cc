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
// A check for stuck readers visits every reader, so it is made only this often in each `patience`.
constexpr int kChecksPerPatience = 16;
// A feed is steady if its publishers were idle for this share of `patience` as the backlog filled.
constexpr double kSteadyShare = 0.125;
// The allowance for holds, in units of `patience`, and the share of time that earns it back.
constexpr int kAllowance = 10;
constexpr double kEarnedShare = 0.04;

struct TopicCore::Afterwards {
  ~Afterwards() {
    for (const CancelHandle& drop : drops) drop.Cancel();
  }

  Wakeups wakeups;
  std::vector<CancelHandle> drops;
  std::vector<Value> values;  // Their destructors are the user's code.
};

TopicCore::TopicCore(const Limits& limits) : limits_(limits) {
  WEFT_REQUIRE(limits.capacity > 0, "a topic has a capacity of at least 1");
}

TopicCore::Publisher TopicCore::Publisher::Current() {
  const Fiber& self = CurrentFiber();
  return {&self, self.number, self.waits};
}

size_t TopicCore::subscribers() const {
  const std::lock_guard lock(mutex_);
  return reader_count_;
}

void TopicCore::Add(TopicReader& reader) {
  Afterwards afterwards;
  const std::lock_guard lock(mutex_);
  reader.joined_at = end();
  reader.next = end();
  readers_.PushBack(reader);
  ++reader_count_;
  NoteProgress(afterwards);  // The new reader is not behind.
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
  NoteProgress(afterwards);
}

void TopicCore::NoteProgress(Afterwards& afterwards) {
  for (; !entries_.empty() && entries_.front().readers_left == 0; ++first_) {
    if (Value& value = entries_.front().value) afterwards.values.push_back(std::move(value));
    bytes_ -= entries_.front().bytes;
    entries_.pop_front();
  }
  if (!publisher_.empty() && !PublisherMustWait()) afterwards.wakeups.ClaimFirst(publisher_);
}

bool TopicCore::AllReadersAreBehind() const {
  return entries_.size() >= limits_.capacity &&
         entries_[entries_.size() - limits_.capacity].readers_left == reader_count_;
}

bool TopicCore::BacklogIsFull() const {
  return entries_.size() >= limits_.capacity &&
         (entries_.size() >= limits_.max_backlog || bytes_ >= limits_.max_backlog_bytes);
}

bool TopicCore::PublisherMustWait() const {
  return hold_ ? first_ < hold_->target : AllReadersAreBehind();
}

void TopicCore::DropIf(absl::FunctionRef<bool(const TopicReader&)> is_too_slow,
                       Afterwards& afterwards) {
  std::vector<TopicReader*> slow;
  for (TopicReader& reader : readers_) {
    if (is_too_slow(reader)) slow.push_back(&reader);
  }
  for (TopicReader* reader : slow) {
    afterwards.drops.push_back(reader->drop);
    Detach(*reader, afterwards);
  }
}

void TopicCore::DropStuckReaders(Instant now, Afterwards& afterwards) {
  if (entries_.size() < limits_.capacity || now < next_check_) return;
  check_put_off_ = !check_put_off_ && LoopIsLate(now);
  if (check_put_off_) {
    next_check_ = now + kCatchUp;
    return;
  }
  next_check_ = now + limits_.patience / kChecksPerPatience;
  auto is_stuck = [&](const TopicReader& reader) {
    if (end() - reader.next < limits_.capacity) return false;
    const Instant oldest_unread = entries_[reader.next - first_].published_at;
    return std::max(reader.progressed_at, oldest_unread) + limits_.patience <= now;
  };
  DropIf(is_stuck, afterwards);
}

void TopicCore::BeginHold(Instant now) {
  // A newcomer is not behind even if it never reads. So a hold counts as keeping a faster reader
  // waiting only if that reader has kept up through the whole backlog.
  auto is_kept_waiting = [this](const TopicReader& reader) {
    return reader.joined_at <= first_ && end() - reader.next < limits_.capacity;
  };
  if (std::none_of(readers_.begin(), readers_.end(), is_kept_waiting)) {
    hold_ = {.since = now,
             .until = now + limits_.patience,
             .target = first_ + (limits_.capacity + 7) / 8,
             .spends_allowance = false};
    return;
  }
  allowance_spent_ -= std::min(allowance_spent_, (now - last_hold_ended_) * kEarnedShare);
  // With large values, the whole backlog may be little more than `capacity`.
  const size_t room = std::clamp<size_t>(entries_.size() / 8, 1, limits_.capacity);
  hold_ = {.since = now,
           .until = now + (limits_.patience - allowance_spent_ / kAllowance),
           .target = first_ + room,
           .spends_allowance = true};
}

void TopicCore::EndHold(Instant now, Afterwards& afterwards) {
  const Hold hold = *std::exchange(hold_, std::nullopt);
  if (first_ < hold.target)
    DropIf([&](const TopicReader& reader) { return reader.next < hold.target; }, afterwards);
  if (!hold.spends_allowance) return;
  allowance_spent_ += std::min(now, hold.until) - hold.since;
  last_hold_ended_ = now;
}

void TopicCore::BoundBacklog(Instant now, Afterwards& afterwards) {
  if (hold_ && (first_ >= hold_->target || now >= hold_->until)) EndHold(now, afterwards);
  // While no reader is ready for more, waiting holds up none of them, and costs no allowance.
  while (!hold_ && BacklogIsFull() && !AllReadersAreBehind()) {
    if (idle_ - entries_.front().idle_before >= limits_.patience * kSteadyShare) {
      DropIf([this](const TopicReader& reader) { return reader.next == first_; }, afterwards);
    } else {
      BeginHold(now);
    }
  }
}

absl::Status TopicCore::Publish(Value value, size_t bytes) {
  WEFT_RETURN_IF_ERROR(turn_.Acquire());
  const absl::Cleanup release = [this] { turn_.Release(); };
  Instant now = Now();
  if (Publisher::Current() != last_publisher_) idle_ += now - last_published_at_;
  const absl::Cleanup note_end = [&] {
    last_publisher_ = Publisher::Current();
    last_published_at_ = now;
  };
  for (;;) {
    Instant due;
    {
      Afterwards afterwards;
      const std::lock_guard lock(mutex_);
      DropStuckReaders(now, afterwards);
      BoundBacklog(now, afterwards);
      if (!PublisherMustWait()) {
        if (reader_count_ == 0) return absl::OkStatus();
        entries_.push_back({std::move(value), bytes, now, idle_, reader_count_});
        bytes_ += bytes;
        afterwards.wakeups.ClaimAll(receivers_);
        return absl::OkStatus();
      }
      due = hold_ ? hold_->until : next_check_;
    }
    AwaitRoom(due);
    now = Now();
    WEFT_RETURN_IF_ERROR(WaitingCall().status(WaitKind::kTopic));
  }
}

void TopicCore::AwaitRoom(Instant due) {
  const Timeout timeout(due);
  const WaitingCall waiting;
  QueuedWait wait;
  Lock lock(mutex_);
  if (PublisherMustWait() && !waiting.cancelled()) waiting.WaitIn(publisher_, wait, lock, "topic");
}

absl::StatusOr<TopicCore::Value> TopicCore::Receive(TopicReader& reader) {
  for (;;) {
    const WaitingCall waiting;
    WEFT_RETURN_IF_ERROR(waiting.status(WaitKind::kTopic));
    Afterwards afterwards;
    QueuedWait wait;
    Lock lock(mutex_);
    if (!reader.linked())
      return FromDependency(absl::CancelledError("the subscriber was too slow"));
    if (reader.next == end()) {
      waiting.WaitIn(receivers_, wait, lock, "topic");
      continue;
    }
    if (++reader.taken_since > (limits_.capacity - 1) / 8) {
      reader.progressed_at = Now();
      reader.taken_since = 0;
    }
    Entry& entry = entries_[reader.next++ - first_];
    Value value = --entry.readers_left == 0 ? std::move(entry.value) : entry.value;
    NoteProgress(afterwards);
    return value;
  }
}

}  // namespace weft::internal
