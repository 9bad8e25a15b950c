// An intrusive queue with many producers and one consumer. It takes no lock and never allocates.
//
// The inbox also records whether its consumer sleeps, in the same word as its contents. So exactly
// one producer is told to wake the consumer for each sleep, and no wake-up can be lost:
//
//   if (inbox.Push(item)) Wake();                          // Producer.
//
//   if (inbox.TrySleep()) { Block(); inbox.EndSleep(); }   // Consumer.
//   inbox.Drain([](Item& item) { ... });
//
// Threads: Push from any thread or signal handler; the rest from the consumer.
// Lifetime: the inbox owns nothing. A pushed item is the consumer's at once; destroying it before
// it is drained stops the program.

#ifndef WEFT_QUEUE_INBOX_H_
#define WEFT_QUEUE_INBOX_H_

#include <atomic>
#include <utility>

#include "weft/queue/require.h"

namespace weft {

class InboxNode {
 public:
  InboxNode() = default;
  InboxNode(const InboxNode&) = delete;
  InboxNode& operator=(const InboxNode&) = delete;
  ~InboxNode() {
    WEFT_REQUIRE(older_ == this, "an inbox node must be drained before it is destroyed");
  }

 private:
  template <typename>
  friend class Inbox;

  InboxNode* older_ = this;  // Itself when in no inbox.
};

// T derives from InboxNode: publicly, or privately with this Inbox as a friend.
template <typename T>
class Inbox {
 public:
  // Returns true if the consumer was asleep; the caller must then wake it.
  [[nodiscard]] bool Push(T& item) {
    InboxNode* const node = &item;
    WEFT_REQUIRE(node->older_ == node, "a node can be in one inbox at a time");
    InboxNode* const asleep = &asleep_;
    InboxNode* newest = newest_.load(std::memory_order_relaxed);
    do {
      node->older_ = newest == asleep ? nullptr : newest;
    } while (!newest_.compare_exchange_weak(newest, node, std::memory_order_acq_rel,
                                            std::memory_order_relaxed));
    return newest == asleep;
  }

  // A hint: an item may arrive at any moment.
  bool empty() const {
    const InboxNode* newest = newest_.load(std::memory_order_relaxed);
    return newest == nullptr || newest == &asleep_;
  }

  // Calls `visit` on everything pushed so far, oldest first. It may free or push the item again.
  // The consumer must be awake.
  template <typename Visit>
  void Drain(Visit visit) {
    if (!empty()) VisitAll(newest_.exchange(nullptr, std::memory_order_acquire), visit);
  }

  // Drain and TrySleep in one step, which busy producers cannot make fail.
  template <typename Visit>
  void DrainAndSleep(Visit visit) {
    VisitAll(newest_.exchange(&asleep_, std::memory_order_acq_rel), visit);
  }

  // Marks the consumer asleep, unless an item is waiting.
  [[nodiscard]] bool TrySleep() {
    InboxNode* expected = nullptr;
    return newest_.compare_exchange_strong(expected, &asleep_, std::memory_order_release,
                                           std::memory_order_relaxed);
  }

  // Follows each sleep. Returns true if a producer was told to wake the consumer.
  bool EndSleep() {
    InboxNode* expected = &asleep_;
    return !newest_.compare_exchange_strong(expected, nullptr, std::memory_order_relaxed);
  }

 private:
  template <typename Visit>
  static void VisitAll(InboxNode* node, Visit& visit) {
    InboxNode* oldest = nullptr;
    while (node != nullptr) {
      InboxNode* const older = std::exchange(node->older_, oldest);
      oldest = std::exchange(node, older);
    }
    while (oldest != nullptr) {
      InboxNode* const newer = std::exchange(oldest->older_, oldest);
      visit(*static_cast<T*>(std::exchange(oldest, newer)));
    }
  }

  // Null, &asleep_, or a stack of items. Push releases its item and Drain acquires them all. Push
  // also acquires from TrySleep, so that the waker sees how the consumer is to be woken.
  std::atomic<InboxNode*> newest_ = nullptr;
  InboxNode asleep_;
};

}  // namespace weft

#endif  // WEFT_QUEUE_INBOX_H_
