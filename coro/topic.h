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
// In a burst, publishers wait for subscribers that are keeping up, so those lose nothing. A
// subscriber that is not is dropped. So the slowest one that is kept sets the pace. A value is
// stored once, however many there are.
//
// Threads: fibers only, on any loops.
// Lifetime: a topic outlives its subscriptions and every wait on it.

#ifndef WEFT_CORO_TOPIC_H_
#define WEFT_CORO_TOPIC_H_

#include <cstddef>
#include <memory>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "weft/coro/cancel.h"
#include "weft/coro/internal/sync/topic_core.h"
#include "weft/coro/status.h"

namespace weft {

struct TopicOptions {
  // How far a subscriber may fall behind before publishers wait for it. At least 1.
  size_t capacity = 1024;
  // One that far behind is dropped if it has taken under an eighth of `capacity` in this time. With
  // zero, publishers do not wait for it.
  absl::Duration patience = absl::Seconds(1);
};

template <typename T>
class Topic {
 public:
  explicit Topic(const TopicOptions& options = {}) : core_(options.capacity, options.patience) {}

  // For those who are subscribed now. Cancelling publishes nothing.
  absl::Status Publish(T value) {
    return core_.Publish(std::make_shared<const T>(std::move(value)));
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
