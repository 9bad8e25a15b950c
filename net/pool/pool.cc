#include "weft/net/pool/pool.h"

#include <algorithm>
#include <new>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "weft/coro/fiber.h"
#include "weft/coro/status.h"

namespace weft::net::pool {

Lease& Lease::operator=(Lease&& other) noexcept {
  Release(Outcome::kUnknown);
  entry_ = std::exchange(other.entry_, nullptr);
  is_new_ = other.is_new_;
  return *this;
}

void Lease::Release(Outcome outcome) {
  Entry* const entry = std::exchange(entry_, nullptr);
  if (entry == nullptr) return;
  Pool& pool = *entry->pool;
  const Group::Lock lock(*pool.group_);
  pool.Release(*entry, outcome);
}

Pool::Pool(std::shared_ptr<Group> group, Options options)
    : group_(std::move(group)), options_(std::move(options)) {
  if (!options_.look_up) endpoints_.push_back(std::make_shared<Endpoint>());
}

Pool::~Pool() {
  const Group::Lock lock(*group_);
  SetAddresses({}, /*complete=*/true);
}

bool Pool::empty() const {
  const Group::Lock lock(*group_);
  return std::ranges::all_of(endpoints_, [](const auto& each) { return each->count == 0; });
}

absl::StatusOr<Lease> Pool::Acquire(Place& place) {
  for (;;) {
    WEFT_ASSIGN_OR_RETURN(Lease lease, AcquireAny(place));
    if (lease.entry_->connection == nullptr) {
      WEFT_RETURN_IF_ERROR(OpenOwn(lease, place));
      // The connection turned out to be shared. The pool has it now, and this caller keeps its
      // ticket.
      if (lease.entry_ == nullptr) continue;
    }
    const Connection& connection = lease.connection();
    if (lease.is_new_ || connection.is_shared() || connection.IsGood()) return lease;
  }
}

absl::StatusOr<Lease> Pool::AcquireAny(Place& place) {
  WEFT_RETURN_IF_ERROR(BeginWait());
  users_.NoteCaller();
  Lease lease;  // If an exception destroys it, the lock has been released by then.
  Group::Lock lock(*group_);
  if (place.ticket_ == 0) {
    place.ticket_ = next_ticket_++;
    place.progress_seen_ = progress_;
  }
  Caller caller{.place = place,
                .loop = &CurrentLoop(),
                .runtime = &Runtime::Current(),
                .failures_before = failures_};
  const Instant now = Now();
  group_->Expire(now);
  const bool must_queue = !lines_.empty() || !TryGrant(caller);
  if (must_queue) WEFT_RETURN_IF_ERROR(AwaitEntry(caller, lock));
  lease.entry_ = caller.entry;
  lease.is_new_ = caller.is_new;
  // A call that has been served still starts the dials and look-ups that later calls will need.
  if (caller.passed_an_endpoint || LookUpIsDue(now)) StartAttempts(caller).IgnoreError();
  lock.Unlock();
  if (!must_queue) return lease;
  // It may have been cancelled just as it was served, and using the connection would then spoil it.
  absl::Status status = BeginWait();
  if (status.ok()) return lease;
  lease.Release(Outcome::kUnused);
  return status;
}

absl::Status Pool::OpenOwn(Lease& lease, const Place& place) {
  Entry& entry = *lease.entry_;
  Group::Lock lock(*group_);
  if (entry.endpoint == nullptr) {
    Release(*std::exchange(lease.entry_, nullptr), Outcome::kUnknown);
    return absl::OkStatus();
  }
  const SocketAddress address = entry.endpoint->address;
  lock.Unlock();
  WEFT_ASSIGN_OR_RETURN(std::unique_ptr<Connection> connection,
                        options_.connect(address, !place.exclusive));
  lock.Relock();
  if (!connection->is_shared()) {
    entry.connection = std::move(connection);
    return absl::OkStatus();
  }
  absl::Status adopted;
  if (entry.endpoint != nullptr) adopted = Adopt(*entry.endpoint, std::move(connection));
  Release(*std::exchange(lease.entry_, nullptr), Outcome::kUnknown);
  return adopted;
}

bool Pool::Line::Suits(const Caller& caller) const {
  const Place& own = first().place;
  return first().loop == caller.loop && own.exclusive == caller.place.exclusive &&
         own.waits_for_server == caller.place.waits_for_server &&
         own.first_trusted_ == caller.place.first_trusted_;
}

absl::Status Pool::AwaitEntry(Caller& caller, Group::Lock& lock) {
  const uint64_t ticket = caller.place.ticket_;
  auto line = std::ranges::find_if(lines_, [&](const Line& each) { return each.Suits(caller); });
  if (line == lines_.end()) {
    line = lines_.insert(line, Line{.callers = {{ticket, &caller}}});
  } else {
    line->callers.emplace(ticket, &caller);
  }
  bool gave_up = false;
  const absl::Cleanup leave = [&] {
    LeaveDials(caller, gave_up);
    if (caller.entry != nullptr) return;  // Serve has taken it out of the line.
    line->callers.erase(ticket);
    Serve();
  };

  Serve();
  while (caller.entry == nullptr) {
    if (!caller.place.waits_for_server && IsHopeless(caller)) {
      if (failures_ > caller.failures_before) return last_failure_;
      return Annotate(last_failure_, "pausing after an earlier attempt that failed");
    }
    WEFT_RETURN_IF_ERROR(StartAttempts(caller));
    if (caller.lacked_memory) return OutOfMemory();
    const absl::Status status = Doze(caller, lock);
    gave_up = !status.ok() && caller.entry == nullptr;
    if (!gave_up) continue;
    if (!IsFullFor(caller)) return ErrnoStatus(ErrnoOf(status), "connect");
    return ErrnoStatus(ErrnoOf(status), absl::StrCat("wait for room under ", options_.limit_name));
  }
  return absl::OkStatus();
}

bool Pool::IsFullFor(const Caller& caller) const {
  auto is_full = [&](const auto& endpoint) {
    return endpoint->count >= options_.max_connections && !IsDialling(*endpoint, caller);
  };
  return !endpoints_.empty() && std::ranges::all_of(endpoints_, is_full);
}

// Waits to be woken by Serve, or until the addresses are due to be looked up again.
absl::Status Pool::Doze(Caller& caller, Group::Lock& lock) {
  const bool awaits_look_up = options_.look_up && !look_ups_.running && !look_ups_.resting;
  const Timeout look_up(awaits_look_up ? look_up_at_ : Instant::Never());
  const auto queueing = IsFullFor(caller) ? users_.StandInLine() : std::nullopt;
  Waiter waiter("a connection");
  caller.sleeper = &waiter;
  lock.Unlock();
  const absl::Status status = waiter.Wait();
  lock.Relock();
  caller.sleeper = nullptr;
  return look_up.expired() ? absl::OkStatus() : status;
}

void Pool::Serve() {
  auto wake = [](Caller& caller) {
    Waiter* const sleeper = std::exchange(caller.sleeper, nullptr);
    if (sleeper != nullptr && sleeper->Claim()) sleeper->Wake();
  };
  for (const std::shared_ptr<Endpoint>& endpoint : endpoints_) {
    endpoint->room_kept_for = nullptr;
    endpoint->emptying = nullptr;
  }
  for (Line& line : lines_) line.blocked = false;
  for (;;) {
    Line* next = nullptr;
    for (Line& line : lines_) {
      if (line.blocked || line.callers.empty()) continue;
      if (next == nullptr || line.first().place.ticket_ < next->first().place.ticket_) next = &line;
    }
    if (next == nullptr) break;
    Caller& caller = next->first();
    if (TryGrant(caller)) {
      next->callers.erase(next->callers.begin());
      wake(caller);
      continue;
    }
    next->blocked = true;
    // Only the caller itself can start a daemon on its loop.
    bool has_work = caller.lacked_memory || (options_.look_up && LookUpIsDue(Now()));
    for (const std::shared_ptr<Endpoint>& endpoint : endpoints_) {
      if (KeepRoom(*endpoint, caller)) has_work = true;
    }
    if (has_work || (!caller.place.waits_for_server && IsHopeless(caller))) wake(caller);
  }
  lines_.remove_if([](const Line& line) { return line.callers.empty(); });
}

bool Pool::KeepRoom(Endpoint& endpoint, const Caller& caller) {
  const bool wants_dial = WantsDial(endpoint, caller);
  if (wants_dial && MakeRoom(endpoint, caller)) {
    if (endpoint.room_kept_for == nullptr) endpoint.room_kept_for = &caller.place;
    return true;
  }
  const bool wants_own = caller.place.exclusive || endpoint.declines_sharing;
  if ((wants_dial || wants_own) && endpoint.emptying == nullptr)
    endpoint.emptying = ChooseVictim(endpoint, caller);
  return false;
}

bool Pool::TryGrant(Caller& caller) {
  const bool may_share = !caller.place.exclusive;
  for (size_t tried = 0; tried < endpoints_.size(); ++tried) {
    Endpoint& endpoint = *endpoints_[next_endpoint_++ % endpoints_.size()];
    Entry* entry = may_share ? FindShared(endpoint, caller, /*own_loop=*/true) : nullptr;
    if (entry == nullptr && (!may_share || endpoint.declines_sharing))
      entry = FindExclusive(endpoint, caller);
    if (entry == nullptr && may_share) {
      const bool gets_own = IsDialling(endpoint, caller) ||
                            (WantsDial(endpoint, caller) && HasRoom(endpoint, caller));
      if (!gets_own) entry = FindShared(endpoint, caller, /*own_loop=*/false);
    }
    if (entry == nullptr) continue;
    ++entry->calls;
    caller.entry = entry;
    caller.is_new = std::exchange(entry->is_new, false);
    caller.passed_an_endpoint = tried > 0;
    return true;
  }
  return false;
}

Entry* Pool::FindShared(Endpoint& endpoint, const Caller& caller, bool own_loop) {
  for (Entry& entry : endpoint.shared) {
    const bool is_near = own_loop ? entry.loop == caller.loop : entry.runtime == caller.runtime;
    const bool has_room = entry.calls < entry.capacity && &entry != endpoint.emptying;
    if (is_near && has_room && entry.number >= caller.place.first_trusted_) return &entry;
  }
  return nullptr;
}

// The most recently used, so that the rest can expire, or else room for a new one.
Entry* Pool::FindExclusive(Endpoint& endpoint, Caller& caller) {
  Entry* entry = endpoint.idle.back();
  if (entry != nullptr && entry->number >= caller.place.first_trusted_) {
    entry->ListNode<Endpoint>::Unlink();
    group_->RemoveIdle(*entry);
  } else {
    if (!MakeRoom(endpoint, caller)) return nullptr;
    entry = NewEntry(endpoint);
    caller.lacked_memory = entry == nullptr;
    if (entry == nullptr) return nullptr;
  }
  endpoint.busy.PushBack(*entry);
  return entry;
}

bool Pool::HasUsableShared(Endpoint& endpoint, const Caller& caller) {
  if (caller.place.exclusive) return false;
  return std::ranges::any_of(endpoint.shared, [&](const Entry& entry) {
    return entry.runtime == caller.runtime && entry.number >= caller.place.first_trusted_;
  });
}

Entry* Pool::ChooseVictim(Endpoint& endpoint, const Caller& caller) {
  if (!endpoint.idle.empty()) return endpoint.idle.front();
  if (HasUsableShared(endpoint, caller)) return nullptr;
  Entry* least = nullptr;
  for (Entry& entry : endpoint.shared) {
    if (least == nullptr || entry.calls < least->calls) least = &entry;
  }
  return least;
}

bool Pool::HasRoom(const Endpoint& endpoint, const Caller& caller) const {
  const bool is_kept = endpoint.room_kept_for != nullptr && endpoint.room_kept_for != &caller.place;
  return endpoint.count + (is_kept ? 1 : 0) < options_.max_connections;
}

bool Pool::MakeRoom(Endpoint& endpoint, const Caller& caller) {
  if (HasRoom(endpoint, caller)) return true;
  Entry* const victim = ChooseVictim(endpoint, caller);
  if (victim == nullptr || victim->calls > 0) return false;
  Drop(*victim);
  return HasRoom(endpoint, caller);
}

Entry* Pool::NewEntry(Endpoint& endpoint) {
  auto* const entry = new (std::nothrow) Entry;
  if (entry == nullptr) return nullptr;
  entry->pool = this;
  entry->endpoint = &endpoint;
  entry->number = next_number_++;
  entry->is_new = true;
  ++endpoint.count;
  return entry;
}

void Pool::Release(Entry& entry, Outcome outcome) {
  if (outcome == Outcome::kServed) ++progress_;
  --entry.calls;
  const bool is_shared = entry.loop != nullptr;
  const bool is_fit = outcome != Outcome::kUnknown && entry.connection != nullptr;
  const bool becomes_idle = !is_shared && is_fit && entry.endpoint != nullptr;
  if (entry.endpoint == nullptr) {
    if (entry.calls == 0) group_->Destroy(entry);
  } else if (becomes_idle) {
    entry.ListNode<Endpoint>::Unlink();
    entry.endpoint->idle.PushBack(entry);
    group_->AddIdle(entry);
  } else if (!is_shared) {
    Drop(entry);
  }
  if (!lines_.empty()) Serve();
  if (becomes_idle) group_->ScheduleExpiry();
}

void Pool::Drop(Entry& entry) {
  entry.ListNode<Endpoint>::Unlink();
  group_->RemoveIdle(entry);
  --entry.endpoint->count;
  entry.endpoint = nullptr;
  if (entry.calls == 0) group_->Destroy(entry);
}

}  // namespace weft::net::pool
