#include "weft/coro/internal/sync/channel_core.h"

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <utility>

#include "weft/coro/idle.h"
#include "weft/coro/internal/sync/waiting.h"
#include "weft/coro/status.h"
#include "weft/loop/timer.h"
#include "weft/queue/prefetch.h"

namespace weft::internal {
namespace {

// The buffer's first size. One that is no larger is not worth a timer to free it.
constexpr size_t kFewSlots = 4;

// Each look at the other end takes its cache line away and stalls it. So an end that is catching up
// waits a moment for a run of this many values, or a quarter of the buffer.
constexpr size_t kRun = 32;
constexpr size_t kMostPrefetched = 1024;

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

const char* NameOf(const Offer& offer) { return offer.sends ? "channel send" : "channel receive"; }

// A number below `limit`. A fixed seed keeps runs repeatable.
size_t Random(size_t limit) {
  static constinit thread_local uint64_t of_plain_thread = 0;
  uint64_t& state =
      current_fiber != nullptr ? current_fiber->scheduler.random_state() : of_plain_thread;
  state = state * 6364136223846793005U + 1442695040888963407U;  // Knuth's MMIX generator.
  return (state >> 32) * limit >> 32;
}

}  // namespace

inline void ChannelCore::Lock() const {
  in_.mutex.lock();
  if (capacity_ > 0) out_.mutex.lock();
}

inline void ChannelCore::Unlock() const {
  if (capacity_ > 0) {
    in_.plain = out_.plain = senders_.empty() && receivers_.empty() && !closed_;
    out_.mutex.unlock();
  }
  in_.mutex.unlock();
}

class ChannelCore::WholeLock {
 public:
  explicit WholeLock(const ChannelCore& channel) : channel_(channel) { lock(); }
  WholeLock(const WholeLock&) = delete;
  ~WholeLock() {
    if (held_) unlock();
  }

  void lock() {
    channel_.Lock();
    held_ = true;
  }
  void unlock() {
    channel_.Unlock();
    held_ = false;
  }

 private:
  const ChannelCore& channel_;
  bool held_ = false;
};

// Locks in address order, so that two selects cannot deadlock.
class ChannelCore::AllLocked {
 public:
  AllLocked(std::span<Offer*> offers, std::span<ChannelCore*> scratch) {
    std::ranges::transform(offers, scratch.begin(), [](Offer* offer) { return &offer->channel; });
    std::ranges::sort(scratch);
    channels_ = {scratch.begin(), std::ranges::unique(scratch).begin()};
    for (ChannelCore* channel : channels_) channel->Lock();
  }
  AllLocked(const AllLocked&) = delete;
  ~AllLocked() {
    for (ChannelCore* channel : channels_) channel->Unlock();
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
      const WholeLock lock(offer->channel);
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

// Moves what the end's limit allows, and returns how many.
template <typename MoveRun>
size_t ChannelCore::MoveRuns(End& end, size_t most, MoveRun move_run) {
  const size_t before = end.moved.load(std::memory_order_relaxed);
  const size_t count = std::min(end.limit - before, most);
  if (count == 0) return 0;
  const size_t first = count == 1 ? 1 : std::min(count, slots_ - end.offset / slot_size_);
  move_run(Advance(end, first), first);
  if (first < count) move_run(Advance(end, count - first), count - first);
  end.moved.store(before + count, std::memory_order_release);
  return count;
}

// If it moves none, the caller goes on under both locks.
template <typename MoveRun>
size_t ChannelCore::MoveAtEnd(bool sends, size_t most, const WaitingCall* waiting,
                              MoveRun move_run) {
  if (capacity_ == 0) return 0;
  End& end = sends ? in_ : out_;
  const std::lock_guard lock(end.mutex);
  if (end.plain && end.limit - end.moved.load(std::memory_order_relaxed) < most)
    LookAgain(sends, waiting);
  return end.plain ? MoveRuns(end, most, move_run) : 0;
}

bool ChannelCore::MoveOneAtEnd(Offer& offer, const WaitingCall* waiting) {
  return MoveAtEnd(offer.sends, 1, waiting, [&](void* slot, size_t) {
           if (offer.sends) {
             MoveToSlot(offer.value, slot);
           } else {
             MoveFromSlot(slot, offer.value);
           }
         }) > 0;
}

// Renews an end's limit. It lets go of that end's lock while it spins.
[[gnu::noinline]] void ChannelCore::LookAgain(bool sends, const WaitingCall* waiting) {
  End& end = sends ? in_ : out_;
  const std::atomic<size_t>& other = (sends ? out_ : in_).moved;
  auto look = [&] {
    end.limit = other.load(std::memory_order_acquire) + (sends ? slots_ : 0);
    return end.limit - end.moved.load(std::memory_order_relaxed);
  };
  const size_t run = std::clamp<size_t>(slots_ / 4, 1, kRun);
  size_t ready = look();
  if (ready < run && waiting != nullptr && (sends ? slots_ == capacity_ : slots_ > 0)) {
    if (support::Spinner* const spinner = SpinnerFor(sends, *waiting)) {
      const size_t seen = end.limit - (sends ? slots_ : 0);
      end.mutex.unlock();
      spinner->SpinBriefly(static_cast<int>(run), [&] {
        return other.load(std::memory_order_relaxed) - seen >= run - ready;
      });
      end.mutex.lock();
      ready = look();
    }
  }
  // All at once, as each of these lines may have to come from the other core.
  const size_t bytes = std::min(ready * slot_size_, kMostPrefetched);
  for (size_t at = end.offset, done = 0; done < bytes; done += 64, at += 64) {
    if (at >= slots_ * slot_size_) at = 0;
    if (sends) {
      PrefetchToWrite(buffer_, static_cast<ptrdiff_t>(at));
    } else {
      Prefetch(buffer_ + at, 0, 1);
    }
  }
}

support::Spinner* ChannelCore::SpinnerFor(bool sends, const WaitingCall& waiting) const {
  const void* const other = threads_[!sends];
  return other != __builtin_thread_pointer() && other != nullptr ? waiting.SpinnerIfIdle()
                                                                 : nullptr;
}

// The case of no buffer is apart, as a hand-off costs little more than the branches that this
// saves.
absl::Status ChannelCore::Complete(Offer& offer) {
  if (capacity_ > 0) return CompleteBuffered(offer);
  const WaitingCall waiting;
  if (waiting.cancelled()) return waiting.status();
  Wakeups wakeups;
  std::unique_lock lock(in_.mutex);
  return Attempt(offer, wakeups) || waiting.WaitIn(QueueFor(offer), offer, lock, NameOf(offer),
                                                   SpinnerFor(offer.sends, waiting))
             ? StatusOf(offer)
             : waiting.status(WaitKind::kChannel);
}

[[gnu::noinline]] absl::Status ChannelCore::CompleteBuffered(Offer& offer) {
  const WaitingCall waiting;
  if (waiting.cancelled()) return waiting.status();
  if (MoveOneAtEnd(offer, &waiting)) return absl::OkStatus();
  Wakeups wakeups;
  WholeLock lock(*this);
  return Attempt(offer, wakeups) || Await(waiting, offer, lock)
             ? StatusOf(offer)
             : waiting.status(WaitKind::kChannel);
}

absl::StatusOr<size_t> ChannelCore::CompleteSome(Offer& offer, size_t most,
                                                 absl::FunctionRef<void(void*, size_t)> move_run,
                                                 absl::FunctionRef<void()> moved) {
  const WaitingCall waiting;
  if (waiting.cancelled()) return waiting.status();
  size_t count = MoveAtEnd(offer.sends, most, &waiting, move_run);
  if (count > 0) return count;
  Wakeups wakeups;
  WholeLock lock(*this);
  while (count < most && Attempt(offer, wakeups) && !offer.found_closed) {
    moved();
    if (++count == most || slots_ == 0 || !senders_.empty() || !receivers_.empty()) continue;
    Count(0, 0);
    return count + MoveRuns(offer.sends ? in_ : out_, most - count, move_run);
  }
  if (count > 0) return count;
  if (!offer.found_closed && !Await(waiting, offer, lock))
    return waiting.status(WaitKind::kChannel);
  WEFT_RETURN_IF_ERROR(StatusOf(offer));
  if (offer.found_closed) return 0;
  moved();
  return 1;
}

bool ChannelCore::Await(const WaitingCall& waiting, Offer& offer, WholeLock& lock) {
  if (!offer.sends && slots_ > kFewSlots) return WaitThenFreeSlots(waiting, offer, lock);
  // With no slots, it has not spun at its end.
  return waiting.WaitIn(QueueFor(offer), offer, lock, NameOf(offer),
                        slots_ == 0 ? SpinnerFor(offer.sends, waiting) : nullptr);
}

[[gnu::noinline]] bool ChannelCore::WaitThenFreeSlots(const WaitingCall& waiting, Offer& offer,
                                                      WholeLock& lock) {
  Timer idle;
  WhenIdle(idle, [this] { FreeSlotsIfEmpty(); });
  return waiting.WaitIn(receivers_, offer, lock, NameOf(offer));
}

void ChannelCore::FreeSlotsIfEmpty() {
  const WholeLock lock(*this);
  if (buffered() == 0) SetSlots(0);
}

[[gnu::noinline]] bool ChannelCore::SetSlots(size_t slots) {
  size_t bytes = 0;
  if (__builtin_mul_overflow(slots, slot_size_, &bytes)) return false;
  auto* const buffer =
      slots == 0 ? nullptr : static_cast<char*>(::operator new(bytes, alignment_, std::nothrow));
  if (slots > 0 && buffer == nullptr) return false;
  in_.offset = buffered() * slot_size_;
  for (size_t offset = 0; offset < in_.offset; offset += slot_size_) {
    char* const slot = Advance(out_);
    MoveToSlot(slot, buffer + offset);
    Destroy(slot);
  }
  ::operator delete(std::exchange(buffer_, buffer), alignment_);
  slots_ = slots;
  out_.offset = 0;
  Count(0, 0);
  return true;
}

bool ChannelCore::TryComplete(Offer& offer) {
  if (MoveOneAtEnd(offer, nullptr)) return true;
  Wakeups wakeups;
  const WholeLock lock(*this);
  return Attempt(offer, wakeups);
}

bool ChannelCore::Attempt(Offer& offer, Wakeups& wakeups) {
  const void* const thread = __builtin_thread_pointer();
  if (threads_[offer.sends] != thread) threads_[offer.sends] = thread;
  return offer.sends ? AttemptSend(offer, wakeups) : AttemptReceive(offer, wakeups);
}

bool ChannelCore::AttemptSend(Offer& offer, Wakeups& wakeups) {
  if (closed_) return offer.found_closed = true;
  if (auto* receiver = static_cast<Offer*>(wakeups.ClaimFirst(receivers_))) {
    MoveToOptional(offer.value, receiver->value);
    return receiver->taken = true;
  }
  // Without memory to grow, the channel counts as full.
  if (capacity_ == 0 ||
      (buffered() == slots_ && (slots_ == capacity_ || !senders_.empty() ||
                                !SetSlots(std::min(capacity_, std::max(kFewSlots, 2 * slots_))))))
    return false;
  Push(offer.value);
  Count(1, 0);
  return true;
}

bool ChannelCore::AttemptReceive(Offer& offer, Wakeups& wakeups) {
  auto* const sender = static_cast<Offer*>(wakeups.ClaimFirst(senders_));
  if (sender != nullptr) sender->taken = true;
  if (slots_ > 0 && buffered() > 0) {
    Pop(offer.value);
    if (sender != nullptr) Push(sender->value);
    Count(sender != nullptr ? 1 : 0, 1);
    return true;
  }
  if (sender != nullptr) MoveToOptional(sender->value, offer.value);
  return sender != nullptr || (offer.found_closed = closed_);
}

inline char* ChannelCore::Advance(End& end, size_t count) const {
  char* const slot = buffer_ + end.offset;
  end.offset += count * slot_size_;
  if (end.offset == slots_ * slot_size_) end.offset = 0;
  return slot;
}

void ChannelCore::Push(void* value) { MoveToSlot(value, Advance(in_)); }
void ChannelCore::Pop(void* optional) { MoveFromSlot(Advance(out_), optional); }

void ChannelCore::Count(size_t pushed, size_t popped) {
  out_.limit = in_.moved.load(std::memory_order_relaxed) + pushed;
  in_.moved.store(out_.limit, std::memory_order_relaxed);
  const size_t received = out_.moved.load(std::memory_order_relaxed) + popped;
  out_.moved.store(received, std::memory_order_relaxed);
  in_.limit = received + slots_;
}

void ChannelCore::Clear() {
  Lock();  // Whoever moved the last value may still be unlocking its end.
  Unlock();
  for (size_t left = buffered(); left > 0; --left) Destroy(Advance(out_));
  ::operator delete(buffer_, alignment_);
}

void ChannelCore::Close() {
  Wakeups wakeups;
  const WholeLock lock(*this);
  closed_ = true;
  for (List<QueuedWait>* queue : {&senders_, &receivers_}) {
    while (auto* offer = static_cast<Offer*>(wakeups.ClaimFirst(*queue))) {
      offer->taken = offer->found_closed = true;
    }
  }
}

bool ChannelCore::closed() const {
  const WholeLock lock(*this);
  return closed_;
}

size_t ChannelCore::size() const {
  const WholeLock lock(*this);
  return buffered();
}

}  // namespace weft::internal
