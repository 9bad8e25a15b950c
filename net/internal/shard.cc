#include "weft/net/internal/shard.h"

#include <utility>

#include "weft/coro/fiber.h"
#include "weft/coro/status.h"
#include "weft/coro/waiter.h"
#include "weft/net/internal/ending.h"

namespace weft::net::internal {
namespace {

constexpr absl::Duration kFirstRetry = absl::Milliseconds(2);
constexpr absl::Duration kLongestRetry = absl::Milliseconds(50);
constexpr absl::Duration kBetweenBalances = absl::Milliseconds(100);
// So that a million connections which expire together do not need a million stacks.
constexpr int kMaxStartsPerTurn = 512;
constexpr size_t kExpiredForRoom = 4;

}  // namespace

Shard::Shard(Server& server, size_t index)
    : random(index + 1),
      server_(server),
      index_(index),
      loop_(server.runtime.loop(index)),
      lot_(loop_, [this](Connection& connection) { Resume(connection); }) {}

void Shard::Run() {
  const Shield shield;
  const CancelOn until_stopped(stop);
  WithScope([this](Scope& scope) {
    scope_ = &scope;
    {
      const CancelOn until_drained(drain);
      Dispatch(true);
    }
    while (const OnDrain* hook = drain_hooks.PopFront()) hook->callback_();
    Timer last_call;
    last_call.Start(loop_, std::min(kLastCall, server_.options.grace_period / 2),
                    [this] { lot_.Close(); });
    Dispatch(true);
    lot_.Close();
    Dispatch(false);
    retry_.Stop();
    scope_ = nullptr;
  }).IgnoreError();
}

void Shard::Dispatch(bool cancellable) {
  while (!cancellable || BeginWait().ok()) {
    Waiter waiter("a connection");
    std::unique_lock lock(mutex_);
    if (server_.finished()) return;
    if (std::exchange(room_wanted_, false)) lot_.ExpireOldest(kExpiredForRoom);
    queue_.Splice(delivered_);
    if (!queue_.empty() && !retry_.active()) {
      lock.unlock();
      StartQueued();
      continue;
    }
    sleeper_ = &waiter;
    lock.unlock();
    waiter.WaitUntilWoken(cancellable ? Callback<>([this] { Wake(); }) : Callback<>());
  }
}

void Shard::Wake() {
  std::unique_lock lock(mutex_);
  Waiter* const sleeper = std::exchange(sleeper_, nullptr);
  lock.unlock();
  if (sleeper != nullptr) sleeper->Wake();
}

void Shard::MakeRoom() {
  std::unique_lock lock(mutex_);
  room_wanted_ = true;
  lock.unlock();
  Wake();
}

void Shard::Deliver(Connection& connection) {
  handlers_.fetch_add(1, std::memory_order_relaxed);
  server_.unstarted.fetch_add(1, std::memory_order_relaxed);
  // A fiber here is one of the server's own, so a handler inherits the right locals from it.
  if (InFiber() && &CurrentLoop() == &loop_ && scope_ != nullptr && queue_.empty() &&
      Start(connection).ok()) {
    pause_ = absl::ZeroDuration();
    return;
  }
  std::unique_lock lock(mutex_);
  delivered_.PushBack(connection);
  // Under the lock: once it is released, the connection may close and the server end.
  if (sleeper_ != nullptr) std::exchange(sleeper_, nullptr)->Wake();
}

void Shard::StartQueued() {
  for (int starts = 0; starts < kMaxStartsPerTurn; ++starts) {
    Connection* const connection = queue_.PopFront();
    if (connection == nullptr) {
      pause_ = absl::ZeroDuration();
      return;
    }
    if (const absl::Status status = Start(*connection); !status.ok()) {
      queue_.PushFront(*connection);
      return WaitForStacks(status);
    }
  }
  Yield();
}

absl::Status Shard::Start(Connection& connection) {
  if (stop.cancelled()) {
    server_.unstarted.fetch_sub(1, std::memory_order_relaxed);
    handlers_.fetch_sub(1, std::memory_order_relaxed);
    server_.Close(connection);
    return absl::OkStatus();
  }
  return CatchExceptions([&] {
    return scope_->Spawn({.name = connection.Unpack().peer_address().ToString(),
                          .stack_size = server_.options.stack_size,
                          .packed = true},
                         [this, &connection] { Handle(connection); });
  });
}

// The free stacks may all be in another loop's cache, so the queue moves on after each pause.
void Shard::WaitForStacks(const absl::Status& shortage) {
  pause_ = std::clamp(2 * pause_, kFirstRetry, kLongestRetry);
  server_.stalled_until = loop_.Now() + 2 * pause_;
  retry_.Start(loop_, pause_, [this] {
    Shard& next = server_.shard((index_ + 1) % server_.runtime.loop_count());
    while (Connection* const connection = queue_.PopFront()) {
      if (connection->arrival == Connection::Arrival::kPrompt)
        connection->arrival = Connection::Arrival::kDelayed;
      server_.unstarted.fetch_sub(1, std::memory_order_relaxed);
      handlers_.fetch_sub(1, std::memory_order_relaxed);
      next.Deliver(*connection);
    }
  });
  server_.ReportShortage(shortage);
}

void Shard::Handle(Connection& connection) {
  server_.unstarted.fetch_sub(1, std::memory_order_relaxed);
  bool parked = false;
  const absl::Status trouble = CatchExceptions([&] {
    const auto binding =
        served.Bind(Served(server_.shared_from_this(), *this, connection), SmallBlocks(index_));
    const Served& own = *served.Get();
    absl::Status status = CatchExceptions([&] { return server_.handler(*connection.stream); });
    {
      const std::lock_guard lock(own.state_mutex);
      own.connection = nullptr;
    }
    parked = !status.ok() && IsParking(status) && MayPark(connection, status);
    if (parked) {
      lot_.Park(connection);
    } else {
      EndConnection(connection, std::move(status), own);
    }
    return absl::OkStatus();
  });
  handlers_.fetch_sub(1, std::memory_order_relaxed);
  if (parked && trouble.ok()) return;
  if (!trouble.ok()) {
    connection.stream->Abort();
    server_.ReportShortage(trouble);
  }
  server_.Close(connection);
}

void Shard::Resume(Connection& connection) {
  const LoopLoads loads(server_.runtime, loop_.Now());
  Shard& chosen = loads.Suits(index_) ? *this : server_.LeastBusy(*this, loads);
  chosen.Deliver(connection);
}

bool Shard::WantsToGiveOneAway() {
  if (++requests_ % 8 == 0 && server_.runtime.loop_count() > 1) {
    if (const Instant now = loop_.Now(); now >= next_balance_) {
      next_balance_ = now + kBetweenBalances;
      const LoopLoads loads(server_.runtime, now);
      // For load, only a few go at a time, since it is not known which of them cause it.
      const size_t share = loads.avoids_long_work() ? handlers() : (handlers() + 6) / 8;
      to_give_away_ = loads.Suits(index_) ? 0 : share;
    }
  }
  if (to_give_away_ == 0) return false;
  --to_give_away_;
  return true;
}

}  // namespace weft::net::internal
