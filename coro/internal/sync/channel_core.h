// The part of a channel that does not depend on its type. A send or a receive is a Select of one.

#ifndef WEFT_CORO_INTERNAL_SYNC_CHANNEL_CORE_H_
#define WEFT_CORO_INTERNAL_SYNC_CHANNEL_CORE_H_

#include <cstddef>
#include <cstdint>
#include <mutex>
#include <optional>
#include <span>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "weft/coro/internal/sync/wait_queue.h"

namespace weft::internal {

class ChannelCore;
class WaitingCall;

// One send or receive that a fiber offers to make.
struct Offer : QueuedWait {
  Offer(ChannelCore& on, void* its_value, bool is_send)
      : channel(on), value(its_value), sends(is_send) {}

  ChannelCore& channel;
  void* value;  // A T to move from, or a std::optional<T> to set.
  const bool sends;
  uint32_t position = 0;  // In its Select.
  // Written by whoever completes the offer, under the channel's mutex.
  bool taken = false;
  bool found_closed = false;
};

class ChannelCore {
 public:
  // Completes exactly one offer and returns its position, or none if cancelled. It reorders
  // `offers`, and overwrites `scratch`, which is as long.
  static absl::StatusOr<size_t> Select(std::span<Offer*> offers, std::span<ChannelCore*> scratch);
  static absl::StatusOr<std::optional<size_t>> TrySelect(std::span<Offer*> offers,
                                                         std::span<ChannelCore*> scratch);

  // The same for one offer, with less work. Sending on a closed channel is an error.
  absl::Status Complete(Offer& offer);
  bool TryComplete(Offer& offer);
  // Completes it up to `most` times, waiting only for the first. `moved` follows each, may be
  // called under the lock, and readies the offer for the next. Gives how many, which is 0 only once
  // closed.
  absl::StatusOr<size_t> CompleteSome(Offer& offer, size_t most, absl::FunctionRef<void()> moved);

  void Close();
  bool closed() const;
  size_t size() const;
  size_t capacity() const { return capacity_; }

 protected:
  explicit ChannelCore(size_t capacity) : capacity_(capacity) {}
  ~ChannelCore() = default;

 private:
  class AllLocked;

  // The buffer's slots are optionals too.
  virtual void* Slot(size_t index) = 0;
  // Moves the `used` values that begin at `first` to the start of a new buffer.
  virtual bool Resize(size_t slots, size_t first, size_t used) = 0;
  virtual void MoveToOptional(void* value, void* optional) = 0;
  virtual void MoveBetweenOptionals(void* from, void* to) = 0;

  static Offer* AttemptAny(std::span<Offer*> offers, Wakeups& wakeups);
  [[gnu::always_inline]] inline bool Attempt(Offer& offer, Wakeups& wakeups);
  [[gnu::always_inline]] inline bool AttemptSend(Offer& offer, Wakeups& wakeups);
  [[gnu::always_inline]] inline bool AttemptReceive(Offer& offer, Wakeups& wakeups);
  void Push(void* value);
  bool Grow();
  void FreeSlotsIfEmpty();
  [[gnu::always_inline]] inline bool Await(const WaitingCall& waiting, Offer& offer, Lock& lock);
  bool WaitThenFreeSlots(const WaitingCall& waiting, Offer& offer, Lock& lock);
  List<QueuedWait>& QueueFor(const Offer& offer) { return offer.sends ? senders_ : receivers_; }

  const size_t capacity_;
  mutable BriefMutex mutex_;
  size_t slots_ = 0;
  size_t first_ = 0;
  size_t size_ = 0;
  bool closed_ = false;
  List<QueuedWait> senders_;    // Only while the buffer is full.
  List<QueuedWait> receivers_;  // Only while it is empty.
};

}  // namespace weft::internal

#endif  // WEFT_CORO_INTERNAL_SYNC_CHANNEL_CORE_H_
