#include <cmath>
#include <limits>
#include <optional>
#include <ranges>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "weft/coro/cancel.h"
#include "weft/coro/offload.h"
#include "weft/coro/patterns.h"
#include "weft/coro/retry.h"
#include "weft/coro/status.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/net/postgres/database.h"
#include "weft/net/postgres/testing.h"

namespace weft::postgres {
namespace {

WEFT_ON_EACH_BACKEND(PostgresTest);

TEST_P(PostgresTest, ValuesComeBackAsTheyWent) {
  Run([](Database& database) {
    const std::string large(5 << 20, 'x');
    for (const std::string& text : {std::string(), std::string("'); DROP TABLE t; -- é"), large})
      EXPECT_TRUE(Value(database, "SELECT $1::text", {text}) == text);
    const Rows rows = *database.Query("SELECT $1::int8 AS a, $2::bool, $3::float8, $4::int",
                                      {INT64_MIN, true, 0.1, std::optional<int>()});
    EXPECT_EQ(rows.name(0), "a");
    EXPECT_EQ(rows.at(0, 0), "-9223372036854775808");
    EXPECT_EQ(rows.at(0, 1), "t");
    EXPECT_EQ(rows.at(0, 2), "0.1");
    EXPECT_EQ(rows.at(0, 3), std::nullopt);
    EXPECT_EQ(database.Query("INSERT INTO t VALUES (1), (2)")->affected(), 2U);
  });
}

TEST_P(PostgresTest, NumbersAreSentAsTheyWereWritten) {
  Run([](Database& database) {
    EXPECT_EQ(Value(database,
                    "SELECT 19.99 = $1::numeric AND 19.99 = $2::numeric AND 19.99 = $3::numeric",
                    {19.99, 19.99F, 19.99L}),
              "t");
    EXPECT_EQ(Value(database, "SELECT $1::numeric(10, 2)", {2.675}), "2.68");
    EXPECT_EQ(Value(database, "SELECT $1::int8", {1e15}), "1000000000000000");
    EXPECT_EQ(Value(database, "SELECT $1::numeric", {3e10F}), "30000000000");
    EXPECT_EQ(Value(database, "SELECT $1::numeric", {-std::nan("")}), "NaN");
    using Limits = std::numeric_limits<double>;
    for (const double number :
         {0.1 + 0.2, -1 / 3.0, 1e-7, Limits::max(), Limits::min(), -Limits::infinity()})
      EXPECT_EQ(std::stod(Value(database, "SELECT $1::float8", {number})), number);
    const char* const absent = nullptr;
    EXPECT_EQ(Value(database, "SELECT $1::text", {absent}), "NULL");
  });
}

TEST_P(PostgresTest, ErrorsHaveTheirStateAndLeaveThePoolWorking) {
  Run([](Database& database) {
    EXPECT_EQ(SqlState(database.Query("SELECT $1::text", {std::string("a\0b", 3)}).status()),
              "22021");
    EXPECT_TRUE(
        absl::IsAlreadyExists(database.Query("INSERT INTO t VALUES (1), (1); SELECT 1").status()));
    EXPECT_THAT(Value(database, "SELEC"), HasSubstr("syntax error"));
    EXPECT_THAT(Value(database, "COPY t FROM STDIN"), HasSubstr("COPY is not supported"));
    EXPECT_THAT(Value(database, "LISTEN news"), HasSubstr("LISTEN is not supported"));
    EXPECT_TRUE(
        absl::IsUnimplemented(Connection::Open(server_->where())->Query("listen news").status()));
    EXPECT_TRUE(absl::IsDeadlineExceeded(database.Transaction([](Connection& own) {
      return own.Query("SET LOCAL statement_timeout = 5; SELECT pg_sleep(3600)").status();
    })));
    EXPECT_FALSE(IsTransient(database.Query("SELECT $1::int, $2::int", {1}).status()));
    EXPECT_TRUE(IsFromDependency(database.Query("SELECT 'data'::int").status()));
    EXPECT_THAT(Value(database, "BEGIN"), HasSubstr("use Transaction"));
    EXPECT_THAT(Value(database, "BEGIN; INSERT INTO t VALUES (1)"), HasSubstr("use Transaction"));
    EXPECT_EQ(Value(database, "SELECT count(*) FROM t"), "0");
    EXPECT_THAT(Connection::Open("host=/no/such").status().message(), HasSubstr("/no/such"));
  });
}

TEST_P(PostgresTest, ATimeoutCancelsTheQueryAndKeepsTheConnection) {
  Run([](Database& database) {
    const std::string process = Value(database, "SELECT pg_backend_pid()");
    for (const int micros : {1, 100, 20'000}) {
      const Timeout timeout(absl::Microseconds(micros));
      EXPECT_TRUE(absl::IsDeadlineExceeded(database.Query("SELECT pg_sleep(3600)").status()));
    }
    // A machine that pauses for a second makes it give the connection up.
    EXPECT_EQ(
        Value(database,
              "SELECT count(*) FROM pg_stat_activity WHERE pid = $1 AND wait_event = 'PgSleep'",
              {process}),
        "0");
  });
}

TEST_P(PostgresTest, AConnectionThatItsCallerGaveUpOnServesTheNext) {
  Run([](Database&) {
    Database slow(server_->where() + " options='-c post_auth_delay=1'", 1);
    auto hasty = [&] {
      const Timeout timeout(absl::Milliseconds(200));
      return slow.Query("SELECT 1").ok();
    };
    testing::WaitUntil(hasty);
    EXPECT_EQ(Value(slow, "SELECT 2"), "2");
  });
}

TEST_P(PostgresTest, ATransactionCommitsOnlyIfAllWentWell) {
  Run([](Database& database) {
    auto insert_then = [&](absl::FunctionRef<absl::Status(Connection&)> rest) {
      return CatchExceptions([&] {
        return database.Transaction([&](Connection& connection) {
          EXPECT_OK(connection.Query("INSERT INTO t VALUES (1)"));
          return rest(connection);
        });
      });
    };
    EXPECT_FALSE(insert_then([](Connection&) { return absl::DataLossError(""); }).ok());
    EXPECT_FALSE(
        insert_then([](Connection&) -> absl::Status { throw std::runtime_error(""); }).ok());
    EXPECT_TRUE(absl::IsAlreadyExists(insert_then([](Connection& own) {
      own.Query("INSERT INTO t VALUES (1)").IgnoreError();
      own.Query("SELECT 1").IgnoreError();
      return absl::OkStatus();
    })));
    const CancelHandle cancel;
    {
      const CancelOn block(cancel);
      EXPECT_TRUE(absl::IsCancelled(insert_then([&](Connection&) {
        cancel.Cancel();
        return absl::OkStatus();
      })));
    }
    EXPECT_EQ(Value(database, "SELECT count(*) FROM t"), "0");
    EXPECT_OK(insert_then([](Connection&) { return absl::OkStatus(); }));
    EXPECT_EQ(Value(database, "SELECT count(*) FROM t"), "1");
  });
}

TEST_P(PostgresTest, ManyFibersShareAFewConnectionsAcrossARestart) {
  auto body = [](Database& database) {
    auto count = [&](int n) { EXPECT_EQ(Value(database, "SELECT $1::int", {n}), absl::StrCat(n)); };
    EXPECT_OK(ForEach(std::views::iota(0, 200), {.limit = 50, .all_loops = true}, count));
    EXPECT_OK(Offload([] { server_->Restart(); }));
    EXPECT_OK(ForEach(std::views::iota(0, 200), {.limit = 50, .all_loops = true}, count));
    EXPECT_LE(std::stoi(Value(database,
                              "SELECT count(*) FROM pg_stat_activity WHERE datname = 'postgres' "
                              "AND usename = 'weft'")),
              4);
  };
  Run(body, 4);
}

TEST_P(PostgresTest, AWrongPasswordIsNotWorthRetrying) {
  Run([](Database& database) {
    ASSERT_OK(database.Query("DROP USER IF EXISTS guarded; CREATE USER guarded PASSWORD 'right'"));
    const std::string where = server_->where() + " user=guarded";
    EXPECT_OK(Connection::Open(where + " password=right"));
    EXPECT_TRUE(absl::IsUnauthenticated(Connection::Open(where + " password=wrong").status()));
    EXPECT_TRUE(absl::IsUnauthenticated(Connection::Open(where).status()));
  });
}

TEST_P(PostgresTest, OnlyAFailureToConnectThatMayPassIsTransient) {
  Run([](Database& database) {
    ASSERT_OK(
        database.Query("DROP USER IF EXISTS crowded; CREATE USER crowded CONNECTION LIMIT 0"));
    using enum absl::StatusCode;
    for (const auto& [more, code] : {std::pair{"dbname=typo", kNotFound},
                                     {"user=typo", kUnauthenticated},
                                     {"options='-c typo=1'", kFailedPrecondition},
                                     {"typo=1", kInvalidArgument},
                                     {"sslmode=typo", kInvalidArgument},
                                     {"port=99999", kInvalidArgument},
                                     {"service=typo", kInvalidArgument},
                                     {"user=crowded", kUnavailable},
                                     {"host=/no/certificates", kUnavailable}}) {
      const absl::Status status =
          Database(server_->where() + " " + more).Query("SELECT 1").status();
      EXPECT_EQ(status.code(), code) << more << ": " << status;
    }
  });
}

TEST_P(PostgresTest, NoErrorRepeatsThePassword) {
  Run([](Database&) {
    for (const std::string& where :
         {std::string("postgresql://weft:hunter%zz2@127.0.0.1:1/postgres"),
          std::string("postgresql://weft:a@hunter2@127.0.0.1:1/postgres"),
          std::string("postgresql://weft:a@@hunter2@127.0.0.1:1/postgres"),
          std::string("postgresql://weft:hunter/2@127.0.0.1:1/postgres"),
          std::string("postgresql://weft:hunter2@[::1/postgres"),
          std::string("postgresql+driver://weft:hunter2@127.0.0.1:1/postgres"),
          std::string(" postgresql://weft:hunter2@127.0.0.1:1/postgres?sslmode=disable"),
          std::string("host=127.0.0.1;password=hunter2"), server_->where() + " password=a hunter2",
          server_->where() + " dbname=a;password=hunter2"}) {
      const absl::Status status = Connection::Open(where).status();
      EXPECT_FALSE(status.ok() || IsTransient(status)) << status;
      EXPECT_THAT(status.ToString(), ::testing::Not(HasSubstr("hunter")));
    }
  });
}

}  // namespace
}  // namespace weft::postgres
