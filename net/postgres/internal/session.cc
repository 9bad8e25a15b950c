#include "weft/net/postgres/internal/session.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <iterator>
#include <memory>
#include <span>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "weft/coro/cancel.h"
#include "weft/coro/fiber.h"
#include "weft/coro/io.h"
#include "weft/coro/log.h"
#include "weft/coro/offload.h"
#include "weft/coro/status.h"
#include "weft/net/postgres/internal/errors.h"
#include "weft/net/postgres/internal/sql_text.h"
#include "weft/queue/require.h"

namespace weft::postgres::internal {
namespace {

// The server ignores a cancel that comes before it has read the query.
constexpr absl::Duration kBetweenCancels = absl::Milliseconds(100);
constexpr std::string_view kQueryCanceled = "57014";
// The server sends this only while it is waiting for a query, so the query has not been read.
constexpr std::string_view kIdleSessionTimeout = "57P05";

std::string_view Field(const PGresult* result, int field) {
  const char* const text = PQresultErrorField(result, field);
  return text != nullptr ? text : "";
}

absl::Status CheckInput(std::string_view sql, Parameters parameters) {
  // libpq would cut the text short there.
  if (absl::StrContains(sql, '\0')) return InvalidInput("postgres: the SQL has a NUL");
  if (parameters.size() > UINT16_MAX) return InvalidInput("postgres: over 65535 parameters");
  for (const Parameter& parameter : parameters) {
    if (parameter.text() && absl::StrContains(*parameter.text(), '\0'))
      return ServerError("22021", "text cannot hold a NUL");
  }
  return absl::OkStatus();
}

absl::Status EndedByBody() {
  return InvalidInput(
      "postgres: the body of a Transaction ended it, and what that committed stays");
}

// Names the query in a cancellation. Other errors say what happened already.
absl::Status Named(const absl::Status& status, std::string_view sql) {
  if (!IsCancellation(status)) return status;
  return ErrnoStatus(ErrnoOf(status), "postgres:", NameOfQuery(sql));
}

}  // namespace

// Even a new connection is reset, since a pooler may have given it a session that others have used.
Session::Session(Handle handle, bool pooled)
    : handle_(std::move(handle)), pooled_(pooled), reset_due_(pooled) {
  // libpq would print every notice, with a write that can block.
  PQsetNoticeReceiver(handle_.get(), OnNotice, this);
}

void Session::OnNotice(void* session, const PGresult* notice) {
  if (Field(notice, PG_DIAG_SEVERITY_NONLOCALIZED) != "WARNING") return;
  // This warning has no SQLSTATE of its own, and its text is in the server's language.
  if (Field(notice, PG_DIAG_SOURCE_FUNCTION) == "SyncRepWaitForLSN")
    static_cast<Session*>(session)->unreplicated_ = true;
  LogWarning(absl::StrCat("postgres: ", Field(notice, PG_DIAG_MESSAGE_PRIMARY)));
}

bool Session::idle() const { return PQtransactionStatus(handle_.get()) == PQTRANS_IDLE; }

bool Session::IsGood() const { return idle() && !Host::Kernel().HasInput(PQsocket(handle_.get())); }

void Session::Close() {
  if (handle_ == nullptr) return;
  if (pooled_) remains_ = UniqueFd(fcntl(PQsocket(handle_.get()), F_DUPFD_CLOEXEC, 0));
  handle_ = nullptr;
  if (remains_) shutdown(remains_.get(), SHUT_WR);
}

absl::Status Session::Lost() {
  absl::Status status =
      Error(absl::StatusCode::kUnavailable, OneLine(PQerrorMessage(handle_.get())));
  Close();
  return status;
}

absl::StatusOr<Rows> Session::Query(std::string_view sql, Parameters parameters) {
  if (observer) (*observer)(sql, parameters);
  if (pooled_ && absl::StrContainsIgnoreCase(sql, "advisory_lock")) may_hold_lock_ = true;
  if (body_ended_transaction_) return EndedByBody();
  const bool was_healthy = PQtransactionStatus(handle_.get()) == PQTRANS_INTRANS;
  absl::StatusOr<Rows> rows =
      Run(sql, parameters, !setting_up && (idle() || MayEndTransaction(sql)));
  if (in_body_ && idle()) body_ended_transaction_ = true;
  if (!rows.ok() && was_healthy) first_failure_ = rows.status();
  return rows;
}

absl::StatusOr<Rows> Session::Run(std::string_view sql, Parameters parameters, bool may_commit) {
  WEFT_RETURN_IF_ERROR(Named(BeginWait(), sql));
  WEFT_REQUIRE(!running_, "a PostgreSQL connection runs one query at a time");
  if (closed()) return Error(absl::StatusCode::kUnavailable, "the connection is closed");
  WEFT_RETURN_IF_ERROR(CheckInput(sql, parameters));
  // Only the simple protocol takes several statements, and a pipeline does not allow that protocol.
  if (reset_due_ && parameters.empty() && MayBeSeveralStatements(sql))
    WEFT_RETURN_IF_ERROR(Named(Run("", {}, /*may_commit=*/false).status(), sql));
  unreplicated_ = false;
  look_again_ = absl::InfiniteDuration();

  Reply reply;
  {
    running_ = true;
    const absl::Cleanup stop_running = [this] { running_ = false; };
    // The server commits nothing until it has the whole query, so a failure here has had no effect.
    WEFT_RETURN_IF_ERROR(Named(Send(std::string(sql), parameters, reply), sql));
    reply.interruption = Collect(reply);
    reply.whole = reply.interruption.ok() || (!closed() && Interrupt(reply).ok());
  }
  // A rollback to a savepoint has the same command tag as one that ends the transaction.
  if (in_body_ && reply.rolled_back && !HasWord(sql, "TO")) body_ended_transaction_ = true;
  // A reset that failed or was cancelled might never get through, so the session is given up.
  if (reply.reset_results > 0) Close();
  reset_due_ = false;
  return Judge(sql, may_commit, std::move(reply));
}

absl::StatusOr<Rows> Session::Judge(std::string_view sql, bool may_commit, Reply reply) {
  const std::string state = SqlState(reply.error);
  // The server may act on a cancel just after it has committed, as when it logs a slow statement.
  if (may_commit && reply.may_have_written && state == kQueryCanceled)
    return OutcomeUnknown(reply.error, sql);
  // The server runs the whole query, although Weft hangs up at the part that it does not support.
  if (may_commit && absl::IsUnimplemented(reply.error) &&
      (MayBeSeveralStatements(sql) || HasWord(sql, "RETURNING")))
    return OutcomeUnknown(reply.error, sql);
  if (state == kQueryCanceled && IsCancellation(reply.interruption))
    return Named(reply.interruption, sql);
  if (reply.error_is_the_resets) {
    reset_failed_ = true;
    return Error(absl::StatusCode::kUnavailable,
                 absl::StrCat("the session could not be reset: ", reply.error.message()), state);
  }
  // After an ordinary error the server has rolled back, whatever became of the connection.
  if (!reply.error.ok() && !reply.error_is_fatal) return reply.error;
  if (!reply.whole) {
    const absl::Status& cause = reply.error.ok() ? reply.interruption : reply.error;
    if (!may_commit || state == kIdleSessionTimeout) return Named(cause, sql);
    if (!IsCancellation(cause)) return OutcomeUnknown(cause, sql);
    return OutcomeUnknown(ErrnoStatus(ErrnoOf(cause), "the server did not confirm a cancel"), sql);
  }
  WEFT_RETURN_IF_ERROR(reply.error);
  // A cancel that ends the wait for a standby gives success, with a warning that a setting can
  // hide.
  const bool committed_after_cancel = !reply.interruption.ok() && may_commit && idle();
  if (unreplicated_ || (committed_after_cancel && HasSynchronousStandby())) {
    return OutcomeUnknown(Error(absl::StatusCode::kUnknown,
                                "the primary has it, but its synchronous standby may not"),
                          sql);
  }
  if (!reply.rows) return Error(absl::StatusCode::kInternal, "the server sent no result");
  return *std::move(reply.rows);
}

absl::Status Session::Send(const std::string& sql, Parameters parameters, Reply& reply) {
  std::vector<const char*> values;
  values.reserve(parameters.size());
  for (const Parameter& parameter : parameters)
    values.push_back(parameter.text() ? parameter.text()->c_str() : nullptr);
  PGconn* const raw = handle_.get();
  if (reset_due_) WEFT_RETURN_IF_ERROR(QueueReset(reply));
  const int sent = values.empty() && !reset_due_
                       ? PQsendQuery(raw, sql.c_str())
                       : PQsendQueryParams(raw, sql.c_str(), static_cast<int>(values.size()),
                                           nullptr, values.data(), nullptr, nullptr, 0);
  if (sent == 0 || (reset_due_ && PQpipelineSync(raw) == 0)) return Lost();
  return Flush();
}

// No sync comes between the reset and the query, so the server skips the query if the reset fails.
// DISCARD ALL commits by itself. The restoring statement gets a transaction of its own, so that the
// query is still the first of its transaction, as VACUUM and BEGIN ISOLATION LEVEL require.
absl::Status Session::QueueReset(Reply& reply) {
  PGconn* const raw = handle_.get();
  if (PQenterPipelineMode(raw) == 0) return Lost();
  const char* const statements[] = {"DISCARD ALL", "BEGIN", restore_.c_str(), "COMMIT"};
  reply.reset_results = restore_.empty() ? 1 : std::size(statements);
  for (const char* sql : std::span(statements, reply.reset_results)) {
    if (PQsendQueryParams(raw, sql, 0, nullptr, nullptr, nullptr, nullptr, 0) == 0) return Lost();
  }
  return absl::OkStatus();
}

absl::Status Session::Flush() {
  PGconn* const raw = handle_.get();
  while (const int more = PQflush(raw)) {
    if (more < 0) return Lost();
    pollfd socket{.fd = PQsocket(raw), .events = POLLIN | POLLOUT};
    if (const auto ready = Poll({&socket, 1}); !ready.ok()) {
      Close();  // Half a query can be neither run nor taken back.
      return ready.status();
    }
    if (PQconsumeInput(raw) == 0) return Lost();
  }
  return absl::OkStatus();
}

absl::Status Session::AwaitResult() {
  // Over TLS, libpq may leave the end of a record unread, for which the socket never becomes
  // readable. So once any of the reply has come, this also looks again from time to time.
  PGconn* const raw = handle_.get();
  while (PQisBusy(raw) != 0) {
    const Timeout timeout(look_again_);
    const absl::Status waited = WaitReadable(PQsocket(raw));
    if (!waited.ok() && !timeout.expired()) return waited;
    if (PQsslInUse(raw) != 0)
      look_again_ =
          waited.ok() ? absl::Microseconds(500) : std::min(2 * look_again_, absl::Seconds(1));
    if (PQconsumeInput(raw) == 0) return Lost();
  }
  // A function can listen on a channel, and libpq would keep every notification for good.
  while (PGnotify* const unwanted = PQnotifies(raw)) PQfreemem(unwanted);
  return absl::OkStatus();
}

absl::Status Session::Collect(Reply& reply) {
  for (PGconn* const raw = handle_.get();;) {
    WEFT_RETURN_IF_ERROR(AwaitResult());
    PGresult* const result = PQgetResult(raw);
    if (result == nullptr && PQstatus(raw) != CONNECTION_OK) return Lost();
    // A pipeline has a null after each statement, and ends with the answer to its sync.
    if (result == nullptr && PQpipelineStatus(raw) == PQ_PIPELINE_OFF) return absl::OkStatus();
    if (result == nullptr) continue;
    Rows rows(result);
    if (PQresultStatus(result) == PGRES_PIPELINE_SYNC)
      return PQexitPipelineMode(raw) != 0 ? absl::OkStatus() : Lost();
    WEFT_RETURN_IF_ERROR(Take(std::move(rows), reply));
  }
}

absl::Status Session::Take(Rows rows, Reply& reply) {
  PGresult* const result = rows.result_.get();
  const ExecStatusType kind = PQresultStatus(result);
  const bool copies = kind == PGRES_COPY_IN || kind == PGRES_COPY_OUT || kind == PGRES_COPY_BOTH;
  const std::string_view command = PQcmdStatus(result);
  if (in_body_ && command == "COMMIT") body_ended_transaction_ = true;
  if (copies || command == "LISTEN") {
    Close();
    reply.error = Error(absl::StatusCode::kUnimplemented,
                        copies ? "COPY is not supported" : "LISTEN is not supported");
    return reply.error;
  }
  if (!reply.error.ok()) return absl::OkStatus();

  if (kind == PGRES_FATAL_ERROR || kind == PGRES_BAD_RESPONSE) {
    const std::string_view state = Field(result, PG_DIAG_SQLSTATE);
    if (state.empty()) return Lost();  // The error is libpq's own.
    reply.error = ServerError(state, Field(result, PG_DIAG_MESSAGE_PRIMARY));
    // A pooler may send only the second of these fields.
    reply.error_is_fatal = Field(result, PG_DIAG_SEVERITY_NONLOCALIZED) != "ERROR" &&
                           Field(result, PG_DIAG_SEVERITY) != "ERROR";
    // Only PostgreSQL itself, which names its source, is known to send results in order. A pooler
    // may report that it has lost its server while that server runs the query.
    reply.error_is_the_resets =
        reply.reset_results > 0 && !Field(result, PG_DIAG_SOURCE_FUNCTION).empty();
  } else if (reply.reset_results > 0) {
    --reply.reset_results;
  } else {
    if (command != "SET") reply.may_have_written = true;
    if (command == "ROLLBACK") reply.rolled_back = true;
    reply.rows = std::move(rows);
  }
  return absl::OkStatus();
}

absl::Status Session::Interrupt(Reply& reply) {
  const Shield shield;
  const Timeout limit(kCleanUp);
  for (;;) {
    // PQcancel returns once the server has the signal, so the signal cannot strike a later query.
    absl::Status status = OffloadOwned(
        [request = std::shared_ptr<PGcancel>(PQgetCancel(handle_.get()), PQfreeCancel)] {
          std::array<char, 256> why{};
          if (PQcancel(request.get(), why.data(), why.size()) == 1) return absl::OkStatus();
          return Error(absl::StatusCode::kUnavailable, OneLine(why.data()));
        });
    bool try_again = false;
    if (status.ok()) {
      const Timeout again(kBetweenCancels);
      status = Collect(reply);
      try_again = handle_ != nullptr && again.expired();
    }
    if (status.ok()) return status;
    if (try_again) continue;
    Close();
    return status;
  }
}

// If the server does not answer, this assumes that it has one.
bool Session::HasSynchronousStandby() {
  const Shield shield;
  const Timeout limit(kCleanUp);
  const absl::StatusOr<Rows> names =
      Run("SHOW synchronous_standby_names", {}, /*may_commit=*/false);
  return !names.ok() || names->first() != "";
}

absl::Status Session::Reset() {
  const Shield shield;
  const Timeout limit(kCleanUp);
  reset_due_ = true;
  may_hold_lock_ = false;
  absl::Status status = Run("", {}, /*may_commit=*/false).status();
  if (!status.ok()) Close();
  return status;
}

void Session::EndUse() {
  reset_due_ = true;
  if (may_hold_lock_) Reset().IgnoreError();
}

absl::Status Session::RunBody(absl::FunctionRef<absl::Status()> body) {
  in_body_ = true;
  // A query replaces this when it fails. It must never be OK, or a rollback would pass for a
  // commit.
  first_failure_ = Error(absl::StatusCode::kAborted, "the transaction has failed");
  const absl::Cleanup leave = [this] {
    in_body_ = false;
    body_ended_transaction_ = false;
  };
  absl::Status status = body();
  // Every error but Unknown tells the caller that all was rolled back, which would not be true.
  return body_ended_transaction_ && !absl::IsUnknown(status) ? EndedByBody() : status;
}

absl::Status Session::Transaction(absl::FunctionRef<absl::Status()> body) {
  if (!closed() && !idle()) return InvalidInput("postgres: transactions do not nest");
  // The server rolls back when the connection closes, and that needs no wait.
  absl::Cleanup close_if_thrown = [this] { Close(); };
  absl::Status status = Run("BEGIN", {}, /*may_commit=*/false).status();
  if (status.ok()) status = RunBody(body);
  if (status.ok() && closed())
    status =
        Error(absl::StatusCode::kUnavailable, "the connection was lost during the transaction");
  if (status.ok() && PQtransactionStatus(handle_.get()) == PQTRANS_INERROR)
    status = Annotate(first_failure_, "the body of a Transaction ignored an error");
  if (status.ok()) status = Query("COMMIT").status();
  if (!closed() && !idle()) {
    const Shield shield;
    const Timeout limit(kCleanUp);
    if (!Run("ROLLBACK", {}, /*may_commit=*/false).ok()) Close();
  }
  std::move(close_if_thrown).Cancel();
  return status;
}

}  // namespace weft::postgres::internal
