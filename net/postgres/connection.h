// One connection to PostgreSQL, through libpq. A service wants "weft/net/postgres/database.h".
//
// The code of an error says whether it is safe to try again:
//
// - Unavailable: the server could not be reached, or the connection was lost before anything could
//   commit.
// - Aborted: the transaction was rolled back, and is worth trying again.
// - DeadlineExceeded or Cancelled: the call was cancelled, and the server has undone the query.
//   That takes up to a second more. A query that finished first gives its result instead.
// - Unknown: the query may have committed. The connection was lost outside a transaction or in its
//   COMMIT, or a cancel was not confirmed or came too late to be sure of. Weft cannot tell that a
//   SELECT changes nothing.
//
// SQL that commits by itself, as a procedure can, keeps what it had committed before an error.
//
// For the server's other errors see SqlState. They are AlreadyExists for a duplicate key,
// FailedPrecondition for another constraint, and OutOfRange for a bad value. COPY and LISTEN are
// Unimplemented, and close the connection.
//
// Threads: one fiber at a time, on any loop. It does not work in a simulation.

#ifndef WEFT_NET_POSTGRES_CONNECTION_H_
#define WEFT_NET_POSTGRES_CONNECTION_H_

#include <memory>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "weft/net/postgres/values.h"

namespace weft::postgres {

class Connection {
 public:
  // `where` is a libpq connection string or URI, and may be empty: the PG variables of the
  // environment fill in the rest. Unless it says otherwise, connecting may take 10 s, a server
  // whose machine is silent for 30 s is lost, and text is UTF-8. This runs on the pool, and
  // cancelling abandons it.
  //
  // A failure is Unavailable only if it may pass. A wrong role or password is Unauthenticated, a
  // wrong database NotFound, and a malformed string or a refused certificate InvalidArgument.
  static absl::StatusOr<Connection> Open(std::string_view where);

  Connection(Connection&&) noexcept;
  Connection& operator=(Connection&&) noexcept;
  ~Connection();

  // One statement. Without parameters it may be several, and the result is the last one's.
  absl::StatusOr<Rows> Query(std::string_view sql, Parameters parameters = {});

  // Commits if `body` returns OK. Otherwise, or if it throws, rolls back. They do not nest, and it
  // is an error for `body` to commit or roll back by itself.
  absl::Status Transaction(absl::FunctionRef<absl::Status()> body);

  // Whether it is open, and in neither a query nor a transaction.
  bool idle() const;
  // Whether the server has also said nothing since, as it does before it closes.
  bool IsGood() const;

 private:
  friend class Database;

  explicit Connection(std::unique_ptr<internal::Session> session);

  std::unique_ptr<internal::Session> session_;
};

}  // namespace weft::postgres

#endif  // WEFT_NET_POSTGRES_CONNECTION_H_
