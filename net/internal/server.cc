#include "weft/net/internal/server.h"

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "weft/coro/cancel.h"
#include "weft/coro/log.h"
#include "weft/coro/metrics.h"
#include "weft/coro/scope.h"
#include "weft/coro/status.h"
#include "weft/coro/trim.h"
#include "weft/loop/timer.h"
#include "weft/net/internal/acceptor.h"
#include "weft/net/internal/shard.h"

namespace weft::net::internal {
namespace {

constexpr absl::Duration kBetweenReports = absl::Seconds(1);
constexpr absl::Duration kAfterNoMemory = absl::Milliseconds(100);
constexpr int kLogBurst = 20;

const metrics::Gauge& OpenConnections() {
  static const metrics::Gauge gauge("weft_connections", "Connections that servers have open.");
  return gauge;
}

}  // namespace

constinit FiberLocal<Served> served;

Server::Server(Handler its_handler, const ServeOptions& its_options)
    : handler(its_handler), options(its_options) {
  OpenConnections();
  for (size_t loop = 0; loop < runtime.loop_count(); ++loop)
    shards_.push_back(std::make_unique<Shard>(*this, loop));
}

Server::~Server() = default;

absl::Status Server::Run(Listener& listener) {
  if (options.max_connections == 0) return InvalidInput("max_connections is 0");
  std::optional<TrimHeapWhenCalm> trim;
  if (options.trim_memory) trim.emplace();
  const absl::Cleanup let_go_of_options = [this] {
    const Shield shield;
    // After a simulated crash no shield holds, and Acquire always fails.
    while (!reporters_.TryAcquire(kAnyNumber) && !reporters_.Acquire(kAnyNumber).ok()) Yield();
  };
  absl::Status status;
  Timer grace;
  Acceptor acceptor(*this, listener);
  WEFT_RETURN_IF_ERROR(WithScope([&](Scope& scope) {
    status = CatchExceptions([&] {
      for (const auto& each : shards_) {
        WEFT_RETURN_IF_ERROR(
            scope.Spawn({.name = "serve", .loop = each->index(), .stack_size = options.stack_size},
                        [&shard = *each] { shard.Run(); }));
      }
      return acceptor.Run(scope);
    });
    status.Update(CatchExceptions([&] { return listener.Close(); }));
    for (const auto& each : shards_) each->drain.Cancel();
    grace.Start(CurrentLoop(), options.grace_period, [this] {
      for (const auto& each : shards_) each->stop.Cancel();
    });
    DropUser();
  }));
  return status;
}

bool Server::Open(Descriptor socket, const SocketAddress& peer, bool may_have_waited) {
  void* const memory = connections_.Allocate();
  Connection* connection = nullptr;
  const absl::Status made = CatchExceptions([&] {
    if (memory == nullptr) return OutOfMemory();
    connection = ::new (memory) Connection(std::move(socket), peer);
    return absl::OkStatus();
  });
  if (!made.ok()) {
    if (memory != nullptr) connections_.Free(memory);
    stalled_until = Now() + kAfterNoMemory;  // So that the rest of the backlog is not lost too.
    room.Release();
    return false;
  }
  if (may_have_waited) connection->arrival = Connection::Arrival::kDelayed;
  users_.fetch_add(1);
  OpenConnections().Add(1);
  Shard& chosen = shards_.size() > 1 ? LeastBusy(here(), {runtime, Now()}) : here();
  chosen.Deliver(*connection);
  return true;
}

void Server::Close(Connection& connection) {
  std::destroy_at(&connection);
  connections_.Free(&connection);
  OpenConnections().Add(-1);
  room.Release();
  DropUser();
}

void Server::DropUser() {
  if (users_.fetch_sub(1) > 1) return;
  for (const auto& each : shards_) each->Wake();
}

// Ties go by chance. Going round in turn would put the busy half of every pair on one loop.
Shard& Server::LeastBusy(Shard& asker, const LoopLoads& loads) const {
  Shard* best = &asker;
  size_t fewest = SIZE_MAX;
  size_t ties = 0;
  for (const auto& each : shards_) {
    const size_t count = each->handlers();
    if (count > fewest || !loads.Suits(each->index())) continue;
    ties = std::exchange(fewest, count) == count ? ties + 1 : 1;
    if (asker.random() % ties == 0) best = each.get();
  }
  return *best;
}

void Server::Report(const absl::Status& error, std::string_view peer) {
  const bool has_options = reporters_.TryAcquire();
  CatchExceptions([&] {
    if (has_options && options.on_error) {
      options.on_error(error);
    } else {
      Log(error, peer);
    }
    return absl::OkStatus();
  }).IgnoreError();
  if (has_options) reporters_.Release();
}

void Server::ReportShortage(const absl::Status& error, std::string_view subject) {
  const Instant now = Now();
  Instant next = next_shortage_report_;
  if (now >= next && next_shortage_report_.compare_exchange_strong(next, now + kBetweenReports))
    Report(error, subject);
}

void Server::Log(const absl::Status& error, std::string_view peer) {
  const Instant now = Now();
  std::unique_lock lock(log_mutex_);
  if (log_spent_until_ >= now + kLogBurst * kBetweenReports) {
    ++unlogged_;
    return;
  }
  log_spent_until_ = std::max(log_spent_until_, now) + kBetweenReports;
  const size_t unlogged = std::exchange(unlogged_, 0);
  lock.unlock();
  if (absl::StrContains(error.message(), peer)) peer = {};
  LogWarning(absl::StrCat(
      peer, peer.empty() ? "" : ": ", error.ToString(absl::StatusToStringMode::kWithNoExtraData),
      unlogged > 0 ? absl::StrCat(" (and ", unlogged, " errors that were not logged)") : ""));
}

}  // namespace weft::net::internal
