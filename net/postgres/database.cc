#include "weft/net/postgres/database.h"

#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <optional>
#include <utility>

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

// The right to one session at the server. A seat stays taken for as long as that session is opening
// or closing, even if its caller has gone, and that is what keeps the limit.
struct Seat {
  std::optional<Connection> connection;
  bool is_set_up = false;
};
using Seats = ResourcePool<Seat>;

bool CanBeUsedAgain(Seat& seat) { return seat.connection && seat.connection->IsGood(); }

// PostgreSQL's process keeps its socket open until it exits, so that clients can wait for that.
void AwaitExit(int socket) {
  std::array<char, 4096> unwanted;
  while (WaitReadable(socket).ok()) {
    const ssize_t size = recv(socket, unwanted.data(), unwanted.size(), MSG_DONTWAIT);
    if (size == 0 || (size < 0 && errno != EAGAIN)) return;
  }
}

}  // namespace

struct Database::Pool {
  Pool(std::string its_where, DatabaseOptions its_options)
      : where(std::move(its_where)),
        on_connect(std::move(its_options.on_connect)),
        seats([] { return Seat(); }, {.max_size = its_options.max_connections,
                                      .is_good = CanBeUsedAgain,
                                      .name = "connections"}) {}

  const std::string where;
  const std::function<absl::Status(Connection&)> on_connect;
  Seats seats;
};

// One call's use of a seat.
class Database::Loan {
 public:
  explicit Loan(const std::shared_ptr<Pool>& pool) : pool_(pool) {}
  Loan(const Loan&) = delete;
  // Unless End has given the connection back, this closes it.
  ~Loan();

  // Takes a seat, and sees that it has a connection which is set up.
  absl::Status Begin();
  // Gives the connection back, if it is fit for another caller.
  void End();

  Connection& connection() const { return *(*lease_)->connection; }
  internal::Session& session() const { return *connection().session_; }

 private:
  // A seat in a daemon's hands. The pool is declared first so that it outlives the lease.
  struct Detached {
    Detached(std::shared_ptr<Pool> its_pool, Seats::Lease its_lease)
        : pool(std::move(its_pool)), lease(std::move(its_lease)) {}

    std::shared_ptr<Pool> pool;
    Seats::Lease lease;
    absl::Status status;
    Event done;
  };

  std::shared_ptr<Detached> Detach();
  absl::Status Connect();

  const std::shared_ptr<Pool>& pool_;
  std::optional<Seats::Lease> lease_;
};

std::shared_ptr<Database::Loan::Detached> Database::Loan::Detach() {
  auto detached = std::make_shared<Detached>(pool_, *std::move(lease_));
  lease_.reset();
  return detached;
}

absl::Status Database::Loan::Begin() {
  absl::StatusOr<Seats::Lease> lease = pool_->seats.Acquire();
  if (!lease.ok()) return Annotate(lease.status(), "postgres");
  lease_.emplace(*std::move(lease));
  if (!(*lease_)->connection) WEFT_RETURN_IF_ERROR(Connect());
  if ((*lease_)->is_set_up || !pool_->on_connect) return absl::OkStatus();
  const absl::Status status =
      internal::SetUp(session(), [this] { return pool_->on_connect(connection()); });
  (*lease_)->is_set_up = status.ok();
  return FromDependency(Annotate(status, "postgres: on_connect"));
}

// A daemon connects. If the caller gives up, the daemon's lease passes the connection to the pool.
absl::Status Database::Loan::Connect() {
  const std::shared_ptr<Detached> attempt = Detach();
  WEFT_RETURN_IF_ERROR(Runtime::Current().SpawnDaemon("PostgreSQL connect", [attempt] {
    attempt->status = CatchExceptions([&]() -> absl::Status {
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
  lease_->Release();
  lease_.reset();
}

Database::Loan::~Loan() {
  if (!lease_ || !(*lease_)->connection || connection().session_ == nullptr) return;
  session().Close();
  UniqueFd remains = session().TakeRemains();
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
  // If a reset fails, nothing of the caller's has run. That connection is closed, and a new one
  // needs no reset, so this loop ends.
  for (;;) {
    Loan loan(pool_);
    WEFT_RETURN_IF_ERROR(loan.Begin());
    absl::Status status = use(loan.connection());
    if (loan.session().reset_failed()) continue;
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
