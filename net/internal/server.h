// What the fibers of one call of Serve share. Those that a handler spawns into an outer scope can
// keep it after Serve has returned.
//
// Threads: any of the runtime's loops.

#ifndef WEFT_NET_INTERNAL_SERVER_H_
#define WEFT_NET_INTERNAL_SERVER_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/time/time.h"
#include "weft/coro/fiber.h"
#include "weft/coro/fiber_local.h"
#include "weft/coro/load_shedder.h"
#include "weft/coro/runtime.h"
#include "weft/coro/semaphore.h"
#include "weft/coro/spreader.h"
#include "weft/loop/address.h"
#include "weft/loop/instant.h"
#include "weft/net/internal/connection.h"
#include "weft/net/internal/loop_loads.h"
#include "weft/net/internal/memory_account.h"
#include "weft/net/internal/slabs.h"
#include "weft/net/serve.h"

namespace weft::net::internal {

class Server : public std::enable_shared_from_this<Server> {
 public:
  using Handler = absl::FunctionRef<absl::Status(SocketStream&)>;

  Server(Handler its_handler, const ServeOptions& its_options);
  ~Server();

  absl::Status Run(Listener& listener);

  // The caller has taken from `room`, which Close gives back. Without memory it returns false,
  // and the connection is lost.
  bool Open(Descriptor socket, const SocketAddress& peer, bool may_have_waited);
  void Close(Connection& connection);
  size_t open() const { return users_.load(std::memory_order_relaxed) - 1; }
  // Whether accepting has ended, and every connection has closed.
  bool finished() const { return users_.load() == 0; }

  Shard& shard(size_t loop) const { return *shards_[loop]; }
  Shard& here() const { return shard(CurrentLoopIndex()); }
  // Of the loops that suit a connection, the one that has the fewest handlers.
  Shard& LeastBusy(Shard& asker, const LoopLoads& loads) const;

  void Report(const absl::Status& error, std::string_view peer = {});
  // The same, at most once a second.
  void ReportShortage(const absl::Status& error, std::string_view subject = {});

  // These two are good until Run returns.
  const Handler handler;
  const ServeOptions& options;

  Runtime& runtime = Runtime::Current();
  Semaphore room{options.max_connections};
  // Connections that wait for their handler's first turn.
  std::atomic<size_t> unstarted = 0;
  // Until then, a loop is short of stacks.
  std::atomic<Instant> stalled_until = Instant::Past();

  LoadShedder shedder;
  Spreader spreader{options.stack_size};
  const std::shared_ptr<MemoryAccount> common_account = std::make_shared<MemoryAccount>(
      std::make_shared<MemoryBudget>(options.memory_budget), /*is_common=*/true);

 private:
  static constexpr size_t kAnyNumber = SIZE_MAX;

  void DropUser();
  void Log(const absl::Status& error, std::string_view peer);

  Slabs connections_{sizeof(Connection), alignof(Connection), true};
  std::vector<std::unique_ptr<Shard>> shards_;
  std::atomic<size_t> users_ = 1;    // The connections, and the acceptor.
  Semaphore reporters_{kAnyNumber};  // Run takes them all, so that `on_error` is not called later.
  std::atomic<Instant> next_shortage_report_ = Instant::Past();

  std::mutex log_mutex_;  // Guards these two.
  Instant log_spent_until_ = Instant::Past();
  size_t unlogged_ = 0;
};

// What a handler, and the fibers that it spawns, know of their server.
struct Served {
  Served(std::shared_ptr<Server> its_server, Shard& its_shard, Connection& its_connection)
      : server(std::move(its_server)),
        shard(its_shard),
        may_have_waited(its_connection.arrival == Connection::Arrival::kDelayed),
        connection(&its_connection) {}
  Served(Served&& other) noexcept
      : Served(std::move(other.server), other.shard, *other.connection) {}

  std::shared_ptr<Server> server;
  Shard& shard;
  const bool may_have_waited;
  mutable std::atomic<bool> drained_while_idle = false;

  // ConnectionState works from any loop. So this guards the connection's state, and every write of
  // `connection`.
  mutable std::mutex state_mutex;

  // For the handler's loop.
  mutable Connection* connection;      // Null once the handler has returned.
  mutable bool leaves = false;         // ShouldPark has said so, and the next wait parks at once.
  mutable uint64_t waits = 0;          // For a request.
  mutable bool asked_to_park = false;  // By the handler's latest wait for a request.
};

extern constinit FiberLocal<Served> served;

}  // namespace weft::net::internal

#endif  // WEFT_NET_INTERNAL_SERVER_H_
