// One connection to PostgreSQL, through libpq. A service wants "weft/net/postgres/database.h".
//
// Cancelling a call, as by a Timeout, cancels its query on the server, and waits up to a second for
// that. If the query has finished first, the call gives its result. If the server does not answer,
// the connection is closed, and what became of the query is unknown.
//
// A lost connection is Unavailable. For the server's own errors see SqlState; they are
// AlreadyExists for a duplicate key, FailedPrecondition for another constraint, OutOfRange for a
// bad value, and Aborted for a transaction that is worth trying again. COPY and LISTEN are not
// supported.
//
// Threads: one fiber at a time, on any loop. It does not work in a simulation.

#ifndef WEFT_NET_POSTGRES_CONNECTION_H_
#define WEFT_NET_POSTGRES_CONNECTION_H_

#include <memory>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "weft/net/postgres/values.h"

struct pg_conn;

namespace weft::postgres {

class Connection {
 public:
  // `where` is a libpq connection string or URI, and may be empty: the PG variables of the
  // environment fill in the rest. Unless it says otherwise, connecting may take 10 s, a server that
  // acknowledges nothing for 30 s is lost, and text is UTF-8. This runs on the pool, and cancelling
  // abandons it.
  static absl::StatusOr<Connection> Open(std::string_view where);

  // One statement. Without parameters it may be several, and the result is the last one's.
  absl::StatusOr<Rows> Query(std::string_view sql, Parameters parameters = {});

  // Commits if `body` returns OK. Otherwise, or if it throws, rolls back. They do not nest.
  // If the connection is lost while it commits, the error is Unknown.
  absl::Status Transaction(absl::FunctionRef<absl::Status()> body);

  // Whether it is open, and in neither a query nor a transaction.
  bool idle() const;
  // Whether the server has also said nothing since, as it does before it closes.
  bool IsGood() const;

 private:
  struct Finish {
    void operator()(pg_conn* connection) const;
  };

  friend class Database;

  Connection() = default;
  static absl::StatusOr<Connection> OpenBlocking(const std::string& where);

  absl::Status Send(const std::string& sql, Parameters parameters);
  // Until the query is over. It keeps the first error, or else the last result.
  absl::Status Collect(absl::StatusOr<Rows>& outcome);
  absl::Status Interrupt(absl::StatusOr<Rows>& outcome);
  // Closes the connection, and gives libpq's reason.
  absl::Status Lost();

  std::unique_ptr<pg_conn, Finish> connection_;
};

}  // namespace weft::postgres

#endif  // WEFT_NET_POSTGRES_CONNECTION_H_
