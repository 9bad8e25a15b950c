// One loop's part of a server. Its fiber starts a handler for each connection that is delivered,
// and keeps those for which there is no stack yet.
//
// Threads: the loop's, except where a method says otherwise.

#ifndef WEFT_NET_INTERNAL_SHARD_H_
#define WEFT_NET_INTERNAL_SHARD_H_

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <random>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "weft/coro/cancel.h"
#include "weft/coro/scope.h"
#include "weft/loop/instant.h"
#include "weft/loop/timer.h"
#include "weft/net/internal/parking_lot.h"
#include "weft/net/internal/server.h"
#include "weft/queue/list.h"

namespace weft::net::internal {

class alignas(64) Shard {
 public:
  Shard(Server& server, size_t index);

  // Returns once the server has finished.
  void Run();

  // From any loop.
  size_t index() const { return index_; }
  // Running, or about to.
  size_t handlers() const { return handlers_.load(std::memory_order_relaxed); }
  void Deliver(Connection& connection);
  void Wake();
  // Has a few parked connections expire early.
  void MakeRoom();

  // Whether the caller is a handler's own fiber, with no others running beside it.
  bool IsHandlerAlone() const { return scope_ != nullptr && scope_->IsInnermost(); }
  // Whether a connection that is between requests should leave for a less busy loop.
  bool WantsToGiveOneAway();
  bool short_of_stacks() const { return pause_ != absl::ZeroDuration(); }

  const CancelHandle drain;
  const CancelHandle stop;
  List<OnDrain> drain_hooks;
  std::minstd_rand random;

 private:
  // Until the server has finished or, if `cancellable`, the fiber is cancelled.
  void Dispatch(bool cancellable);
  void StartQueued();
  absl::Status Start(Connection& connection);
  void WaitForStacks(const absl::Status& shortage);
  void Handle(Connection& connection);
  void Resume(Connection& connection);

  Server& server_;
  const size_t index_;
  Loop& loop_;
  ParkingLot lot_;
  Scope* scope_ = nullptr;
  List<Connection> queue_;
  Timer retry_;
  absl::Duration pause_;
  uint32_t requests_ = 0;
  Instant next_balance_;
  size_t to_give_away_ = 0;

  std::atomic<size_t> handlers_ = 0;
  std::mutex mutex_;  // Guards the rest.
  List<Connection> delivered_;
  Waiter* sleeper_ = nullptr;
  bool room_wanted_ = false;
};

}  // namespace weft::net::internal

#endif  // WEFT_NET_INTERNAL_SHARD_H_
