#include "weft/net/postgres/connection.h"

#include <libpq-fe.h>
#include <poll.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <optional>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/time/time.h"
#include "weft/coro/cancel.h"
#include "weft/coro/fiber.h"
#include "weft/coro/io.h"
#include "weft/coro/log.h"
#include "weft/coro/offload.h"
#include "weft/coro/status.h"
#include "weft/queue/require.h"

namespace weft::postgres {
namespace {

constexpr absl::Duration kCleanUp = absl::Seconds(1);
// The server ignores a cancel that comes before it has read the query.
constexpr absl::Duration kBetweenCancels = absl::Milliseconds(100);

std::string_view Field(const PGresult* result, int field) {
  const char* const text = PQresultErrorField(result, field);
  return text != nullptr ? text : "";
}

// libpq would print every notice, with a write that can block.
void LogIfWarning(void*, const PGresult* notice) {
  if (Field(notice, PG_DIAG_SEVERITY_NONLOCALIZED) == "WARNING")
    LogWarning(absl::StrCat("postgres: ", Field(notice, PG_DIAG_MESSAGE_PRIMARY)));
}

absl::Status NoResultYet() { return absl::UnknownError(""); }

}  // namespace

void Connection::Finish::operator()(pg_conn* connection) const { PQfinish(connection); }

// libpq looks names up and hashes passwords without a way to wait, so none of this is for a loop.
absl::StatusOr<Connection> Connection::Open(std::string_view where) {
  WEFT_RETURN_IF_ERROR(ErrnoStatus(CurrentLoop().host().AllowReal("PostgreSQL"), "connect"));
  return OffloadOwned([text = std::string(where)] { return OpenBlocking(text); });
}

absl::StatusOr<Connection> Connection::OpenBlocking(const std::string& where) {
  const char* const names[] = {"connect_timeout", "tcp_user_timeout", "client_encoding", "dbname",
                               nullptr};
  const char* const values[] = {"10", "30000", "UTF8", where.c_str(), nullptr};
  Connection made;
  made.connection_.reset(PQconnectdbParams(names, values, 1));
  PGconn* const raw = made.connection_.get();
  if (PQstatus(raw) != CONNECTION_OK || PQsetnonblocking(raw, 1) != 0) {
    // libpq gives no SQLSTATE for a failure to connect. "too many clients" and "starting up" also
    // come after the password, and may pass.
    const bool refused = PQconnectionNeedsPassword(raw) != 0 ||
                         absl::StrContains(PQerrorMessage(raw), "authentication failed");
    const absl::Status lost = made.Lost();
    return refused ? WithErrno(absl::UnauthenticatedError(lost.message()), EACCES) : lost;
  }
  PQsetNoticeReceiver(raw, LogIfWarning, nullptr);
  return made;
}

absl::Status Connection::Lost() {
  absl::Status status = absl::UnavailableError(absl::StrCat(
      "postgres: ", absl::StrJoin(absl::StrSplit(PQerrorMessage(connection_.get()),
                                                 absl::ByAnyChar("\n\t"), absl::SkipEmpty()),
                                  " ")));
  connection_ = nullptr;
  return status;
}

bool Connection::idle() const { return PQtransactionStatus(connection_.get()) == PQTRANS_IDLE; }

bool Connection::IsGood() const {
  return idle() && !Host::Kernel().HasInput(PQsocket(connection_.get()));
}

absl::StatusOr<Rows> Connection::Query(std::string_view sql, Parameters parameters) {
  WEFT_RETURN_IF_ERROR(BeginWait());
  if (connection_ == nullptr) return absl::UnavailableError("postgres: the connection is closed");
  WEFT_REQUIRE(PQtransactionStatus(connection_.get()) != PQTRANS_ACTIVE,
               "a PostgreSQL connection runs one query at a time");
  WEFT_RETURN_IF_ERROR(Send(std::string(sql), parameters));
  absl::StatusOr<Rows> outcome = NoResultYet();
  const absl::Status waited = Collect(outcome);
  if (waited.ok()) return outcome;
  if (connection_ == nullptr) return SqlState(outcome.status()).empty() ? waited : outcome.status();
  if (Interrupt(outcome).ok() && outcome.ok()) return outcome;
  return waited;
}

absl::Status Connection::Send(const std::string& sql, Parameters parameters) {
  // libpq would cut the text short there.
  if (absl::StrContains(sql, '\0')) return InvalidInput("postgres: the SQL has a NUL");
  if (parameters.size() > UINT16_MAX) return InvalidInput("postgres: over 65535 parameters");
  std::vector<const char*> values;
  for (const Parameter& parameter : parameters) {
    const std::optional<std::string>& text = parameter.text();
    if (text && absl::StrContains(*text, '\0'))
      return internal::ServerError("22021", "text cannot hold a NUL");
    values.push_back(text ? text->c_str() : nullptr);
  }
  PGconn* const raw = connection_.get();
  const int sent = values.empty()
                       ? PQsendQuery(raw, sql.c_str())
                       : PQsendQueryParams(raw, sql.c_str(), static_cast<int>(values.size()),
                                           nullptr, values.data(), nullptr, nullptr, 0);
  if (sent == 0) return Lost();
  while (const int more = PQflush(raw)) {
    if (more < 0) return Lost();
    pollfd socket{.fd = PQsocket(raw), .events = POLLIN | POLLOUT};
    // Half a query can be neither run nor taken back.
    if (const auto ready = Poll({&socket, 1}); !ready.ok())
      return connection_ = nullptr, ready.status();
    if (PQconsumeInput(raw) == 0) return Lost();
  }
  return absl::OkStatus();
}

absl::Status Connection::Collect(absl::StatusOr<Rows>& outcome) {
  // Over TLS, libpq may leave the end of a record unread, for which the socket never becomes
  // readable. So once any of the reply has come, this also looks again from time to time.
  absl::Duration look_again = absl::InfiniteDuration();
  for (PGconn* const raw = connection_.get();;) {
    while (PQisBusy(raw) != 0) {
      const Timeout timeout(look_again);
      const absl::Status waited = WaitReadable(PQsocket(raw));
      if (!waited.ok() && !timeout.expired()) return waited;
      if (PQsslInUse(raw) != 0)
        look_again =
            waited.ok() ? absl::Microseconds(500) : std::min(2 * look_again, absl::Seconds(1));
      if (PQconsumeInput(raw) == 0) return Lost();
    }
    PGresult* const result = PQgetResult(raw);
    if (result == nullptr) return PQstatus(raw) == CONNECTION_OK ? absl::OkStatus() : Lost();
    Rows rows(result);
    const ExecStatusType kind = PQresultStatus(result);
    if (kind == PGRES_COPY_IN || kind == PGRES_COPY_OUT || kind == PGRES_COPY_BOTH)
      return connection_ = nullptr, absl::UnimplementedError("postgres: COPY is not supported");
    if (!SqlState(outcome.status()).empty()) continue;
    if (kind != PGRES_FATAL_ERROR && kind != PGRES_BAD_RESPONSE) {
      outcome = std::move(rows);
    } else if (const std::string_view state = Field(result, PG_DIAG_SQLSTATE); !state.empty()) {
      outcome = internal::ServerError(state, Field(result, PG_DIAG_MESSAGE_PRIMARY));
    } else {
      return Lost();
    }
  }
}

absl::Status Connection::Interrupt(absl::StatusOr<Rows>& outcome) {
  const Shield shield;
  const Timeout limit(kCleanUp);
  for (;;) {
    // It returns once the server has the signal, so that cannot strike the next query.
    absl::Status status = OffloadOwned(
        [request = std::shared_ptr<PGcancel>(PQgetCancel(connection_.get()), PQfreeCancel)] {
          std::array<char, 256> why;
          return PQcancel(request.get(), why.data(), why.size()) == 1 ? absl::OkStatus()
                                                                      : absl::UnavailableError("");
        });
    if (!status.ok()) return connection_ = nullptr, status;
    const Timeout again(kBetweenCancels);
    status = Collect(outcome);
    if (status.ok()) return status;
    if (connection_ == nullptr || !again.expired()) return connection_ = nullptr, status;
  }
}

absl::Status Connection::Transaction(absl::FunctionRef<absl::Status()> body) {
  if (connection_ != nullptr && !idle()) return InvalidInput("postgres: transactions do not nest");
  // The server rolls back when the connection closes, and that needs no wait.
  absl::Cleanup if_thrown = [this] { connection_ = nullptr; };
  absl::Status status = Query("BEGIN").status();
  if (status.ok()) status = body();
  if (status.ok() && PQtransactionStatus(connection_.get()) == PQTRANS_INERROR)
    status =
        absl::AbortedError("postgres: a statement of the transaction failed, and that was ignored");
  if (status.ok() && connection_ != nullptr) {
    status = Query("COMMIT").status();
    // Not Unavailable, which invites a retry.
    if (absl::IsUnavailable(status))
      status = absl::UnknownError(
          absl::StrCat("it is not known whether COMMIT took effect: ", status.message()));
  } else if (status.ok()) {
    status = absl::UnavailableError("postgres: the connection was lost during the transaction");
  }
  if (connection_ != nullptr && !idle()) {
    const Shield shield;
    const Timeout limit(kCleanUp);
    if (!Query("ROLLBACK").ok()) return status;
  }
  std::move(if_thrown).Cancel();
  return status;
}

}  // namespace weft::postgres
