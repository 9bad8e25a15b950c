#include "weft/net/postgres/internal/set_up.h"

#include <string>
#include <string_view>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "weft/coro/status.h"
#include "weft/net/postgres/internal/sql_text.h"

namespace weft::postgres::internal {
namespace {

// Gives what a reset would take from the session for good, or NULL.
constexpr char kFindWhatCannotBeKept[] = R"(
  SELECT CASE
    WHEN EXISTS (SELECT FROM pg_catalog.pg_prepared_statements) THEN 'a prepared statement'
    WHEN EXISTS (SELECT FROM pg_catalog.pg_cursors WHERE is_holdable) THEN 'a cursor'
    WHEN pg_catalog.pg_my_temp_schema() <> 0 THEN 'a temporary object'
    WHEN EXISTS (SELECT FROM pg_catalog.pg_locks
                 WHERE locktype = 'advisory' AND pid = pg_catalog.pg_backend_pid())
      THEN 'an advisory lock'
  END)";

// Gives one statement that makes the session's settings again, or NULL if it has none. The server
// lists no custom settings, such as app.tenant, so $1 has the words that may be their names. The
// user and role come last, since they may take away the right to change the others.
constexpr char kWriteRestore[] = R"(
  WITH names (step, name) AS (
    SELECT 1, name FROM pg_catalog.pg_settings
    WHERE source = 'session' AND name NOT IN
      ('transaction_isolation', 'transaction_read_only', 'transaction_deferrable')
    UNION SELECT 1, word FROM pg_catalog.unnest(pg_catalog.string_to_array($1, ' ')) AS word
    WHERE pg_catalog.current_setting(word, true) IS NOT NULL
      AND pg_catalog.lower(word) NOT IN (SELECT pg_catalog.lower(name) FROM pg_catalog.pg_settings)
    UNION SELECT 2, 'session_authorization' WHERE session_user <> $2
    UNION SELECT 3, 'role' WHERE pg_catalog.current_setting('role') <> $3)
  SELECT 'SELECT ' || pg_catalog.string_agg(
      pg_catalog.format('pg_catalog.set_config(%L, %L, false)', name, pg_catalog.current_setting(name)),
      ', ' ORDER BY step, name)
  FROM names)";

// Calls `hook`, and adds the dotted words of its queries to `words`.
absl::Status Observe(Session& session, absl::FunctionRef<absl::Status()> hook, std::string& words) {
  auto note = [&words](std::string_view text) {
    const std::string unquoted = absl::StrReplaceAll(text, {{"\"", ""}});
    for (const std::string_view word : DottedWords(unquoted)) absl::StrAppend(&words, word, " ");
  };
  auto observer = [&note](std::string_view sql, Parameters parameters) {
    note(sql);
    for (const Parameter& parameter : parameters) note(parameter.text().value_or(""));
  };
  session.observer.emplace(observer);
  const absl::Cleanup stop = [&session] { session.observer.reset(); };
  return hook();
}

}  // namespace

absl::Status SetUp(Session& session, absl::FunctionRef<absl::Status()> hook) {
  session.setting_up = true;
  const absl::Cleanup end = [&session] { session.setting_up = false; };
  WEFT_ASSIGN_OR_RETURN(
      const Rows before,
      session.Query(
          "SELECT session_user, pg_catalog.current_setting('role'), pg_catalog.pg_backend_pid()"));
  // A pooler could run the hook and each later query in different sessions, without its role.
  if (before.at(0, 2) != absl::StrCat(session.server_pid()))
    return InvalidInput(
        "it cannot be used through a pooler such as PgBouncer; use ALTER ROLE ... SET");
  std::string words;
  WEFT_RETURN_IF_ERROR(Observe(session, hook, words));
  if (!session.idle())
    return InvalidInput("it left a transaction open, or ignored a lost connection");

  WEFT_ASSIGN_OR_RETURN(const Rows unkept, session.Query(kFindWhatCannotBeKept));
  if (const auto what = unkept.first())
    return InvalidInput(absl::StrCat("it left ", *what, ", but only settings outlast a caller"));
  WEFT_ASSIGN_OR_RETURN(const Rows restore,
                        session.Query(kWriteRestore, {words, before.at(0, 0), before.at(0, 1)}));
  session.RestoreAfterReset(std::string(restore.first().value_or("")));
  // The first caller then finds the session just as every later one will.
  return session.Reset();
}

}  // namespace weft::postgres::internal
