// A JSON API on PostgreSQL: items, and orders that take from their stock.
//
//   shop PORT [CONNECTION_STRING]
//   curl --json '{"name": "tea", "stock": 5}' localhost:PORT/items
//   curl --json '{"quantity": 2}' localhost:PORT/items/1/orders
//
// A query is cancelled when its request's two seconds are up, or its client leaves. In an overload
// the excess gets 503. /metrics has counts and latencies by route.

#include <cstdio>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "weft/coro/metrics.h"
#include "weft/coro/run_main.h"
#include "weft/coro/status.h"
#include "weft/net/http/json.h"
#include "weft/net/http/metrics.h"
#include "weft/net/http/router.h"
#include "weft/net/http/server.h"
#include "weft/net/http/url.h"
#include "weft/net/postgres/database.h"

namespace {

namespace http = weft::http;
namespace postgres = weft::postgres;
using http::Request;
using http::Response;

constexpr char kSchema[] = R"(
  CREATE TABLE IF NOT EXISTS items (
    id bigserial PRIMARY KEY,
    name text NOT NULL UNIQUE CHECK (length(name) BETWEEN 1 AND 100),
    stock int NOT NULL CHECK (stock >= 0));
  CREATE TABLE IF NOT EXISTS orders (
    id bigserial PRIMARY KEY,
    item bigint NOT NULL REFERENCES items,
    quantity int NOT NULL CHECK (quantity > 0)))";

class Shop {
 public:
  explicit Shop(postgres::Database& database) : database_(database) {}

  absl::Status AddItem(Request& request, Response& response) {
    WEFT_ASSIGN_OR_RETURN(const std::string item, http::ReadJson(request));
    WEFT_ASSIGN_OR_RETURN(const postgres::Rows added, database_.Query(R"(
        INSERT INTO items (name, stock) SELECT name, stock FROM json_populate_record(NULL::items, $1)
        RETURNING to_json(items))",
                                                                      {item}));
    return http::SendJson(response, added.first().value_or("null"), 201);
  }

  absl::Status GetItem(Request& request, Response& response) {
    WEFT_ASSIGN_OR_RETURN(const postgres::Rows found,
                          database_.Query("SELECT to_json(items) FROM items WHERE id = $1",
                                          {request.parameter("id")}));
    if (found.empty()) return http::Error(404, "there is no such item");
    return http::SendJson(response, found.first().value_or("null"));
  }

  absl::Status ListItems(Request& request, Response& response) {
    const http::Values query = http::Values::Parse(request.query());
    WEFT_ASSIGN_OR_RETURN(const postgres::Rows page,
                          database_.Query(R"(
        SELECT json_agg(page) FROM (SELECT * FROM items WHERE id > $1 ORDER BY id LIMIT 100) page)",
                                          {query.Get("after").value_or("0")}));
    return http::SendJson(response, page.first().value_or("[]"));
  }

  absl::Status PlaceOrder(Request& request, Response& response) {
    WEFT_ASSIGN_OR_RETURN(const std::string wish, http::ReadJson(request));
    const std::string_view id = request.parameter("id");
    std::string order;
    WEFT_RETURN_IF_ERROR(
        database_.Transaction([&](postgres::Connection& connection) -> absl::Status {
          WEFT_ASSIGN_OR_RETURN(const postgres::Rows taken, connection.Query(R"(
          UPDATE items SET stock = stock - ($2::json->>'quantity')::int
          WHERE id = $1 AND stock >= coalesce(($2::json->>'quantity')::int, 0))",
                                                                             {id, wish}));
          if (taken.affected() == 0) return http::Error(409, "that is not in stock");
          WEFT_ASSIGN_OR_RETURN(const postgres::Rows placed, connection.Query(R"(
          INSERT INTO orders (item, quantity) VALUES ($1, ($2::json->>'quantity')::int)
          RETURNING to_json(orders))",
                                                                              {id, wish}));
          order = placed.first().value_or("null");
          return absl::OkStatus();
        }));
    orders_.Add();
    return http::SendJson(response, order, 201);
  }

 private:
  postgres::Database& database_;
  const weft::metrics::Counter orders_{"shop_orders_total", "Orders placed."};
};

// The schema does the checking, so a value that it refuses is the client's fault.
absl::Status BlameBadValues(Request& request, Response& response, http::Handler next) {
  absl::Status status = next(request, response);
  const std::string state = postgres::SqlState(status);
  if (state == "23505") return http::Error(409, "that name is taken");
  if (state.starts_with("22") || state.starts_with("23") || state.starts_with("54"))
    return http::Error(400, "a value is missing or not allowed");
  return status;
}

absl::Status Main(std::string_view port, const std::string& where) {
  postgres::Database database(where);
  WEFT_RETURN_IF_ERROR(database.Query(kSchema).status());
  Shop shop(database);

  http::Router router;
  router.Use(BlameBadValues);
  router.Add("POST", "/items", std::bind_front(&Shop::AddItem, &shop));
  router.Add("GET", "/items", std::bind_front(&Shop::ListItems, &shop));
  router.Add("GET", "/items/{id}", std::bind_front(&Shop::GetItem, &shop));
  router.Add("POST", "/items/{id}/orders", std::bind_front(&Shop::PlaceOrder, &shop));
  router.Add("GET", "/health", [](Request&, Response& response) { return response.Send("ok"); });
  router.Add("GET", "/metrics", http::SendMetrics);

  WEFT_ASSIGN_OR_RETURN(auto listener,
                        weft::net::TcpListener::Bind(absl::StrCat("127.0.0.1:", port)));
  absl::PrintF("listening on http://%v\n", listener.address());
  std::fflush(stdout);
  return http::Serve(listener, router,
                     {.limits = {.max_body_size = 64 << 10,
                                 .handler_timeout = absl::Seconds(2),
                                 .shed_load = true},
                      .render_error = http::RenderJsonError});
}

}  // namespace

int main(int argc, char** argv) {
  return weft::RunMain([&] { return Main(argc > 1 ? argv[1] : "8080", argc > 2 ? argv[2] : ""); });
}
