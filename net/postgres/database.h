// PostgreSQL for a whole service: a pool of the connections of "weft/net/postgres/connection.h",
// which says what errors and cancelling do.
//
//   weft::postgres::Database database("dbname=shop");
//   WEFT_ASSIGN_OR_RETURN(auto rows, database.Query("SELECT name FROM items WHERE id = $1", {id}));
//
// Threads: fibers only, any number, on any loops.
// Lifetime: it outlives its calls.

#ifndef WEFT_NET_POSTGRES_DATABASE_H_
#define WEFT_NET_POSTGRES_DATABASE_H_

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "weft/coro/resource_pool.h"
#include "weft/net/postgres/connection.h"

namespace weft::postgres {

class Database {
 public:
  // It does no I/O. Connections are opened when they are needed, and again if they are lost.
  explicit Database(std::string where, size_t max_connections = 16);

  // On whichever connection is free, so a transaction that it leaves open is an error.
  absl::StatusOr<Rows> Query(std::string_view sql, Parameters parameters = {});

  // As Connection::Transaction. `body` must make its queries on the connection that it is given.
  absl::Status Transaction(absl::FunctionRef<absl::Status(Connection&)> body);

 private:
  struct Dialler;

  static absl::StatusOr<Connection> Connect(const std::shared_ptr<Dialler>& dialler);

  ResourcePool<Connection> pool_;
};

}  // namespace weft::postgres

#endif  // WEFT_NET_POSTGRES_DATABASE_H_
