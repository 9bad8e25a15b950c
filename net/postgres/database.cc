#include "weft/net/postgres/database.h"

#include <functional>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "weft/coro/offload.h"
#include "weft/coro/status.h"

namespace weft::postgres {

// An attempt to connect outlives a caller that gives up on it. It still counts against the limit,
// and its connection goes to the next caller.
struct Database::Dialler {
  Dialler(std::string its_where, size_t most) : where(std::move(its_where)), attempts(most) {}

  std::optional<Connection> TakeSpare() {
    const std::lock_guard lock(mutex);
    std::erase_if(spares, [](const Connection& each) { return !each.IsGood(); });
    if (spares.empty()) return std::nullopt;
    const absl::Cleanup pop = [this] { spares.pop_back(); };
    return std::move(spares.back());
  }

  const std::string where;
  Semaphore attempts;
  std::mutex mutex;
  std::vector<Connection> spares;
};

Database::Database(std::string where, size_t max_connections)
    : pool_(std::bind_front(Connect, std::make_shared<Dialler>(std::move(where), max_connections)),
            {.max_size = max_connections, .is_good = &Connection::IsGood}) {}

absl::StatusOr<Connection> Database::Connect(const std::shared_ptr<Dialler>& dialler) {
  WEFT_RETURN_IF_ERROR(ErrnoStatus(CurrentLoop().host().AllowReal("PostgreSQL"), "connect"));
  for (;;) {
    if (std::optional<Connection> spare = dialler->TakeSpare()) return *std::move(spare);
    WEFT_RETURN_IF_ERROR(dialler->attempts.Acquire());
    absl::Cleanup release = [dialler] { dialler->attempts.Release(); };
    if (std::optional<Connection> spare = dialler->TakeSpare()) return *std::move(spare);
    WEFT_RETURN_IF_ERROR(OffloadOwned([dialler, permit = std::move(release)]() -> absl::Status {
      WEFT_ASSIGN_OR_RETURN(Connection made, Connection::OpenBlocking(dialler->where));
      const std::lock_guard lock(dialler->mutex);
      dialler->spares.push_back(std::move(made));
      return absl::OkStatus();
    }));
  }
}

absl::StatusOr<Rows> Database::Query(std::string_view sql, Parameters parameters) {
  WEFT_ASSIGN_OR_RETURN(auto connection, pool_.Acquire());
  absl::StatusOr<Rows> rows = connection->Query(sql, parameters);
  if (connection->idle()) return connection.Release(), rows;
  connection.Discard();
  return rows.ok() ? InvalidInput("postgres: Query left a transaction open; use Transaction")
                   : rows.status();
}

absl::Status Database::Transaction(absl::FunctionRef<absl::Status(Connection&)> body) {
  return pool_.Use([body](Connection& connection) {
    return connection.Transaction([&] { return body(connection); });
  });
}

}  // namespace weft::postgres
