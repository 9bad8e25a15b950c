// What a caller is told when the fate of a query is in doubt.

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "weft/coro/cancel.h"
#include "weft/coro/combine.h"
#include "weft/coro/offload.h"
#include "weft/coro/patterns.h"
#include "weft/coro/retry.h"
#include "weft/coro/status.h"
#include "weft/net/copy.h"
#include "weft/net/postgres/database.h"
#include "weft/net/postgres/testing.h"
#include "weft/net/serve.h"
#include "weft/net/tcp.h"
#include "weft/net/unix.h"

namespace weft::postgres {
namespace {

class OutcomeTest : public PostgresTest {
 protected:
  // Commits then wait for a standby that never comes.
  static void NeedStandby(Database& admin, const std::string& name) {
    ASSERT_OK(
        admin.Query(absl::StrCat("ALTER SYSTEM SET synchronous_standby_names = '", name, "'")));
    // A restart, since a reload does not say when every process has the new setting.
    ASSERT_OK(Offload([] { server_->Restart(); }));
  }

  // Runs `call`, and `strike` once a session is waiting for `event`.
  static absl::Status WhenWaitingFor(std::string_view event, absl::FunctionRef<absl::Status()> call,
                                     absl::FunctionRef<void(const std::string& pid)> strike) {
    absl::Status status;
    auto watch = [&] {
      Database admin(server_->where());
      std::string pid;
      testing::WaitUntil([&] {
        pid = Value(admin, "SELECT pid FROM pg_stat_activity WHERE wait_event = $1", {event});
        return pid != "NULL";
      });
      strike(pid);
    };
    EXPECT_OK(All([&] { status = call(); }, watch));
    return status;
  }

  static absl::Status CancelAt(std::string_view event, absl::FunctionRef<absl::Status()> call) {
    const CancelHandle cancel;
    auto cancellable = [&] {
      const CancelOn block(cancel);
      return call();
    };
    return WhenWaitingFor(event, cancellable, [&](const std::string&) { cancel.Cancel(); });
  }

  static void Terminate(const std::string& pid) {
    EXPECT_OK(Database(server_->where()).Query("SELECT pg_terminate_backend($1, 60000)", {pid}));
  }

  // Calls `body` with a connection string that leads to the server through `relay_`, over TCP.
  void ThroughRelay(absl::FunctionRef<void(const std::string& where)> body) {
    auto pass_on = [](net::TcpStream& client) -> absl::Status {
      WEFT_ASSIGN_OR_RETURN(net::UnixStream server, net::UnixStream::Connect(server_->socket()));
      return net::CopyBothWays(client, server);
    };
    auto relay = [&] {
      const CancelOn block(stop_accepting_);
      return net::Serve(relay_, pass_on,
                        {.grace_period = absl::Hours(1), .on_error = [](const absl::Status&) {}});
    };
    EXPECT_OK(WithService(relay, [&] {
      body(absl::StrCat(server_->where(), " host=127.0.0.1 port=", relay_address_.port()));
    }));
  }

  net::TcpListener relay_ = *net::TcpListener::Bind("127.0.0.1:0");
  const SocketAddress relay_address_ = relay_.address();
  const CancelHandle stop_accepting_;
};
WEFT_ON_EACH_BACKEND(OutcomeTest);

TEST_P(OutcomeTest, ACommitThatStopsWaitingForItsStandbyIsUnknown) {
  Run([](Database& database) {
    NeedStandby(database, "absent");
    Database unwarned(server_->where() + " options='-c client_min_messages=error'");
    int next = 0;
    for (Database* each : {&database, &unwarned}) {
      auto lone = [&] { return each->Query("INSERT INTO t VALUES ($1)", {++next}).status(); };
      auto in_transaction = [&] {
        return each->Transaction([&](Connection& own) {
          return own.Query("INSERT INTO t VALUES ($1)", {++next}).status();
        });
      };
      EXPECT_TRUE(absl::IsUnknown(CancelAt("SyncRep", lone)));
      EXPECT_TRUE(absl::IsUnknown(CancelAt("SyncRep", in_transaction)));
      // Each is lost after it has committed, so Retry must not run it again.
      EXPECT_TRUE(
          absl::IsUnknown(WhenWaitingFor("SyncRep", [&] { return Retry({}, lone); }, Terminate)));
      EXPECT_TRUE(absl::IsUnknown(
          WhenWaitingFor("SyncRep", [&] { return Retry({}, in_transaction); }, Terminate)));
    }
    auto unwarned_for_now = [&] {
      return database.Query("SET LOCAL client_min_messages = error; INSERT INTO t VALUES (0)")
          .status();
    };
    EXPECT_TRUE(absl::IsUnknown(CancelAt("SyncRep", unwarned_for_now)));
    EXPECT_EQ(Value(database, "SELECT count(*) FROM t"), "9");
    NeedStandby(database, "");
  });
}

TEST_P(OutcomeTest, ALostConnectionIsUnavailableOnlyIfNothingCouldCommit) {
  Run([](Database& database) {
    auto lose = [&](const char* sql) {
      auto body = [sql](Connection& own) { return own.Query(sql).status(); };
      return WhenWaitingFor("PgSleep", [&] { return database.Transaction(body); }, Terminate);
    };
    EXPECT_TRUE(absl::IsUnavailable(
        lose("INSERT INTO t VALUES (CASE WHEN true THEN 1 END); SELECT pg_sleep(3600)")));
    EXPECT_TRUE(absl::IsUnknown(
        lose("INSERT INTO t VALUES (2); /* In case. */ END; SELECT pg_sleep(3600)")));
    EXPECT_EQ(Value(database, "SELECT sum(n) FROM t"), "2");
  });
}

TEST_P(OutcomeTest, ACancelThatComesAfterACommitIsUnknown) {
  Run([](Database& database) {
    auto commit_then_wait = [&] {
      return database.Query("BEGIN; INSERT INTO t VALUES (1); COMMIT; SELECT pg_sleep(3600)")
          .status();
    };
    EXPECT_TRUE(absl::IsUnknown(CancelAt("PgSleep", commit_then_wait)));
    EXPECT_EQ(Value(database, "SELECT count(*) FROM t"), "1");
    EXPECT_TRUE(absl::IsUnknown(database.Query("LISTEN news; INSERT INTO t VALUES (2)").status()));
  });
}

TEST_P(OutcomeTest, ABodyThatEndsItsTransactionIsNeitherOkNorWorthRetrying) {
  Run([](Database& database) {
    for (const char* sql :
         {"COMMIT", "ROLLBACK", "COMMIT; BEGIN", "ROLLBACK; BEGIN", "ROLLBACK AND CHAIN"}) {
      for (const absl::Status& result : {absl::OkStatus(), absl::AbortedError("")}) {
        const absl::Status status = database.Transaction([&](Connection& own) {
          EXPECT_OK(own.Query(sql));
          EXPECT_FALSE(own.Query("INSERT INTO t VALUES (1)").ok());
          return result;
        });
        EXPECT_THAT(status.message(), HasSubstr("the body of a Transaction ended it"));
      }
    }
    EXPECT_OK(database.Transaction([](Connection& own) {
      return own.Query("SAVEPOINT a; INSERT INTO t VALUES (1); ROLLBACK TO a").status();
    }));
    EXPECT_EQ(Value(database, "SELECT count(*) FROM t"), "0");
  });
}

TEST_P(OutcomeTest, ACancelThatCannotReachTheServerIsUnknownAndKeepsItsSeat) {
  Run([&](Database& admin) {
    ThroughRelay([&](const std::string& where) {
      Database database(where, 1);
      const CancelHandle cancel;
      auto insert = [&] {
        const CancelOn block(cancel);
        return database.Query("INSERT INTO t SELECT 1 FROM pg_sleep(3600)").status();
      };
      std::string sleeper;
      const absl::Status status = WhenWaitingFor("PgSleep", insert, [&](const std::string& pid) {
        sleeper = pid;
        stop_accepting_.Cancel();
        testing::WaitUntil([&] { return !net::TcpStream::Connect(relay_address_).ok(); });
        cancel.Cancel();
      });
      EXPECT_TRUE(absl::IsUnknown(status)) << status;
      {
        const Timeout timeout(absl::Milliseconds(20));
        EXPECT_THAT(Value(database, "SELECT 1"), HasSubstr("wait for a pool"));
      }
      Terminate(sleeper);
      EXPECT_TRUE(absl::IsUnavailable(database.Query("SELECT 1").status()));
      EXPECT_EQ(Value(admin, "SELECT count(*) FROM t"), "0");
    });
  });
}

TEST_P(OutcomeTest, TheKernelProbesASilentServerAndGivesUpIn30Seconds) {
  Run([&](Database&) {
    ThroughRelay([&](const std::string& where) {
      const absl::StatusOr<Connection> connection = Connection::Open(where);
      ASSERT_OK(connection);
      std::string found;
      for (int fd = 0; fd < 1024; ++fd) {
        sockaddr_in peer{};
        socklen_t size = sizeof peer;
        if (getpeername(fd, reinterpret_cast<sockaddr*>(&peer), &size) != 0 ||
            peer.sin_family != AF_INET || ntohs(peer.sin_port) != relay_address_.port())
          continue;
        for (const int option : {TCP_KEEPIDLE, TCP_KEEPINTVL, TCP_USER_TIMEOUT}) {
          int value = 0;
          size = sizeof value;
          EXPECT_EQ(getsockopt(fd, IPPROTO_TCP, option, &value, &size), 0);
          absl::StrAppend(&found, value, " ");
        }
      }
      EXPECT_EQ(found, "10 5 30000 ");
    });
  });
}

}  // namespace
}  // namespace weft::postgres
