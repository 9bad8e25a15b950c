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
      // A shared connection has gone to the pool, where this caller is now first in line for it.
      if (lease.entry_ == nullptr) continue;
    }
    const Connection& connection = lease.connection();
    if (lease.is_new_ || connection.is_shared() || connection.IsGood()) return lease;
  }
}

absl::StatusOr<Lease> Pool::AcquireAny(Place& place) {
  WEFT_RETURN_IF_ERROR(BeginWait());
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
  if (!lines_.empty() || !TryGrant(caller)) WEFT_RETURN_IF_ERROR(AwaitEntry(caller, lock));
  lease.entry_ = caller.entry;
  lease.is_new_ = caller.is_new;
  // The other addresses should get their turns too.
  if (caller.passed_an_endpoint || LookUpIsDue(now)) StartAttempts(caller).IgnoreError();
  lock.Unlock();
  return lease;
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

absl::Status Pool::AwaitEntry(Caller& caller, Group::Lock& lock) {
  JoinLine(caller);
  const absl::Cleanup leave = [&] {
    if (!caller.linked()) return;
    caller.Unlink();
    Serve();
  };
  Serve();
  while (caller.entry == nullptr) {
    const bool may_give_up = !caller.place.waits_for_server;
    if (may_give_up && IsHopeless(caller)) return last_failure_;
    WEFT_RETURN_IF_ERROR(StartAttempts(caller));
    if (caller.lacked_memory) return OutOfMemory();

    Waiter waiter("a connection");
    caller.sleeper = &waiter;
    lock.Unlock();
    const absl::Status status = waiter.Wait();
    lock.Relock();
    caller.sleeper = nullptr;
    if (status.ok() || caller.entry != nullptr) continue;
    auto is_full = [this](const auto& each) { return each->count >= options_.max_connections; };
    const bool at_limit = !endpoints_.empty() && std::ranges::all_of(endpoints_, is_full);
    return ErrnoStatus(
        ErrnoOf(status),
        at_limit ? absl::StrCat("wait for room under ", options_.limit_name) : "connect");
  }
  return absl::OkStatus();
}

void Pool::JoinLine(Caller& caller) {
  const Place& place = caller.place;
  auto line = std::ranges::find_if(lines_, [&](const Line& each) {
    return each.loop == caller.loop && each.exclusive == place.exclusive &&
           each.waits_for_server == place.waits_for_server;
  });
  if (line == lines_.end())
    line = lines_.insert(line, Line{caller.loop, place.exclusive, place.waits_for_server});
  List<Caller>& callers = line->callers;
  if (callers.empty() || callers.back()->place.ticket_ < place.ticket_)
    return callers.PushBack(caller);
  // A call that is sent again belongs near the front.
  List<Caller> earlier;
  while (callers.front()->place.ticket_ < place.ticket_) earlier.PushBack(*callers.PopFront());
  earlier.PushBack(caller);
  earlier.Splice(callers);
  callers.Splice(earlier);
}

void Pool::Serve() {
  auto wake = [](Caller& caller) {
    Waiter* const sleeper = std::exchange(caller.sleeper, nullptr);
    if (sleeper != nullptr && sleeper->Claim()) sleeper->Wake();
  };
  for (Line& line : lines_) line.blocked = false;
  for (;;) {
    Line* next = nullptr;
    for (Line& line : lines_) {
      if (line.blocked || line.callers.empty()) continue;
      if (next == nullptr ||
          line.callers.front()->place.ticket_ < next->callers.front()->place.ticket_)
        next = &line;
    }
    if (next == nullptr) break;
    Caller& caller = *next->callers.front();
    if (TryGrant(caller)) {
      caller.Unlink();
      wake(caller);
      continue;
    }
    next->blocked = true;
    // Only a caller can start a daemon on its loop.
    auto wants_dial = [&](const auto& each) { return WantsDial(*each, caller); };
    if (std::ranges::any_of(endpoints_, wants_dial) || (options_.look_up && LookUpIsDue(Now())) ||
        caller.lacked_memory || (!next->waits_for_server && IsHopeless(caller)))
      wake(caller);
  }
  lines_.remove_if([](const Line& line) { return line.callers.empty(); });
}

bool Pool::TryGrant(Caller& caller) {
  const bool may_share = !caller.place.exclusive;
  for (size_t tried = 0; tried < endpoints_.size(); ++tried) {
    Endpoint& endpoint = *endpoints_[next_endpoint_++ % endpoints_.size()];
    Entry* entry = may_share ? FindShared(endpoint, caller, /*own_loop=*/true) : nullptr;
    if (entry == nullptr && (!may_share || endpoint.declines_sharing))
      entry = FindExclusive(endpoint, caller);
    if (entry == nullptr && may_share && !IsDialling(endpoint, caller) &&
        !WantsDial(endpoint, caller))
      entry = FindShared(endpoint, caller, /*own_loop=*/false);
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
    if (is_near && entry.calls < entry.capacity && entry.number >= caller.place.first_trusted_)
      return &entry;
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

// At the limit, a caller that none of the connections can ever suit has one of them closed.
Entry* Pool::LeastMissed(Endpoint& endpoint, const Caller& caller) {
  if (!endpoint.idle.empty()) return endpoint.idle.front();
  if (HasUsableShared(endpoint, caller)) return nullptr;
  Entry* least = nullptr;
  for (Entry& entry : endpoint.shared) {
    if (least == nullptr || entry.calls < least->calls) least = &entry;
  }
  return least;
}

bool Pool::MakeRoom(Endpoint& endpoint, const Caller& caller) {
  if (endpoint.count < options_.max_connections) return true;
  Entry* const unwanted = LeastMissed(endpoint, caller);
  if (unwanted != nullptr) Drop(*unwanted);
  return unwanted != nullptr;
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
  const bool becomes_idle = !is_shared && outcome == Outcome::kServed && entry.endpoint != nullptr;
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
