#include "weft/coro/internal/fiber/offers.h"

#include <algorithm>
#include <ranges>
#include <utility>

namespace weft::internal {
namespace {

// What a loop has begun is taken to be brief until it has lasted this long.
constexpr absl::Duration kBriefWork = absl::Microseconds(250);
// Fibers that are ready go before an offer, which may hold the loop, for up to this many turns, or
// for kBriefWork.
constexpr int kMaxLooksPutOff = 3;
// A fiber often waits before it computes, and cannot move once it has started. So of a burst, a
// loop that looks free still takes only this many more than the loop that offers them does.
constexpr size_t kMaxLead = 4;

// A cancellation cannot reach a child that is on no loop, so the child picks it up here.
void StartOffered(Fiber& offered, Scheduler& taker) {
  Children& children = *offered.shared->offered_among;
  Fiber& child = taker.TakeOver(offered);
  {
    const std::lock_guard lock(children.mutex);
    --children.offered;
    child.root.reason = children.shared_reason;
    children.shared.PushBack(child);
  }
  taker.Admit(child);
}

}  // namespace

Seat::Seat(Offers& offers, Scheduler& scheduler) : offers_(offers), scheduler_(scheduler) {
  offers.seats_.push_back(this);
}

void Seat::Stop() {
  lead_lapses_.Stop();
  if (std::exchange(look_due_, false)) scheduler_.loop().Withdraw(look_);
}

// This publishes the offer before it reads the other loops' states again, and a loop becomes free
// before it looks for offers. All of that is sequentially consistent, so either this call finds a
// loop that has just become free, or that loop finds the offer.
bool Seat::Offer(Fiber& fiber, Instant not_here_before) {
  auto any = [](const Seat&) { return true; };
  std::unique_lock lock(mutex_);
  // If older offers wait, every loop that has become free has seen them.
  const bool is_first = queue_.empty();
  Seat* taker = is_first ? Reserve(any) : nullptr;
  if (taker == nullptr) {
    fiber.waiting_since = not_here_before;
    queue_.PushBack(fiber);
    if (!is_first) return false;
    has_offers_.store(true);
    offers_.queues_in_use_.fetch_add(1);
    taker = Reserve(any);
    if (taker == nullptr) return false;
    Remove(fiber);
  }
  lock.unlock();
  batch_ = 1;  // Other loops have time to spare again.
  taker->Hand(fiber);
  return true;
}

void Seat::OnPhaseEnd(Instant now) {
  if (offers_.seats_.size() == 1) return;
  const bool had_taken = std::exchange(taken_fiber_ended_, false) || taken_ > 0;
  if (had_taken && now >= scheduler_.phase_start() + kLongWork)
    long_work_until_.store(now + kLately, std::memory_order_relaxed);
  if (has_offers_.load()) return LookSoon();
  if (scheduler_.ready_count() > 0) return;
  batch_ = 1;
  BecomeFree();
  if (offers_.queues_in_use_.load() > 0) LookSoon();
}

void Seat::OnTakenFiberEnd() {
  taken_fiber_ended_ = true;
  --taken_;
  const size_t lately = taken_lately_.load(std::memory_order_relaxed);
  if (lately > 0) taken_lately_.store(lately - 1, std::memory_order_relaxed);
}

Instant Seat::WhenOthersCountAsHeld(Instant now) const {
  Instant latest = Instant::Past();
  for (const Seat* const other : offers_.seats_) {
    if (other != this) latest = std::max(latest, std::min(now, other->scheduler_.running_since()));
    if (latest == now) break;
  }
  return latest + kBriefWork;
}

bool Seat::DoesLongWork(Instant now) const {
  return now < long_work_until_.load(std::memory_order_relaxed);
}

void Seat::LookSoon() {
  if (std::exchange(look_due_, true)) return;
  scheduler_.loop().Defer(look_, [this] { Look(); });
}

void Seat::Look() {
  look_due_ = false;
  const Instant now = scheduler_.loop().Now();
  const bool is_busy = scheduler_.ready_count() > 0;
  if (is_busy) {
    if (looks_put_off_ == 0) first_put_off_ = now;
    // The ready fibers' phase ends with another look.
    if (++looks_put_off_ <= kMaxLooksPutOff && now < first_put_off_ + kBriefWork) return;
  }
  looks_put_off_ = 0;
  StartOwn(is_busy, now);
  // A free loop may have been held back by its lead, which has just shrunk.
  while (has_offers_.load() && PassOn(now)) continue;
  if (scheduler_.ready_count() == 0 && !has_offers_.load()) Steal(now);
}

// One at a time leaves the most for other loops. But if they take none, and this loop is never idle
// either, its offers must keep up with its other fibers.
void Seat::StartOwn(bool is_busy, Instant now) {
  const bool others_help = others_took_some_.exchange(false, std::memory_order_relaxed);
  if (others_help || !is_busy) batch_ = is_busy ? std::max<size_t>(batch_ / 2, 1) : 1;
  for (size_t started = 0; started < batch_; ++started) {
    Fiber* const fiber = has_offers_.load() ? Pop(now) : nullptr;
    if (fiber == nullptr) return;
    Start(*fiber);
  }
  if (is_busy && !others_help) batch_ *= 2;
}

void Seat::BecomeFree() {
  if (state_.load(std::memory_order_relaxed) == State::kBusy) state_.store(State::kFree);
}

void Seat::Steal(Instant now) {
  for (;;) {
    BecomeFree();
    Seat* const victim = FindVictim(now);
    // If the loop has been reserved, a fiber is on its way here.
    if (victim == nullptr || !Occupy(State::kBusy)) return;
    Fiber* const fiber = victim->Pop(Instant::Never());
    if (fiber == nullptr) continue;
    victim->others_took_some_.store(true, std::memory_order_relaxed);
    return Start(*fiber);
  }
}

// Each loop begins with its neighbour, so that thieves spread over the queues.
Seat* Seat::FindVictim(Instant now) {
  const std::vector<Seat*>& seats = offers_.seats_;
  for (size_t distance = 1; distance < seats.size(); ++distance) {
    Seat* const other = seats[(scheduler_.index() + distance) % seats.size()];
    if (!other->has_offers_.load()) continue;
    if (MayTakeFrom(*other, now)) return other;
    // The owner may be held, and so take no more itself.
    lead_lapses_.StartAt(scheduler_.loop(),
                         count_began_.load(std::memory_order_relaxed) + kLongWork,
                         [this] { LookSoon(); });
  }
  return nullptr;
}

bool Seat::PassOn(Instant now) {
  std::unique_lock lock(mutex_);
  Fiber* const fiber = queue_.front();
  if (fiber == nullptr) return false;
  Seat* const taker = Reserve([&](const Seat& other) { return other.MayTakeFrom(*this, now); });
  if (taker == nullptr) return false;
  Remove(*fiber);
  lock.unlock();
  others_took_some_.store(true, std::memory_order_relaxed);
  taker->Hand(*fiber);
  return true;
}

Seat* Seat::Reserve(absl::FunctionRef<bool(const Seat&)> suits) const {
  for (Seat* const other : offers_.seats_ | std::views::reverse) {
    const bool is_free = other != this && other->state_.load() == State::kFree;
    if (is_free && suits(*other) && other->Occupy(State::kReserved)) return other;
  }
  return nullptr;
}

void Seat::Start(Fiber& fiber) {
  const Instant now = scheduler_.loop().Now();
  const size_t lately = TakenLately(now);
  if (lately == 0) count_began_.store(now, std::memory_order_relaxed);
  taken_lately_.store(lately + 1, std::memory_order_relaxed);
  ++taken_;
  StartOffered(fiber, scheduler_);
}

Fiber* Seat::Pop(Instant time) {
  const std::lock_guard lock(mutex_);
  for (Fiber& fiber : queue_) {
    if (fiber.waiting_since > time) continue;
    Remove(fiber);
    return &fiber;
  }
  return nullptr;
}

void Seat::Remove(Fiber& fiber) {
  fiber.ListNode<AliveTag>::Unlink();
  if (!queue_.empty()) return;
  has_offers_.store(false);
  offers_.queues_in_use_.fetch_sub(1);
}

void Seat::Hand(Fiber& fiber) {
  // Start destroys the task, and so is the last thing that its callback does.
  scheduler_.loop().Post(fiber.shared->start, [this, &fiber] {
    state_.store(State::kBusy);
    Start(fiber);
  });
}

bool Seat::MayTakeFrom(const Seat& owner, Instant now) const {
  return TakenLately(now) < owner.TakenLately(now) + kMaxLead;
}

size_t Seat::TakenLately(Instant now) const {
  const bool has_lapsed = now >= count_began_.load(std::memory_order_relaxed) + kLongWork;
  return has_lapsed ? 0 : taken_lately_.load(std::memory_order_relaxed);
}

}  // namespace weft::internal
