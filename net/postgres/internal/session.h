// One session at the server: it sends a query, waits for the result or cancels it, and works out
// what a failure means for the query's effects.
//
// Threads: one fiber at a time, on any loop.

#ifndef WEFT_NET_POSTGRES_INTERNAL_SESSION_H_
#define WEFT_NET_POSTGRES_INTERNAL_SESSION_H_

#include <libpq-fe.h>

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "weft/loop/unique_fd.h"
#include "weft/net/postgres/internal/dial.h"
#include "weft/net/postgres/values.h"

namespace weft::postgres::internal {

// For cancelling a query, rolling back or resetting. Past it, the connection is closed.
inline constexpr absl::Duration kCleanUp = absl::Seconds(1);

class Session {
 public:
  // A pooled session that closes keeps its socket for TakeRemains.
  Session(Handle handle, bool pooled);
  Session(const Session&) = delete;

  // As Connection's.
  absl::StatusOr<Rows> Query(std::string_view sql, Parameters parameters = {});
  absl::Status Transaction(absl::FunctionRef<absl::Status()> body);
  bool idle() const;
  bool IsGood() const;
  // As the other end gave it. A pooler makes one up.
  int server_pid() const { return PQbackendPID(handle_.get()); }
  bool closed() const { return handle_ == nullptr; }

  // A reset puts the session back as it was when it was opened, and then runs the statement that
  // was given to RestoreAfterReset. If it fails, the session is closed.
  void RestoreAfterReset(std::string sql) { restore_ = std::move(sql); }
  // Resets now, whether or not the caller is cancelled.
  absl::Status Reset();
  // Sees that the next query finds the session reset. The reset usually travels in front of that
  // query, where it costs no round trip. Only a lock that others could be waiting for is not left
  // until then.
  void EndUse();
  // Whether the reset in front of a query failed, and so kept the query from running.
  bool reset_failed() const { return reset_failed_; }

  // Is called with each query and its parameters, while it is set.
  std::optional<absl::FunctionRef<void(std::string_view, Parameters)>> observer;
  // While this is set, a query whose result is lost gives Unavailable and never Unknown.
  bool setting_up = false;

  void Close();
  // After Close: a socket that reaches its end once the server's process has exited. It is empty if
  // that has happened already.
  UniqueFd TakeRemains() { return std::move(remains_); }

 private:
  // What has come so far in answer to one query.
  struct Reply {
    size_t reset_results = 0;       // That have yet to come before the query's own.
    std::optional<Rows> rows;       // The last statement's.
    absl::Status error;             // The first.
    bool may_have_written = false;  // A statement other than SET has finished.
    bool rolled_back = false;       // A statement was ROLLBACK, perhaps to a savepoint.
    bool error_is_fatal = false;
    bool error_is_the_resets = false;
    absl::Status interruption;  // Why the caller stopped waiting: a cancellation or a loss.
    bool whole = false;         // All of it came, if only after a cancel.
  };

  static void OnNotice(void* session, const PGresult* notice);

  // `may_commit` is false if losing the query's result can leave nothing in doubt.
  absl::StatusOr<Rows> Run(std::string_view sql, Parameters parameters, bool may_commit);
  absl::StatusOr<Rows> Judge(std::string_view sql, bool may_commit, Reply reply);
  absl::Status RunBody(absl::FunctionRef<absl::Status()> body);
  absl::Status Send(const std::string& sql, Parameters parameters, Reply& reply);
  absl::Status QueueReset(Reply& reply);
  absl::Status Flush();
  absl::Status AwaitResult();
  // Until the query is over. It fails if the wait is cancelled or the connection is lost.
  absl::Status Collect(Reply& reply);
  absl::Status Take(Rows rows, Reply& reply);
  // Cancels the query at the server, and collects the rest. On failure the session is closed.
  absl::Status Interrupt(Reply& reply);
  bool HasSynchronousStandby();
  // Closes the session, and gives libpq's reason.
  absl::Status Lost();

  Handle handle_;
  const bool pooled_;
  UniqueFd remains_;
  std::string restore_;
  absl::Duration look_again_ = absl::InfiniteDuration();  // See AwaitResult.
  bool running_ = false;                                  // A query.
  bool reset_due_;
  bool reset_failed_ = false;
  bool may_hold_lock_ = false;  // An advisory lock, since the last reset.
  bool in_body_ = false;        // Of Transaction.
  bool body_ended_transaction_ = false;
  absl::Status first_failure_;  // The one that made the server abort the transaction.
  bool unreplicated_ = false;   // The server stopped waiting for its standby during this query.
};

}  // namespace weft::postgres::internal

#endif  // WEFT_NET_POSTGRES_INTERNAL_SESSION_H_
