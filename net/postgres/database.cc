#include "weft/net/postgres/database.h"

#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "weft/coro/cancel.h"
#include "weft/coro/event.h"
#include "weft/coro/io.h"
#include "weft/coro/resource_pool.h"
#include "weft/coro/runtime.h"
#include "weft/coro/status.h"
#include "weft/loop/unique_fd.h"
#include "weft/net/postgres/internal/dial.h"
#include "weft/net/postgres/internal/session.h"
#include "weft/net/postgres/internal/set_up.h"

namespace weft::postgres {
namespace {

// PostgreSQL's process keeps its socket open until it exits, so that clients can wait for that.
void AwaitExit(int socket) {
  std::array<char, 4096> unwanted;
  while (WaitReadable(socket).ok()) {
    const ssize_t size = recv(socket, unwanted.data(), unwanted.size(), MSG_DONTWAIT);
    if (size == 0 || (size < 0 && errno != EAGAIN)) return;
  }
}

// The sockets of idle sessions that the pool has closed. A new connection first waits for one of
// them to end, so that the server never sees both.
class Leavers {
 public:
  void Add(UniqueFd socket) {
    const std::lock_guard lock(mutex_);
    sockets_.push_back(std::move(socket));
  }

  void AwaitOne() {
    std::unique_lock lock(mutex_);
    if (sockets_.empty()) return;
    const UniqueFd socket = std::move(sockets_.back());
    sockets_.pop_back();
    lock.unlock();
    const Timeout limit(internal::kCleanUp);
    AwaitExit(socket.get());
  }

 private:
  std::mutex mutex_;
  std::vector<UniqueFd> sockets_;
};

}  // namespace

// The right to one session at the server. A seat stays taken for as long as that session is opening
// or closing, even if its caller has gone, and that is what keeps the limit.
struct Database::Seat {
  explicit Seat(Leavers& its_leavers) : leavers(its_leavers) {}
  Seat(Seat&&) = default;
  ~Seat() {
    if (UniqueFd socket = Close())
      CatchExceptions([&] {
        leavers.Add(std::move(socket));
        return absl::OkStatus();
      }).IgnoreError();
  }

  bool IsGood() const { return connection && connection->IsGood(); }
  // Gives the socket to wait on for the session's end, if there is one.
  UniqueFd Close() {
    if (!connection || connection->session_ == nullptr) return {};
    connection->session_->Close();
    return connection->session_->TakeRemains();
  }

  Leavers& leavers;
  std::optional<Connection> connection;
  bool has_served = false;
};

struct Database::Pool {
  Pool(std::string its_where, DatabaseOptions its_options)
      : where(std::move(its_where)),
        on_connect(std::move(its_options.on_connect)),
        seats([this] { return Seat(leavers); }, {.max_size = its_options.max_connections,
                                                 .is_good = &Seat::IsGood,
                                                 .name = "connections"}) {}

  const std::string where;
  const std::function<absl::Status(Connection&)> on_connect;
  Leavers leavers;
  ResourcePool<Seat> seats;
};

// One call's use of a seat.
class Database::Loan {
 public:
  using Lease = ResourcePool<Seat>::Lease;

  explicit Loan(const std::shared_ptr<Pool>& pool) : pool_(pool) {}
  Loan(const Loan&) = delete;
  // Unless End has given the connection back, this closes it.
  ~Loan();

  // Takes a seat, and sees that it has a connection which is set up.
  absl::Status Begin();
  // Gives the connection back, if it is fit for another caller.
  void End();

  bool is_new() const { return !(*lease_)->has_served; }
  Connection& connection() const { return *(*lease_)->connection; }
  internal::Session& session() const { return *connection().session_; }

 private:
  // A seat in a daemon's hands. The pool is declared first so that it outlives the lease.
  struct Detached {
    Detached(std::shared_ptr<Pool> its_pool, Lease its_lease)
        : pool(std::move(its_pool)), lease(std::move(its_lease)) {}

    std::shared_ptr<Pool> pool;
    Lease lease;
    absl::Status status;
    Event done;
  };

  std::shared_ptr<Detached> Detach();
  absl::Status Connect();

  const std::shared_ptr<Pool>& pool_;
  std::optional<Lease> lease_;
};

std::shared_ptr<Database::Loan::Detached> Database::Loan::Detach() {
  auto detached = std::make_shared<Detached>(pool_, *std::move(lease_));
  lease_.reset();
  return detached;
}

absl::Status Database::Loan::Begin() {
  absl::StatusOr<Lease> lease = pool_->seats.Acquire();
  if (!lease.ok()) return Annotate(lease.status(), "postgres");
  lease_.emplace(*std::move(lease));
  if (!(*lease_)->connection) WEFT_RETURN_IF_ERROR(Connect());
  if (!is_new() || !pool_->on_connect) return absl::OkStatus();
  const absl::Status status =
      internal::SetUp(session(), [this] { return pool_->on_connect(connection()); });
  return FromDependency(Annotate(status, "postgres: on_connect"));
}

// A daemon connects. If the caller gives up, the daemon's lease passes the connection to the pool.
absl::Status Database::Loan::Connect() {
  const std::shared_ptr<Detached> attempt = Detach();
  WEFT_RETURN_IF_ERROR(Runtime::Current().SpawnDaemon("PostgreSQL connect", [attempt] {
    attempt->status = CatchExceptions([&]() -> absl::Status {
      attempt->pool->leavers.AwaitOne();
      WEFT_ASSIGN_OR_RETURN(internal::Handle handle, internal::Dial(attempt->pool->where));
      attempt->lease->connection =
          Connection(std::make_unique<internal::Session>(std::move(handle), /*pooled=*/true));
      return absl::OkStatus();
    });
    attempt->done.Set();
  }));
  WEFT_RETURN_IF_ERROR(ErrnoStatus(ErrnoOf(attempt->done.Wait()), "postgres: connect"));
  lease_.emplace(std::move(attempt->lease));
  return attempt->status;
}

void Database::Loan::End() {
  if (session().idle()) session().EndUse();
  if (!session().idle()) return;
  (*lease_)->has_served = true;
  lease_->Release();
  lease_.reset();
}

Database::Loan::~Loan() {
  if (!lease_) return;
  UniqueFd remains = (*lease_)->Close();
  if (!remains) return;
  // If no daemon can be started, the seat is free at once.
  CatchExceptions([&] {
    return Runtime::Current().SpawnDaemon(
        "PostgreSQL close",
        [seat = Detach(), socket = std::move(remains)] { AwaitExit(socket.get()); });
  }).IgnoreError();
}

Database::Database(std::string where, DatabaseOptions options)
    : pool_(std::make_shared<Pool>(std::move(where), std::move(options))) {}

absl::Status Database::Use(absl::FunctionRef<absl::Status(Connection&)> use) {
  // If the reset of a used connection fails, nothing of the caller's has run, so it gets another.
  for (;;) {
    Loan loan(pool_);
    WEFT_RETURN_IF_ERROR(loan.Begin());
    absl::Status status = use(loan.connection());
    if (loan.session().reset_failed() && !loan.is_new()) continue;
    loan.End();
    return status;
  }
}

absl::StatusOr<Rows> Database::Query(std::string_view sql, Parameters parameters) {
  std::optional<Rows> rows;
  WEFT_RETURN_IF_ERROR(Use([&](Connection& connection) -> absl::Status {
    WEFT_ASSIGN_OR_RETURN(rows, connection.Query(sql, parameters));
    if (connection.idle()) return absl::OkStatus();
    return InvalidInput("postgres: Query left a transaction open; use Transaction");
  }));
  return *std::move(rows);  // NOLINT(bugprone-unchecked-optional-access): Use succeeded.
}

absl::Status Database::Transaction(absl::FunctionRef<absl::Status(Connection&)> body) {
  return Use([body](Connection& connection) {
    return connection.Transaction([&] { return body(connection); });
  });
}

}  // namespace weft::postgres
