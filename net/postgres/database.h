// PostgreSQL for a whole service: a pool of the connections of "weft/net/postgres/connection.h",
// which says what errors and cancelling do.
//
//   weft::postgres::Database database("dbname=shop");
//   WEFT_ASSIGN_OR_RETURN(auto rows, database.Query("SELECT name FROM items WHERE id = $1", {id}));
//
// What one call leaves in its session, such as settings, a role or temporary tables, is discarded
// before the next. So give settings in the connection string or in `on_connect`, and use a
// Connection of your own for a session that must last. An advisory lock is released when the call
// ends, or if only a stored function names it, when the connection is next used.
//
// Threads: fibers only, any number, on any loops.
// Lifetime: it outlives its calls.

#ifndef WEFT_NET_POSTGRES_DATABASE_H_
#define WEFT_NET_POSTGRES_DATABASE_H_

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "weft/coro/status.h"
#include "weft/net/postgres/connection.h"

namespace weft::postgres {

struct DatabaseOptions {
  // The most sessions that the pool has at the server, with those that are opening or closing.
  size_t max_connections = 16;
  // Sets up each new connection, in the fiber of the call that needs it. Its error is that call's.
  // The settings and the role that it chooses last as long as the connection. A custom setting,
  // such as app.tenant, lasts only if its name is in the hook's SQL or parameters. It is an error
  // to leave anything else, such as a prepared statement or a temporary table. It cannot be used
  // through a pooler such as PgBouncer.
  std::function<absl::Status(Connection&)> on_connect;
};

class Database {
 public:
  // It does no I/O. Connections are opened when they are needed, and again if they are lost.
  explicit Database(std::string where, DatabaseOptions options = {});
  Database(std::string where, size_t max_connections)
      : Database(std::move(where), {.max_connections = max_connections}) {}
  Database(const Database&) = delete;
  Database& operator=(const Database&) = delete;

  // On whichever connection is free, so a transaction that it leaves open is an error.
  absl::StatusOr<Rows> Query(std::string_view sql, Parameters parameters = {});

  // As Connection::Transaction. `body` must make its queries on the connection that it is given.
  absl::Status Transaction(absl::FunctionRef<absl::Status(Connection&)> body);

 private:
  struct Pool;
  struct Seat;
  class Loan;

  absl::Status Use(absl::FunctionRef<absl::Status(Connection&)> use);

  // Daemons that finish opening or closing a connection share this.
  const std::shared_ptr<Pool> pool_;
};

}  // namespace weft::postgres

#endif  // WEFT_NET_POSTGRES_DATABASE_H_
