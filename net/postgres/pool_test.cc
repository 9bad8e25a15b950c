// What a Database promises about its sessions: their number, and that each caller finds a clean
// one.

#include <ranges>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "weft/coro/cancel.h"
#include "weft/coro/fiber.h"
#include "weft/coro/patterns.h"
#include "weft/coro/status.h"
#include "weft/net/postgres/database.h"
#include "weft/net/postgres/testing.h"

namespace weft::postgres {
namespace {

using PoolTest = PostgresTest;
WEFT_ON_EACH_BACKEND(PoolTest);

constexpr char kSessionState[] = R"(
  SELECT concat_ws(' ', current_setting('search_path'), current_user, session_user,
                   nullif(current_setting('app.tenant', true), ''), to_regclass('pg_temp.scratch'),
                   (SELECT count(*) FROM pg_prepared_statements),
                   (SELECT count(*) FROM pg_cursors WHERE is_holdable),
                   (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()),
                   (SELECT count(*) FROM pg_listening_channels())))";

constexpr const char* kChangesOfState[] = {"SET search_path = tenant",
                                           "SELECT 1; SET search_path = tenant",
                                           "SET ROLE pg_monitor",
                                           "SET SESSION AUTHORIZATION pg_monitor",
                                           "SELECT public.log_in()",
                                           "CREATE TEMP TABLE scratch ()",
                                           "PREPARE mine AS SELECT 1",
                                           "DECLARE mine CURSOR WITH HOLD FOR SELECT 1",
                                           "SELECT pg_advisory_lock(1)",
                                           "DO 'BEGIN LISTEN news; END'",
                                           "RESET ALL"};

TEST_P(PoolTest, NoStatePassesBetweenCallersAndTheHooksSettingsStay) {
  Run([](Database& plain) {
    ASSERT_OK(
        plain.Query("CREATE OR REPLACE FUNCTION log_in() RETURNS text LANGUAGE sql AS "
                    "$$ SELECT set_config('app.tenant', 'other', false) $$"));
    int calls = 0;
    auto set_up = [&](Connection& connection) {
      ++calls;
      WEFT_RETURN_IF_ERROR(
          connection.Query("SELECT set_config($1, $2, false)", {"app.tenant", "it's"}).status());
      return connection.Query("SET search_path = \"A b\", c; SET ROLE pg_read_all_data").status();
    };
    Database hooked(server_->where(), {.max_connections = 1, .on_connect = set_up});
    for (const auto& [database, state] :
         {std::pair{&plain, "\"$user\", public weft weft 0 0 0 0"},
          {&hooked, "\"A b\", c pg_read_all_data weft it's 0 0 0 0"}}) {
      for (const char* change : kChangesOfState) {
        EXPECT_OK(database->Query(change));
        EXPECT_EQ(Value(*database, kSessionState), state) << change;
        EXPECT_OK(
            database->Transaction([&](Connection& own) { return own.Query(change).status(); }));
        EXPECT_EQ(Value(*database, kSessionState), state) << change;
      }
      EXPECT_OK(database->Query("BEGIN ISOLATION LEVEL SERIALIZABLE; COMMIT"));
      EXPECT_OK(database->Query("VACUUM public.t"));
      EXPECT_OK(database->Transaction([](Connection& own) {
        return own.Query("SET TRANSACTION ISOLATION LEVEL SERIALIZABLE").status();
      }));
      // A session's lock outlasts an error.
      EXPECT_FALSE(database->Query("SELECT pg_advisory_lock(1), 1 / (random() * 0)::int").ok());
      EXPECT_EQ(Value(*database, kSessionState), state);
    }
    // It runs once for each connection, and a machine that stalls may cost a connection or two.
    EXPECT_TRUE(calls >= 1 && calls <= 3) << calls;
  });
}

TEST_P(PoolTest, AnAdvisoryLockIsFreeOnceItsCallHasEnded) {
  Run([](Database& database) {
    ASSERT_OK(database.Query("SELECT pg_advisory_lock(7)"));
    EXPECT_OK(Connection::Open(server_->where())->Query("SELECT pg_advisory_xact_lock(7)"));
  });
}

TEST_P(PoolTest, AQueryNeverRunsAfterAResetThatFailed) {
  Run([](Database& admin) {
    ASSERT_OK(admin.Query("CREATE ROLE first; CREATE ROLE second"));
    std::string role = "first";
    auto set_up = [&](Connection& own) { return own.Query("SET ROLE " + role).status(); };
    Database database(server_->where(), {.max_connections = 1, .on_connect = set_up});
    EXPECT_EQ(Value(database, "SELECT current_user"), "first");
    ASSERT_OK(admin.Query("DROP ROLE first"));
    role = "second";
    EXPECT_EQ(Value(database, "SELECT current_user"), "second");
    ASSERT_OK(admin.Query("DROP ROLE second"));
    EXPECT_THAT(Value(database, "SELECT current_user"), HasSubstr("does not exist"));
  });
}

TEST_P(PoolTest, AHookThatFailsOrLeavesMoreThanSettingsIsAnError) {
  Run([](Database&) {
    for (const auto& [sql, complaint] : {std::pair{"SELEC", "on_connect: postgres: syntax error"},
                                         {"PREPARE mine AS SELECT 1", "a prepared statement"},
                                         {"CREATE TEMP TABLE scratch ()", "a temporary object"},
                                         {"BEGIN", "a transaction open"}}) {
      Database database(server_->where(),
                        {.max_connections = 1,
                         .on_connect = [&](Connection& own) { return own.Query(sql).status(); }});
      for (int i = 0; i < 2; ++i) EXPECT_THAT(Value(database, "SELECT 1"), HasSubstr(complaint));
    }
  });
}

TEST_P(PoolTest, TheLimitHoldsAtTheServerWhileCallersGiveUpAndConnectionsClose) {
  Run([](Database& admin) {
    // The server refuses this role a fifth session.
    const std::string role = absl::StrCat("limited", static_cast<int>(GetParam()));
    ASSERT_OK(admin.Query(absl::StrCat("CREATE USER ", role, " CONNECTION LIMIT 4")));
    Database database(absl::StrCat(server_->where(), " user=", role), 4);
    const std::string log_before = server_->Log();
    auto hasty = [&](int i) {
      const Timeout timeout(absl::Microseconds(i % 7 == 0 ? 200'000 : 100 * (i % 40)));
      // The first of these makes the pool close its connection.
      database.Query(i % 3 == 0 ? "BEGIN" : "SELECT pg_sleep(0.002)").IgnoreError();
    };
    EXPECT_OK(ForEach(std::views::iota(0, 1500), {.limit = 12, .all_loops = true}, hasty));
    EXPECT_EQ(Value(database, "SELECT 1"), "1");
    EXPECT_THAT(server_->Log().substr(log_before.size()),
                ::testing::Not(HasSubstr("too many connections")));
  });
}

TEST_P(PoolTest, AResetThatOutlastsItsCallerCostsOnlyThatConnection) {
  Run([](Database& database) {
    // Dropping the temporary table then has to wait for another session's lock.
    ASSERT_OK(database.Query("CREATE TEMP TABLE scratch ()"));
    Connection holder = *Connection::Open(server_->where());
    const std::string table(
        *holder.Query("SELECT oid::regclass FROM pg_class WHERE relname = 'scratch'")->first());
    ASSERT_OK(holder.Query(absl::StrCat("BEGIN; LOCK ", table)));
    {
      const Timeout timeout(absl::Milliseconds(50));
      EXPECT_FALSE(database.Query("SELECT 1").ok());
    }
    ASSERT_OK(holder.Query("ROLLBACK"));
    testing::WaitUntil(
        [&] { return holder.Query("SELECT FROM pg_class WHERE relname = 'scratch'")->empty(); });
    EXPECT_EQ(Value(database, "SELECT 1"), "1");
  });
}

TEST_P(PoolTest, ATimeoutNamesTheQueryOrThePool) {
  Run([](Database& database) {
    EXPECT_OK(database.Transaction([&](Connection&) {
      const Timeout timeout(absl::Milliseconds(10));
      EXPECT_EQ(database.Query("SELECT 1").status().message(),
                "postgres: wait for a pool whose 1 connections are all in use: timed out");
      return absl::OkStatus();
    }));
    const absl::Status status = database.Transaction([](Connection& own) {
      const Timeout timeout(absl::Milliseconds(10));
      return own.Query("SELECT pg_sleep($1),\n  'secret'", {3600}).status();
    });
    EXPECT_EQ(status.message(), "postgres: query \"SELECT pg_sleep($1),...\": timed out");
  });
}

}  // namespace
}  // namespace weft::postgres
