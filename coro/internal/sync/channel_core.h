// The part of a channel that does not depend on its type. A send or a receive is a Select of one.
//
// The buffer is a ring with a lock for each end, so a sender and a receiver on two cores work at
// once. One end's lock is enough to move a value while nobody waits. All else is changed under
// both, the senders' first, and may be read under either. A channel with no buffer uses only that
// one.

#ifndef WEFT_CORO_INTERNAL_SYNC_CHANNEL_CORE_H_
#define WEFT_CORO_INTERNAL_SYNC_CHANNEL_CORE_H_

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <new>
#include <optional>
#include <span>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "weft/coro/internal/sync/wait_queue.h"
#include "weft/loop/support/spinner.h"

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
  // Written by whoever completes the offer, with the channel locked.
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
  // Moves up to `most` values, waiting only for the first, and gives how many: 0 only once closed.
  // Either `move_run` fills or empties a run of slots, or the offer is completed and `moved`
  // readies it for the next. Both may be called under a lock.
  absl::StatusOr<size_t> CompleteSome(Offer& offer, size_t most,
                                      absl::FunctionRef<void(void* slots, size_t count)> move_run,
                                      absl::FunctionRef<void()> moved);

  void Close();
  bool closed() const;
  size_t size() const;
  size_t capacity() const { return capacity_; }

 protected:
  ChannelCore(size_t capacity, size_t slot_size, size_t alignment)
      : capacity_(capacity), slot_size_(slot_size), alignment_(std::align_val_t{alignment}) {}
  ~ChannelCore() = default;

  // For the destructor of the class that knows the values' type.
  void Clear();

 private:
  class AllLocked;

  struct End {
    BriefMutex mutex;
    bool plain = true;              // Nobody waits and it is open, so this lock is enough.
    size_t offset = 0;              // Of its next slot.
    std::atomic<size_t> moved = 0;  // Values so far. It publishes their slots to the other end.
    size_t limit = 0;               // How far `moved` may go, as of the last look at the other end.
  };

  class WholeLock;

  virtual void MoveToSlot(void* value, void* slot) = 0;
  virtual void MoveToOptional(void* value, void* optional) = 0;
  virtual void MoveFromSlot(void* slot, void* optional) = 0;
  virtual void Destroy(void* slot) = 0;

  // Under one end's lock.
  template <typename MoveRun>
  [[gnu::always_inline]] inline size_t MoveRuns(End& end, size_t most, MoveRun move_run);
  template <typename MoveRun>
  [[gnu::always_inline]] inline size_t MoveAtEnd(bool sends, size_t most,
                                                 const WaitingCall* waiting, MoveRun move_run);
  [[gnu::always_inline]] inline bool MoveOneAtEnd(Offer& offer, const WaitingCall* waiting);
  char* Advance(End& end, size_t count = 1) const;
  void LookAgain(bool sends, const WaitingCall* waiting);
  [[gnu::always_inline]] inline support::Spinner* SpinnerFor(bool sends,
                                                             const WaitingCall& waiting) const;
  [[gnu::always_inline]] inline void Push(void* value);
  [[gnu::always_inline]] inline void Pop(void* optional);

  // Under both.
  static Offer* AttemptAny(std::span<Offer*> offers, Wakeups& wakeups);
  [[gnu::always_inline]] inline bool Attempt(Offer& offer, Wakeups& wakeups);
  [[gnu::always_inline]] inline bool AttemptSend(Offer& offer, Wakeups& wakeups);
  [[gnu::always_inline]] inline bool AttemptReceive(Offer& offer, Wakeups& wakeups);
  size_t buffered() const {
    return in_.moved.load(std::memory_order_relaxed) - out_.moved.load(std::memory_order_relaxed);
  }
  [[gnu::always_inline]] inline void Count(size_t pushed, size_t popped);
  bool SetSlots(size_t slots);
  [[gnu::always_inline]] inline bool Await(const WaitingCall& waiting, Offer& offer,
                                           WholeLock& lock);
  bool WaitThenFreeSlots(const WaitingCall& waiting, Offer& offer, WholeLock& lock);
  List<QueuedWait>& QueueFor(const Offer& offer) { return offer.sends ? senders_ : receivers_; }

  absl::Status CompleteBuffered(Offer& offer);
  void Lock() const;
  void Unlock() const;
  void FreeSlotsIfEmpty();

  const size_t capacity_;
  const size_t slot_size_;
  const std::align_val_t alignment_;
  char* buffer_ = nullptr;
  size_t slots_ = 0;
  bool closed_ = false;
  // The thread that last sent and received with both ends locked. Spinning helps only between two.
  std::array<const void*, 2> threads_{};

  // All of the above seldom changes. Each of these has a cache line.
  alignas(64) mutable End in_;
  List<QueuedWait> senders_;    // Only while the buffer is full.
  List<QueuedWait> receivers_;  // Only while it is empty.
  alignas(64) mutable End out_;
};

}  // namespace weft::internal

#endif  // WEFT_CORO_INTERNAL_SYNC_CHANNEL_CORE_H_
