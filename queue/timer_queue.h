// An intrusive queue of deadlines. Insert and Remove are O(1), never allocate and cannot fail.
//
// It is a radix heap: an entry's bucket is chosen by the highest base-64 digit in which its
// deadline differs from the time already passed, and a bucket is sorted only when it comes due.
// Most timers are stopped long before that. Unlike in a timing wheel, deadlines stay exact.
//
// Threads: one at a time, for a queue and its nodes together.
// Lifetime: the queue owns nothing. Destroying a queued node or a non-empty queue stops the
// program.

#ifndef WEFT_QUEUE_TIMER_QUEUE_H_
#define WEFT_QUEUE_TIMER_QUEUE_H_

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <limits>

#include "weft/queue/list.h"

namespace weft {

class TimerNode : private ListNode<TimerNode> {
 public:
  // True from Insert until Remove or PopDue.
  bool queued() const { return linked(); }
  uint64_t deadline() const { return deadline_; }

 private:
  friend class TimerQueue;
  friend class List<TimerNode, TimerNode>;

  uint64_t deadline_ = 0;
  uint32_t bucket_ = 0;
};

class TimerQueue {
 public:
  static constexpr uint64_t kNever = std::numeric_limits<uint64_t>::max();

  bool empty() const { return levels_ == 0 && due_.empty(); }

  // A deadline before the `now` of an earlier CollectDue may be ordered as if it were that late.
  void Insert(TimerNode& node, uint64_t deadline) {
    node.deadline_ = deadline;
    const uint64_t key = std::max(deadline, passed_);
    const unsigned level = (std::bit_width((key ^ passed_) | 1) - 1) / kDigitBits;
    const unsigned digit = (key >> (level * kDigitBits)) % kDigits;
    node.bucket_ = level * kDigits + digit;
    Bucket& bucket = buckets_[node.bucket_];
    bucket.earliest = bucket.nodes.empty() ? key : std::min(bucket.earliest, key);
    bucket.nodes.PushBack(node);
    digits_[level] |= uint64_t{1} << digit;
    levels_ |= 1U << level;
  }

  // Also takes back a node that was collected but not yet popped. Does nothing if not queued.
  void Remove(TimerNode& node) {
    if (!node.queued()) return;
    node.Unlink();
    if (buckets_[node.bucket_].nodes.empty()) MarkEmpty(node.bucket_);
  }

  // When CollectDue should next be called, or kNever. It is the earliest deadline, or that of an
  // earlier node which has since been removed.
  uint64_t NextDeadline() const {
    if (!due_.empty()) return passed_;
    return levels_ == 0 ? kNever : buckets_[FirstBucket()].earliest;
  }

  // Sets aside every node whose deadline is at or before `now`, for PopDue. Nodes inserted later
  // wait for the next call. `now` never goes back.
  void CollectDue(uint64_t now);

  bool has_due() const { return !due_.empty(); }
  // The next collected node, by deadline and then by insertion, or null.
  TimerNode* PopDue() { return due_.PopFront(); }

 private:
  static constexpr unsigned kDigitBits = 6;
  static constexpr unsigned kDigits = 1 << kDigitBits;
  static constexpr unsigned kLevels = (64 + kDigitBits - 1) / kDigitBits;

  using Nodes = List<TimerNode, TimerNode>;
  struct Bucket {
    Nodes nodes;
    uint64_t earliest = 0;  // Of the nodes added since it was last empty.
  };

  unsigned FirstBucket() const {
    const unsigned level = std::countr_zero(levels_);
    return level * kDigits + std::countr_zero(digits_[level]);
  }

  void MarkEmpty(unsigned bucket) {
    const unsigned level = bucket / kDigits;
    digits_[level] &= ~(uint64_t{1} << bucket % kDigits);
    if (digits_[level] == 0) levels_ &= ~(1U << level);
  }

  uint64_t passed_ = 0;                     // No bucket's `earliest` is before this.
  uint32_t levels_ = 0;                     // A bit for each level that holds a node.
  std::array<uint64_t, kLevels> digits_{};  // A bit for each bucket that holds a node.
  Nodes due_;
  std::array<Bucket, size_t{kLevels} * kDigits> buckets_;
};

}  // namespace weft

#endif  // WEFT_QUEUE_TIMER_QUEUE_H_
