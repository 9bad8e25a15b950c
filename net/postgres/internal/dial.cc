#include "weft/net/postgres/internal/dial.h"

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <string>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/status/status.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "weft/coro/fiber.h"
#include "weft/coro/offload.h"
#include "weft/coro/status.h"
#include "weft/net/postgres/internal/errors.h"

namespace weft::postgres::internal {
namespace {

constexpr std::string_view kEncodingHint =
    "In a URI, percent-encode any of @ / ? % in a password. Otherwise write key=value pairs with "
    "spaces between, and put a value that has spaces in single quotes";

// libpq quotes the text that it cannot parse, which may be the password.
absl::Status Malformed(std::string_view libpq_says) {
  std::string reason = absl::StrReplaceAll(libpq_says, {{"\"=\" after", "an equals sign"}});
  auto is_plain = [](char c) { return absl::ascii_isalnum(c) || c == ' ' || c == '-'; };
  reason.erase(std::ranges::find_if_not(reason, is_plain), reason.end());
  return InvalidInput(absl::StrCat("postgres: the connection string is malformed: ",
                                   absl::StripAsciiWhitespace(reason), ". ", kEncodingHint));
}

// A badly written string can put a part of its password into another setting, which libpq or the
// server would repeat in an error.
bool MayHoldPassword(std::string_view key, std::string_view value) {
  if (key == "password" || key == "sslpassword") return false;
  if (absl::StrContainsIgnoreCase(value, "password=")) return true;
  if (key == "port") return value.find_first_not_of("0123456789, ") != std::string_view::npos;
  // An abstract socket's name begins with an at sign, and a user's name may have one.
  if (key == "host" && value.starts_with('@')) value.remove_prefix(1);
  return key != "user" && absl::StrContains(value, '@');
}

// Fails if `where` is malformed. Otherwise gives the name of a setting that must not be shown.
absl::StatusOr<std::string> FindSuspectSetting(const std::string& where) {
  if (absl::StrContains(where, '\0')) return Malformed("it has a NUL");
  // Anything else is just the name of a database to libpq.
  const bool has_settings = absl::StrContains(where, '=') || where.starts_with("postgres://") ||
                            where.starts_with("postgresql://");
  if (!has_settings && absl::StrContains(where, ":/"))
    return Malformed("a URI begins with the scheme postgresql or postgres");
  if (!has_settings) return MayHoldPassword("dbname", where) ? "dbname" : "";

  char* error = nullptr;
  PQconninfoOption* const options = PQconninfoParse(where.c_str(), &error);
  const absl::Cleanup free = [&] {
    PQconninfoFree(options);
    PQfreemem(error);
  };
  if (options == nullptr) return error != nullptr ? Malformed(error) : OutOfMemory();
  std::string suspect;
  for (const PQconninfoOption* option = options; option->keyword != nullptr; ++option) {
    if (option->val == nullptr || !MayHoldPassword(option->keyword, option->val)) continue;
    suspect = option->keyword;
    // Such a host name must not even go to a name server.
    if (suspect == "port" || (suspect == "host" && option->val[0] != '/'))
      return Malformed(absl::StrCat("its ", suspect, " is not valid"));
  }
  return suspect;
}

// libpq writes an error that came from the server as "SEVERITY:  text", in any language.
constexpr std::string_view kAfterSeverity = ":  ";

// libpq gives the SQLSTATE of a refusal only as text, and only if asked to before it connects,
// which its blocking call leaves no moment for. So this tries again, and that attempt may succeed.
std::string AskForSqlState(PGconn* connection) {
  constexpr size_t kLength = 5;
  PQsetErrorVerbosity(connection, PQERRORS_SQLSTATE);
  PQreset(connection);
  PQsetErrorVerbosity(connection, PQERRORS_DEFAULT);
  const std::string_view text = PQerrorMessage(connection);
  const size_t mark = text.rfind(kAfterSeverity);
  if (mark == std::string_view::npos) return "";
  return std::string(text.substr(mark + kAfterSeverity.size(), kLength));
}

// What libpq says when the fault is in the settings or the certificates, and not in the network.
constexpr std::string_view kLastingFailures[] = {"invalid ",
                                                 "could not match",
                                                 "could not parse network address",
                                                 "definition of service",
                                                 "service file",
                                                 "is too long",
                                                 "certificate",
                                                 "private key",
                                                 "does not support SSL",
                                                 "may not be used",
                                                 "channel binding",
                                                 "authentication method"};

// Names of hosts, files and the like are quoted, and could have any words in them.
std::string WithoutQuotes(std::string_view message) {
  std::string words;
  bool quoted = false;
  for (const char c : message) {
    if (c == '"') quoted = !quoted;
    if (!quoted) words += c;
  }
  return words;
}

absl::StatusCode CodeOfFailure(const PGconn* connection, std::string_view message,
                               std::string_view state) {
  if (PQconnectionNeedsPassword(connection) != 0 || state.starts_with("28") ||
      absl::StrContains(message, "authentication failed"))
    return absl::StatusCode::kUnauthenticated;
  // PgBouncer gives every refusal the same SQLSTATE.
  if (absl::StrContains(message, "no such user")) return absl::StatusCode::kUnauthenticated;
  if (state == "3D000" || absl::StrContains(message, "no such database"))
    return absl::StatusCode::kNotFound;
  if (state == "42501") return absl::StatusCode::kPermissionDenied;
  // The server is full, starting or stopping, or is a pooler that cannot reach its own server.
  if (state.starts_with("53") || state.starts_with("57") || state.starts_with("08"))
    return absl::StatusCode::kUnavailable;
  if (!state.empty()) return absl::StatusCode::kFailedPrecondition;
  auto is_said = [message](std::string_view words) { return absl::StrContains(message, words); };
  return std::ranges::any_of(kLastingFailures, is_said) ? absl::StatusCode::kInvalidArgument
                                                        : absl::StatusCode::kUnavailable;
}

absl::StatusOr<Handle> DialBlocking(const std::string& where) {
  WEFT_ASSIGN_OR_RETURN(const std::string suspect, FindSuspectSetting(where));
  // tcp_user_timeout applies only while something is unacknowledged. Keep-alive probes see to that
  // while Weft is waiting for a result. The settings in `where` come last, and so win.
  const char* const names[] = {"connect_timeout",
                               "tcp_user_timeout",
                               "keepalives_idle",
                               "keepalives_interval",
                               "client_encoding",
                               "dbname",
                               nullptr};
  const char* const values[] = {"10", "30000", "10", "5", "UTF8", where.c_str(), nullptr};
  Handle handle(PQconnectdbParams(names, values, 1));
  if (handle == nullptr) return OutOfMemory();

  std::string message = PQerrorMessage(handle.get());
  std::string state;
  if (PQstatus(handle.get()) != CONNECTION_OK && absl::StrContains(message, kAfterSeverity))
    state = AskForSqlState(handle.get());
  if (PQstatus(handle.get()) == CONNECTION_OK && PQsetnonblocking(handle.get(), 1) == 0)
    return handle;

  const absl::StatusCode code = CodeOfFailure(handle.get(), WithoutQuotes(message), state);
  if (!suspect.empty())
    message = absl::StrCat("cannot connect. The reason is left out, since the connection string's ",
                           suspect, " may hold a password. ", kEncodingHint);
  absl::Status error = Error(code, OneLine(message), state);
  return absl::IsUnauthenticated(error) ? WithErrno(std::move(error), EACCES) : error;
}

}  // namespace

// libpq looks names up and hashes passwords without a way to wait, so none of this is for a loop.
absl::StatusOr<Handle> Dial(std::string_view where) {
  WEFT_RETURN_IF_ERROR(ErrnoStatus(CurrentLoop().host().AllowReal("PostgreSQL"), "connect"));
  absl::StatusOr<Handle> handle =
      OffloadOwned([text = std::string(where)] { return DialBlocking(text); });
  if (IsCancellation(handle.status()))
    return ErrnoStatus(ErrnoOf(handle.status()), "postgres: connect");
  return handle;
}

}  // namespace weft::postgres::internal
