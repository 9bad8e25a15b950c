#include <cstddef>
#include <memory>
#include <optional>
#include <ranges>
#include <stdexcept>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "weft/coro/cancel.h"
#include "weft/coro/offload.h"
#include "weft/coro/patterns.h"
#include "weft/coro/status.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/net/postgres/database.h"
#include "weft/net/postgres/test_server.h"

namespace weft::postgres {
namespace {

using ::testing::HasSubstr;

class PostgresTest : public testing::FiberTest {
 protected:
  static void SetUpTestSuite() {
    if (TestServer::Available()) server_ = std::make_unique<TestServer>();
  }
  static void TearDownTestSuite() { server_ = nullptr; }

  void Run(absl::FunctionRef<void(Database&)> body, size_t connections = 1) {
    if (server_ == nullptr) GTEST_SKIP() << "PostgreSQL is not on PATH";
    auto main = [&] {
      Database database(server_->where(), connections);
      ASSERT_OK(database.Query("DROP TABLE IF EXISTS t; CREATE TABLE t (n int PRIMARY KEY)"));
      body(database);
    };
    testing::RunInFiber(main, Options());
  }

  static std::string Value(Database& database, std::string_view sql, Parameters parameters = {}) {
    const absl::StatusOr<Rows> rows = database.Query(sql, parameters);
    return rows.ok() ? std::string(rows->first().value_or("NULL")) : rows.status().ToString();
  }

  static inline std::unique_ptr<TestServer> server_;
};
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

TEST_P(PostgresTest, ErrorsHaveTheirStateAndLeaveThePoolWorking) {
  Run([](Database& database) {
    EXPECT_EQ(SqlState(database.Query("SELECT $1::text", {std::string("a\0b", 3)}).status()),
              "22021");
    EXPECT_TRUE(
        absl::IsAlreadyExists(database.Query("INSERT INTO t VALUES (1), (1); SELECT 1").status()));
    EXPECT_THAT(Value(database, "SELEC"), HasSubstr("syntax error"));
    EXPECT_THAT(Value(database, "COPY t FROM STDIN"), HasSubstr("COPY is not supported"));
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
    EXPECT_FALSE(insert_then([](Connection& own) {
                   return own.Query("SELEC").IgnoreError(), absl::OkStatus();
                 }).ok());
    const CancelHandle cancel;
    {
      const CancelOn block(cancel);
      EXPECT_TRUE(absl::IsCancelled(
          insert_then([&](Connection&) { return cancel.Cancel(), absl::OkStatus(); })));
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

}  // namespace
}  // namespace weft::postgres
