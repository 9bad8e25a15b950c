#include "weft/coro/internal/sync/channel_core.h"

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <utility>

#include "weft/coro/idle.h"
#include "weft/coro/internal/sync/waiting.h"
#include "weft/coro/status.h"
#include "weft/loop/timer.h"

namespace weft::internal {
namespace {

// The buffer's first size. One that is no larger is not worth a timer to free it.
constexpr size_t kFewSlots = 4;

// Calls `release` if the fiber is still parked after a while. Once it is woken, its channel may go.
template <typename F>
void WhenIdle(Timer& timer, F release) {
  Fiber* const fiber = current_fiber;
  if (fiber == nullptr) return;
  timer.StartAt(fiber->scheduler.loop(), fiber->scheduler.phase_start() + kIdleAfter, [=] {
    if (fiber->waiting_for != nullptr) release();
  });
}

[[gnu::noinline]] absl::Status ClosedChannelError() {
  return WithErrno(absl::FailedPreconditionError("send: the channel is closed"), EPIPE);
}

absl::Status StatusOf(const Offer& offer) {
  return offer.sends && offer.found_closed ? ClosedChannelError() : absl::OkStatus();
}

// A number below `limit`. A fixed seed keeps runs repeatable.
size_t Random(size_t limit) {
  static constinit thread_local uint64_t of_plain_thread = 0;
  uint64_t& state =
      current_fiber != nullptr ? current_fiber->scheduler.random_state() : of_plain_thread;
  state = state * 6364136223846793005U + 1442695040888963407U;  // Knuth's MMIX generator.
  return (state >> 32) * limit >> 32;
}

}  // namespace

// Locks in address order, so that two selects cannot deadlock.
class ChannelCore::AllLocked {
 public:
  AllLocked(std::span<Offer*> offers, std::span<ChannelCore*> scratch) {
    std::ranges::transform(offers, scratch.begin(), [](Offer* offer) { return &offer->channel; });
    std::ranges::sort(scratch);
    channels_ = {scratch.begin(), std::ranges::unique(scratch).begin()};
    for (ChannelCore* channel : channels_) channel->mutex_.lock();
  }
  AllLocked(const AllLocked&) = delete;
  ~AllLocked() {
    for (ChannelCore* channel : channels_) channel->mutex_.unlock();
  }

 private:
  std::span<ChannelCore*> channels_;
};

absl::StatusOr<size_t> ChannelCore::Select(std::span<Offer*> offers,
                                           std::span<ChannelCore*> scratch) {
  const WaitingCall waiting;
  WEFT_RETURN_IF_ERROR(waiting.status());
  Waiter waiter("select");
  const Offer* chosen = nullptr;
  Timer idle;
  {
    Wakeups wakeups;
    const AllLocked locked(offers, scratch);
    chosen = AttemptAny(offers, wakeups);
    for (Offer* offer : chosen ? offers.first(0) : offers) {
      offer->waiter = &waiter;
      offer->channel.QueueFor(*offer).PushBack(*offer);
      if (offer->sends || offer->channel.slots_ <= kFewSlots) continue;
      WhenIdle(idle, [offers] {
        for (Offer* each : offers) each->channel.FreeSlotsIfEmpty();
      });
    }
  }
  if (!chosen) {
    absl::Status status = waiter.Wait();
    for (Offer* offer : offers) {
      const std::lock_guard lock(offer->channel.mutex_);
      offer->Unlink();
      if (offer->taken) chosen = offer;
    }
    if (!chosen) return status;
  }
  WEFT_RETURN_IF_ERROR(StatusOf(*chosen));
  return chosen->position;
}

absl::StatusOr<std::optional<size_t>> ChannelCore::TrySelect(std::span<Offer*> offers,
                                                             std::span<ChannelCore*> scratch) {
  Wakeups wakeups;
  const AllLocked locked(offers, scratch);
  const Offer* const chosen = AttemptAny(offers, wakeups);
  if (chosen == nullptr) return std::nullopt;
  WEFT_RETURN_IF_ERROR(StatusOf(*chosen));
  return chosen->position;
}

// In a random order (a Fisher-Yates shuffle), so that each offer that is ready is as likely to win.
Offer* ChannelCore::AttemptAny(std::span<Offer*> offers, Wakeups& wakeups) {
  uint32_t position = 0;
  for (Offer* offer : offers) offer->position = position++;
  for (; !offers.empty(); offers = offers.subspan(1)) {
    std::swap(offers[0], offers[Random(offers.size())]);
    if (offers[0]->channel.Attempt(*offers[0], wakeups)) return offers[0];
  }
  return nullptr;
}

absl::Status ChannelCore::Complete(Offer& offer) {
  const WaitingCall waiting;
  if (waiting.cancelled()) return waiting.status();
  Wakeups wakeups;
  Lock lock(mutex_);
  return Attempt(offer, wakeups) || Await(waiting, offer, lock) ? StatusOf(offer)
                                                                : waiting.status();
}

absl::StatusOr<size_t> ChannelCore::CompleteSome(Offer& offer, size_t most,
                                                 absl::FunctionRef<void()> moved) {
  const WaitingCall waiting;
  if (waiting.cancelled()) return waiting.status();
  Wakeups wakeups;
  Lock lock(mutex_);
  size_t count = 0;
  for (; count < most && Attempt(offer, wakeups) && !offer.found_closed; ++count) moved();
  if (count > 0) return count;
  if (!offer.found_closed && !Await(waiting, offer, lock)) return waiting.status();
  WEFT_RETURN_IF_ERROR(StatusOf(offer));
  if (offer.found_closed) return 0;
  moved();
  return 1;
}

bool ChannelCore::Await(const WaitingCall& waiting, Offer& offer, Lock& lock) {
  const char* const name = offer.sends ? "channel send" : "channel receive";
  return !offer.sends && slots_ > kFewSlots ? WaitThenFreeSlots(waiting, offer, lock)
                                            : waiting.WaitIn(QueueFor(offer), offer, lock, name);
}

[[gnu::noinline]] bool ChannelCore::WaitThenFreeSlots(const WaitingCall& waiting, Offer& offer,
                                                      Lock& lock) {
  Timer idle;
  WhenIdle(idle, [this] { FreeSlotsIfEmpty(); });
  return waiting.WaitIn(receivers_, offer, lock, "channel receive");
}

void ChannelCore::FreeSlotsIfEmpty() {
  const std::lock_guard lock(mutex_);
  if (size_ == 0 && Resize(0, 0, 0)) slots_ = first_ = 0;
}

// Without memory the channel counts as full.
[[gnu::noinline]] bool ChannelCore::Grow() {
  const size_t slots = std::min(capacity_, std::max(kFewSlots, 2 * slots_));
  if (!Resize(slots, first_, size_)) return false;
  slots_ = slots;
  first_ = 0;
  return true;
}

bool ChannelCore::TryComplete(Offer& offer) {
  Wakeups wakeups;
  const std::lock_guard lock(mutex_);
  return Attempt(offer, wakeups);
}

bool ChannelCore::Attempt(Offer& offer, Wakeups& wakeups) {
  return offer.sends ? AttemptSend(offer, wakeups) : AttemptReceive(offer, wakeups);
}

bool ChannelCore::AttemptSend(Offer& offer, Wakeups& wakeups) {
  if (closed_) return offer.found_closed = true;
  if (auto* receiver = static_cast<Offer*>(wakeups.ClaimFirst(receivers_))) {
    MoveToOptional(offer.value, receiver->value);
    return receiver->taken = true;
  }
  if (size_ == slots_ && (size_ == capacity_ || !senders_.empty() || !Grow())) return false;
  Push(offer.value);
  return true;
}

bool ChannelCore::AttemptReceive(Offer& offer, Wakeups& wakeups) {
  auto* const sender = static_cast<Offer*>(wakeups.ClaimFirst(senders_));
  if (sender != nullptr) sender->taken = true;
  if (size_ > 0) {
    MoveBetweenOptionals(Slot(first_), offer.value);
    if (++first_ == slots_) first_ = 0;
    --size_;
    if (sender != nullptr) Push(sender->value);
    return true;
  }
  if (sender != nullptr) MoveToOptional(sender->value, offer.value);
  return sender != nullptr || (offer.found_closed = closed_);
}

void ChannelCore::Push(void* value) {
  const size_t index = first_ + size_++;
  MoveToOptional(value, Slot(index < slots_ ? index : index - slots_));
}

void ChannelCore::Close() {
  Wakeups wakeups;
  const std::lock_guard lock(mutex_);
  closed_ = true;
  for (List<QueuedWait>* queue : {&senders_, &receivers_}) {
    while (auto* offer = static_cast<Offer*>(wakeups.ClaimFirst(*queue))) {
      offer->taken = offer->found_closed = true;
    }
  }
}

bool ChannelCore::closed() const {
  const std::lock_guard lock(mutex_);
  return closed_;
}

size_t ChannelCore::size() const {
  const std::lock_guard lock(mutex_);
  return size_;
}

}  // namespace weft::internal
