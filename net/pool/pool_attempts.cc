// The half of Pool that opens shared connections and looks up addresses.

#include <algorithm>
#include <cerrno>
#include <climits>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/functional/function_ref.h"
#include "weft/coro/cancel.h"
#include "weft/coro/fiber.h"
#include "weft/coro/status.h"
#include "weft/net/pool/pool.h"

namespace weft::net::pool {
namespace {

// How long the addresses are trusted while all is well, and once a connection has failed or ended.
constexpr absl::Duration kFresh = absl::Seconds(30);
constexpr absl::Duration kFreshInDoubt = absl::Seconds(1);

const Attempts* DialsOf(const Endpoint& endpoint, const Loop* loop) {
  const auto found = endpoint.dials.find(loop);
  return found != endpoint.dials.end() ? &found->second : nullptr;
}

const absl::Status& RuntimeIsEnding() {
  static const absl::NoDestructor<absl::Status> status(
      FromDependency(absl::UnavailableError("the Runtime is ending")));
  return *status;
}

// Calls a daemon's `work`, whose cancellation must not pass for that of the callers who wait for
// it.
absl::Status Attempt(absl::FunctionRef<absl::Status()> work) {
  absl::Status status = CatchExceptions(work);
  return status.ok() || BeginWait().ok() ? status : RuntimeIsEnding();
}

}  // namespace

bool Pool::IsDialling(const Endpoint& endpoint, const Caller& caller) {
  const Attempts* const dials = DialsOf(endpoint, caller.loop);
  return dials != nullptr && dials->running;
}

bool Pool::IsResting(Endpoint& endpoint, const Caller& caller) const {
  const Attempts* const dials = DialsOf(endpoint, caller.loop);
  if (dials == nullptr || !dials->resting) return false;
  return options_.fails_during_backoff || HasUsableShared(endpoint, caller);
}

bool Pool::WantsDial(Endpoint& endpoint, const Caller& caller) const {
  if (caller.place.exclusive || endpoint.declines_sharing) return false;
  if (IsDialling(endpoint, caller) || IsResting(endpoint, caller)) return false;
  if (FindShared(endpoint, caller, /*own_loop=*/true) != nullptr) return false;
  // A server that takes no calls at all would only be sent more connections.
  auto takes_none = [&](const Entry& each) {
    return each.loop == caller.loop && each.capacity == 0;
  };
  return std::ranges::none_of(endpoint.shared, takes_none);
}

// Each address gets one chance for each caller. Otherwise, with several that are slow to fail, one
// would always be trying.
bool Pool::IsHopeless(const Caller& caller) {
  const bool looks_up = look_ups_.running || (options_.look_up && LookUpIsDue(Now()));
  if (looks_up && look_ups_.last_failure <= caller.failures_before) return false;
  return std::ranges::all_of(endpoints_, [&](const std::shared_ptr<Endpoint>& endpoint) {
    if (caller.place.exclusive || endpoint->declines_sharing) return false;
    if (HasUsableShared(*endpoint, caller)) return false;
    // Another loop's failure counts too, unless this loop's own dial may yet do better.
    const uint64_t failure = IsDialling(*endpoint, caller)
                                 ? DialsOf(*endpoint, caller.loop)->last_failure
                                 : endpoint->last_failure;
    return failure > caller.failures_before || IsResting(*endpoint, caller);
  });
}

bool Pool::LookUpIsDue(Instant now) const {
  return options_.look_up && !look_ups_.running && !look_ups_.resting && now >= look_up_at_;
}

absl::Status Pool::StartAttempts(const Caller& caller) {
  if (options_.look_up && LookUpIsDue(Now()))
    WEFT_RETURN_IF_ERROR(StartDaemon("look-up", look_ups_, [this] { LookUp(); }));
  for (const std::shared_ptr<Endpoint>& endpoint : endpoints_) {
    if (!WantsDial(*endpoint, caller) || !MakeRoom(*endpoint, caller)) continue;
    Attempts& dials = endpoint->dials[caller.loop];
    const CancelHandle abandon;
    WEFT_RETURN_IF_ERROR(
        StartDaemon("connect", dials, [this, endpoint, abandon] { Dial(endpoint, abandon); }));
    dials.began = Now();
    dials.starter = &caller.place;
    dials.abandon = abandon;
    dials.outdated = false;
    ++endpoint->count;
    if (endpoint->room_kept_for == &caller.place) endpoint->room_kept_for = nullptr;
  }
  return absl::OkStatus();
}

absl::Status Pool::StartDaemon(std::string_view name, Attempts& attempts,
                               std::function<void()> work) {
  WEFT_RETURN_IF_ERROR(
      Runtime::Current().SpawnDaemon(name, [self = shared_from_this(), work = std::move(work)] {
        const CancelOn block(self->group_->closer_);
        work();
      }));
  attempts.running = true;
  attempts.resting = false;
  return absl::OkStatus();
}

// A dial that has stalled should not fail one call after another when a new one might work. But it
// is left alone while the call that started it is patient, and for its first second.
void Pool::LeaveDials(const Caller& caller, bool gave_up) {
  for (const std::shared_ptr<Endpoint>& endpoint : endpoints_) {
    if (!IsDialling(*endpoint, caller)) continue;
    Attempts& dials = endpoint->dials.at(caller.loop);
    if (dials.starter == &caller.place) dials.starter = nullptr;
    if (!gave_up || options_.fails_during_backoff || dials.starter != nullptr) continue;
    if (Now() < dials.began + absl::Seconds(1) || !dials.abandon) continue;
    dials.outdated = true;
    dials.abandon->Cancel();
  }
}

void Pool::NoteFailure(Attempts& attempts, const absl::Status& why) {
  attempts.last_failure = ++failures_;
  last_failure_ = why;
}

void Pool::Rest(Attempts& attempts, Group::Lock& lock) {
  if (!attempts.backoff) {
    attempts.backoff.emplace(
        RetryOptions{.max_attempts = INT_MAX, .longest_pause = options_.max_backoff});
  }
  // A daemon that was cancelled has learnt nothing of the server. Its short pause only keeps a
  // caller that outlasts the Runtime's daemons from spinning.
  const bool cancelled = last_failure_ == RuntimeIsEnding();
  const absl::Duration pause =
      cancelled ? absl::Milliseconds(1) : attempts.backoff->Next().value_or(options_.max_backoff);
  const uint64_t failure = attempts.last_failure;
  attempts.resting = true;
  Serve();
  lock.Unlock();
  {
    std::optional<Shield> shield;
    if (cancelled) shield.emplace();
    Sleep(pause).IgnoreError();
  }
  lock.Relock();
  if (attempts.last_failure != failure) return;  // The pause was ended early.
  attempts.resting = false;
  Serve();
}

void Pool::Dial(const std::shared_ptr<Endpoint>& endpoint, const CancelHandle& abandon) {
  std::unique_ptr<Connection> connection;
  absl::Status status = Attempt([&]() -> absl::Status {
    const CancelOn block(abandon);
    WEFT_ASSIGN_OR_RETURN(connection, options_.connect(endpoint->address, /*may_share=*/true));
    return absl::OkStatus();
  });
  Group::Lock lock(*group_);
  Attempts& dials = endpoint->dials.at(Loop::Current());
  dials.running = false;
  --endpoint->count;
  if (endpoint->removed) return Serve();
  if (status.ok()) status = Adopt(*endpoint, std::move(connection));
  if (status.ok()) {
    dials.backoff.reset();
    Serve();
    // If no caller has taken it yet, it may die while idle, and a call must not count it as new.
    for (Entry& entry : endpoint->idle) entry.is_new = false;
    for (Entry& entry : endpoint->shared) entry.is_new = false;
    return group_->ScheduleExpiry();
  }
  if (dials.outdated) return Serve();
  NoteFailure(dials, status);
  endpoint->last_failure = dials.last_failure;
  DoubtAddresses();
  // Callers that can wait for room on other connections do not fail, and would dial again at once.
  if (options_.fails_during_backoff || !endpoint->shared.empty()) return Rest(dials, lock);
  Serve();
}

absl::Status Pool::Adopt(Endpoint& endpoint, std::unique_ptr<Connection> connection) {
  return CatchExceptions([&] {
    Connection::Capacity capacity = 1;
    if (connection->is_shared()) {
      capacity = connection->Watch(
          [weak = weak_from_this(), number = next_number_](Connection::Capacity changed) {
            if (const std::shared_ptr<Pool> self = weak.lock()) self->OnCapacity(number, changed);
          });
    }
    if (!capacity) {
      ++next_number_;
      return WithErrno(absl::UnavailableError("the server is closing its connections"), ECONNRESET);
    }
    Entry* const entry = NewEntry(endpoint);
    if (entry == nullptr) return OutOfMemory();
    entry->connection = std::move(connection);
    endpoint.declines_sharing = !entry->connection->is_shared();
    if (endpoint.declines_sharing) {
      endpoint.idle.PushBack(*entry);
      group_->AddIdle(*entry);
      return absl::OkStatus();
    }
    entry->capacity = *capacity;
    entry->loop = &CurrentLoop();
    entry->runtime = &Runtime::Current();
    entry->loop_index = CurrentLoopIndex();
    endpoint.shared.PushBack(*entry);
    return absl::OkStatus();
  });
}

void Pool::OnCapacity(uint64_t number, Connection::Capacity capacity) {
  const Group::Lock lock(*group_);
  for (const std::shared_ptr<Endpoint>& endpoint : endpoints_) {
    const auto entry = std::ranges::find(endpoint->shared, number, &Entry::number);
    if (entry == endpoint->shared.end()) continue;
    if (capacity) {
      entry->capacity = *capacity;
    } else {
      Drop(*entry);
      DoubtAddresses();
      EndBackoffsIfCutOff();
    }
    return Serve();
  }
}

// What was learnt of an address while calls had somewhere else to go is too old to fail them on. In
// a rolling restart, the server that was down has usually come back just before the last one stops.
void Pool::EndBackoffsIfCutOff() {
  if (std::ranges::any_of(endpoints_, [](const auto& each) { return !each->shared.empty(); }))
    return;
  for (const std::shared_ptr<Endpoint>& endpoint : endpoints_) {
    endpoint->last_failure = 0;
    for (auto& [loop, dials] : endpoint->dials) {
      dials.outdated = dials.running;
      dials.last_failure = 0;
      dials.resting = false;
      dials.backoff.reset();
    }
  }
}

void Pool::DoubtAddresses() { look_up_at_ = std::min(look_up_at_, looked_up_at_ + kFreshInDoubt); }

void Pool::LookUp() {
  std::vector<SocketAddress> addresses;
  absl::Status status = Attempt([&] { return options_.look_up(addresses); });
  Group::Lock lock(*group_);
  look_ups_.running = false;
  looked_up_at_ = Now();
  status.Update(CatchExceptions([&] {
    // So that clients do not all begin with one address.
    if (endpoints_.empty()) next_endpoint_ = CurrentLoop().host().Random() % 65'536;
    SetAddresses(addresses, /*complete=*/status.ok());
    return absl::OkStatus();
  }));
  if (!status.ok()) {
    NoteFailure(look_ups_, status);
    return Rest(look_ups_, lock);
  }
  look_ups_.backoff.reset();
  look_up_at_ = looked_up_at_ + kFresh;
  Serve();
}

// If the list is not `complete`, the old addresses stay.
void Pool::SetAddresses(const std::vector<SocketAddress>& addresses, bool complete) {
  bool lost_connections = false;
  for (const std::shared_ptr<Endpoint>& endpoint : endpoints_) {
    endpoint->removed =
        complete && std::ranges::find(addresses, endpoint->address) == addresses.end();
    if (!endpoint->removed) continue;
    if (!endpoint->shared.empty()) lost_connections = true;
    for (auto* list : {&endpoint->shared, &endpoint->idle, &endpoint->busy}) {
      while (!list->empty()) Drop(*list->front());
    }
  }
  std::erase_if(endpoints_, [](const auto& endpoint) { return endpoint->removed; });
  if (lost_connections) EndBackoffsIfCutOff();
  for (const SocketAddress& address : addresses) {
    if (std::ranges::any_of(endpoints_, [&](const auto& each) { return each->address == address; }))
      continue;
    endpoints_.push_back(std::make_shared<Endpoint>());
    endpoints_.back()->address = address;
  }
}

}  // namespace weft::net::pool
