#include "weft/net/pool/group.h"

#include <algorithm>
#include <utility>

#include "weft/coro/fiber.h"
#include "weft/coro/status.h"
#include "weft/net/pool/pool.h"

namespace weft::net::pool {

void Group::Close() { closer_.Cancel(); }

void Group::Lock::Unlock() {
  if (group_.doomed_.empty()) return lock_.unlock();
  List<Entry, Group> doomed(std::move(group_.doomed_));
  lock_.unlock();
  while (const Entry* const entry = doomed.PopFront()) delete entry;
}

void Group::AddIdle(Entry& entry) {
  entry.idle_since = Now();
  idle_.PushBack(entry);
  ++idle_count_;
}

void Group::RemoveIdle(Entry& entry) {
  if (!entry.ListNode<Group>::linked()) return;
  entry.ListNode<Group>::Unlink();
  --idle_count_;
}

Instant Group::NextExpiry() const {
  if (idle_.empty()) return Instant::Never();
  const absl::Duration spared = options_.max_idle > 0 ? absl::Seconds(1) : absl::ZeroDuration();
  const bool too_many = idle_count_ > options_.max_idle;
  return idle_.front()->idle_since +
         (too_many ? std::min(spared, options_.idle_timeout) : options_.idle_timeout);
}

void Group::Expire(Instant now) {
  while (NextExpiry() <= now) idle_.front()->pool->Drop(*idle_.front());
}

void Group::ScheduleExpiry() {
  if (idle_.empty()) return;
  Expire(idle_.back()->idle_since);
  const Instant due = NextExpiry();
  if (due >= expirer_wakes_) return;
  // Without memory for a daemon, a later call tries again.
  CatchExceptions([&] {
    const CancelHandle own;
    WEFT_RETURN_IF_ERROR(Runtime::Current().SpawnDaemon(
        "idle connections", [self = shared_from_this(), own] { self->ExpireInTime(own); }));
    if (expirer_) expirer_->Cancel();
    expirer_ = own;
    expirer_wakes_ = due;
    return absl::OkStatus();
  }).IgnoreError();
}

// `own` is cancelled, under the lock, when a daemon that wakes sooner has taken over.
void Group::ExpireInTime(const CancelHandle& own) {
  const CancelOn until_closed(closer_);
  const CancelOn until_replaced(own);
  for (bool cancelled = false;;) {
    Lock lock(*this);
    if (own.cancelled()) return;
    Expire(Now());
    const Instant due = cancelled ? Instant::Never() : NextExpiry();
    expirer_wakes_ = due;
    if (due == Instant::Never()) return;
    lock.Unlock();
    cancelled = !Sleep(due - Now()).ok();
  }
}

}  // namespace weft::net::pool
