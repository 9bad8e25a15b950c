// Runs one service of the chain, with health checks, reflection and /metrics.
//
//   chain stock 7001 & chain orders 7002 localhost:7001 & chain checkout 7003 localhost:7002 &
//   grpcurl -plaintext -d '{"id": "1", "item": {"name": "pear", "count": 2}}' localhost:7003
//   chain.Checkout/Buy

#include <cstdio>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "weft/coro/run_main.h"
#include "weft/coro/status.h"
#include "weft/net/grpc/health.h"
#include "weft/net/grpc/reflection.h"
#include "weft/net/grpc/server.h"
#include "weft/net/http/metrics.h"
#include "weft/net/http/server.h"
#include "weft/tools/examples/chain/services.h"

namespace {

absl::Status Serve(weft::grpc::Service& service, std::string_view port) {
  weft::grpc::Server server;
  server.AddService(service);
  weft::grpc::Health health(server);
  weft::grpc::Reflection reflection(server);
  server.Add("GET", "/metrics", weft::http::SendMetrics);
  WEFT_ASSIGN_OR_RETURN(auto listener,
                        weft::net::TcpListener::Bind(absl::StrCat("127.0.0.1:", port)));
  std::printf("listening on %s\n", listener.address().ToString().c_str());
  std::fflush(stdout);
  return weft::http::Serve(listener, server);
}

absl::Status Main(const std::vector<std::string_view>& words) {
  if (words.size() == 2 && words[0] == "stock") {
    chain::StockService stock;
    return Serve(stock, words[1]);
  }
  if (words.size() != 3 || (words[0] != "orders" && words[0] != "checkout"))
    return absl::InvalidArgumentError(
        "give stock PORT, orders PORT STOCK, or checkout PORT ORDERS");
  WEFT_ASSIGN_OR_RETURN(const auto next, weft::grpc::Channel::Create(words[2]));
  chain::OrdersService orders(next);
  chain::CheckoutService checkout(next);
  return words[0] == "orders" ? Serve(orders, words[1]) : Serve(checkout, words[1]);
}

}  // namespace

int main(int argc, char** argv) {
  return weft::RunMain([&] { return Main({argv + 1, argv + argc}); });
}
