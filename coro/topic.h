// Sends each value to every subscriber, in one order: a chat room, or a feed of events.
//
//   weft::Topic<std::string> room;
//   WEFT_RETURN_IF_ERROR(room.Publish("hello"));                  // Publishers.
//
//   weft::Subscription news(room);                                // Each subscriber.
//   for (;;) {
//     WEFT_ASSIGN_OR_RETURN(std::shared_ptr<const std::string> line, news.Receive());
//     WEFT_RETURN_IF_ERROR(stream.WriteAll(*line));
//   }
//
// Publishers go at the pace of the fastest subscriber. The topic keeps a bounded backlog for slower
// ones, and stores each value once, however many they are. When that backlog is full:
//
// - If publishers spent an eighth of `patience` sleeping or waiting for input while it filled, the
//   feed is steady. The slowest subscribers are dropped at once, so that they hold up nobody.
// - Otherwise it is a burst, and publishers wait for the slowest. If that holds up a subscriber
//   which has taken the whole backlog, the slowest must take `capacity` values in `patience`. Such
//   waits also use up an allowance of ten times `patience`, which comes back at 4% of the time that
//   passes. The less of it is left, the sooner the slowest are dropped.
//
// Threads: fibers only, on any loops.
// Lifetime: a topic outlives its subscriptions and every wait on it.

#ifndef WEFT_CORO_TOPIC_H_
#define WEFT_CORO_TOPIC_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <ranges>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "weft/coro/cancel.h"
#include "weft/coro/internal/sync/topic_core.h"
#include "weft/coro/status.h"

namespace weft {

struct TopicOptions {
  // How far every subscriber may fall behind before publishers wait for one of them. At least 1.
  size_t capacity = 1024;
  // A subscriber that is that far behind is dropped if it has taken under an eighth of `capacity`
  // in this time. With zero it is dropped at once, and publishers never wait.
  absl::Duration patience = absl::Seconds(1);
  // The backlog is full at this many values, or at `max_backlog_bytes`, but never under `capacity`.
  size_t max_backlog = std::min(capacity, SIZE_MAX / 64) * 64;
  // Only the elements of a string or another container are counted, or else the size of the type.
  size_t max_backlog_bytes = size_t{64} << 20;
};

template <typename T>
class Topic {
 public:
  explicit Topic(const TopicOptions& options = {})
      : core_(
            {options.capacity, options.patience, options.max_backlog, options.max_backlog_bytes}) {}

  // For those who are subscribed now. Cancelling publishes nothing.
  absl::Status Publish(T value) {
    size_t bytes = sizeof(T);
    if constexpr (std::ranges::sized_range<T>)
      bytes += std::ranges::size(value) * sizeof(std::ranges::range_value_t<T>);
    return core_.Publish(std::make_shared<const T>(std::move(value)), bytes);
  }

  size_t subscribers() const { return core_.subscribers(); }

 private:
  template <typename>
  friend class Subscription;

  internal::TopicCore core_;
};

// A local variable, like a Timeout. If it is dropped, the rest of its C++ block is cancelled, which
// ends a write that is stuck on the slow reader.
template <typename T>
class [[nodiscard]] Subscription {
 public:
  [[nodiscard]] explicit Subscription(Topic<T>& topic) : core_(topic.core_) { core_.Add(reader_); }
  ~Subscription() { core_.Remove(reader_); }

  // The next value, for one fiber at a time. Cancelling loses none.
  absl::StatusOr<std::shared_ptr<const T>> Receive() {
    WEFT_ASSIGN_OR_RETURN(std::shared_ptr<const void> value, core_.Receive(reader_));
    return std::static_pointer_cast<const T>(std::move(value));
  }

  bool dropped() const { return reader_.drop.cancelled(); }

 private:
  internal::TopicCore& core_;
  internal::TopicReader reader_;
  const CancelOn block_{reader_.drop};
};

}  // namespace weft

#endif  // WEFT_CORO_TOPIC_H_
