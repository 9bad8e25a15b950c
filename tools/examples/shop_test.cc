// The shop example, as a program, on a real PostgreSQL.

#include <csignal>
#include <cstdint>
#include <ranges>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "weft/coro/patterns.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/net/http/client.h"
#include "weft/net/postgres/database.h"
#include "weft/net/postgres/test_server.h"
#include "weft/net/tcp.h"
#include "weft/tools/testing/program.h"

namespace weft::testing {
namespace {

using ::testing::HasSubstr;

class Visit {
 public:
  Visit(const postgres::TestServer& server, uint16_t port)
      : database_(server.where()), port_(port) {}

  void Shop() {
    EXPECT_EQ(Ask("/items"), "200 []");
    EXPECT_EQ(Ask("/items", R"({"name": "t'ea", "stock": 30})"),
              R"(201 {"id":1,"name":"t'ea","stock":30})");
    EXPECT_EQ(Ask("/items", R"({"name": "t'ea", "stock": 1})"),
              R"(409 {"status":409,"title":"Conflict","detail":"that name is taken"})");
    for (const std::string& bad :
         {std::string("{"), std::string("[]"), std::string(R"({"name": "x"})"),
          std::string("\"\xff\""), std::string("{}\0", 3), std::string(60'000, '[')})
      EXPECT_THAT(Ask("/items", bad), HasSubstr("400 ")) << bad.substr(0, 20);
    for (const char* bad : {"{}", R"({"quantity": -1})", R"({"quantity": "x"})"})
      EXPECT_THAT(Ask("/items/1/orders", bad), HasSubstr("400 ")) << bad;
    EXPECT_THAT(Ask("/items/99"), HasSubstr("404 "));
    EXPECT_THAT(Ask("/items/1%20OR%20true"), HasSubstr("400 "));

    // On a slow machine some are shed or time out. The stock must add up all the same.
    auto order = [&](int) { Ask("/items/1/orders", R"({"quantity": 1})"); };
    while (Value("SELECT stock FROM items") != "0")
      EXPECT_OK(ForEach(std::views::iota(0, 40), {.limit = 40}, order));
    EXPECT_EQ(Value("SELECT sum(quantity) FROM orders"), "30");
    EXPECT_THAT(Ask("/items/1/orders", R"({"quantity": 1})"), HasSubstr("409 "));
    EXPECT_THAT(
        Ask("/metrics"),
        HasSubstr(R"(weft_http_requests_total{method="GET",route="/items/{id}",status="404"} 1)"));
  }

  // Queries wait for a lock that is held throughout, so only a cancel can end them.
  void GiveUp() {
    auto await_blocked = [&](std::string_view count) {
      WaitUntil([&] { return Value("SELECT count(*) FROM pg_locks WHERE NOT granted") == count; });
    };
    EXPECT_OK(database_.Transaction([&](postgres::Connection& connection) {
      EXPECT_OK(connection.Query("LOCK TABLE items"));
      EXPECT_THAT(Ask("/items/1"), HasSubstr("504 "));
      await_blocked("0");
      net::TcpStream leaver = *net::TcpStream::Connect(absl::StrCat("127.0.0.1:", port_));
      EXPECT_OK(leaver.WriteAll("GET /items HTTP/1.1\r\nHost: h\r\n\r\n"));
      await_blocked("1");
      leaver.Abort();
      EXPECT_OK(leaver.Close());
      await_blocked("0");
      EXPECT_EQ(Ask("/health"), "200 ok");
      return absl::OkStatus();
    }));
    WaitUntil(
        [&] { return absl::StrContains(Ask("/metrics"), R"(route="/items",status="499"} 1)"); });
    EXPECT_THAT(Ask("/items/1"), HasSubstr("200 "));
  }

 private:
  std::string Ask(std::string_view path, std::string_view body = {}) {
    const absl::StatusOr<http::Reply> reply =
        client_.Fetch({.method = body.empty() ? "GET" : "POST",
                       .url = absl::StrCat("http://127.0.0.1:", port_, path),
                       .headers = {{"Content-Type", "application/json"}},
                       .body = body});
    return reply.ok() ? absl::StrCat(reply->status, " ", reply->body) : reply.status().ToString();
  }

  std::string Value(std::string_view sql) {
    return std::string(database_.Query(sql)->first().value_or(""));
  }

  postgres::Database database_;
  const uint16_t port_;
  http::Client client_;
};

WEFT_FIBER_SUITE(ShopTest);

TEST_P(ShopTest, SellsItsStockOnceAndCancelsQueriesThatNobodyWaitsFor) {
  if (!postgres::TestServer::Available()) GTEST_SKIP() << "PostgreSQL is not on PATH";
  const postgres::TestServer server;
  Program shop({"tools/examples/shop", "0", server.where()},
               {"WEFT_BACKEND=" + AbslUnparseFlag(GetParam())});
  const uint16_t port = shop.ReadPort();
  auto main = [&] {
    Visit visit(server, port);
    visit.Shop();
    visit.GiveUp();
  };
  RunInFiber(main, Options());
  shop.Signal(SIGTERM);
  EXPECT_THAT(shop.ReadRest(), HasSubstr("GET /items/1: "));
  EXPECT_EQ(shop.Wait(), 0);
}

}  // namespace
}  // namespace weft::testing
