// The whole chain in the simulation, with partitions, resets and restarts.

#include <cstdint>
#include <optional>
#include <ranges>
#include <string_view>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "gtest/gtest.h"
#include "weft/coro/cancel.h"
#include "weft/coro/combine.h"
#include "weft/coro/fiber.h"
#include "weft/coro/patterns.h"
#include "weft/coro/status.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/net/grpc/server.h"
#include "weft/net/http/server.h"
#include "weft/net/sim/for_seeds.h"
#include "weft/tools/examples/chain/services.h"

namespace chain {
namespace {

using weft::grpc::Channel;
using weft::grpc::RequestWriter;
using weft::sim::Simulation;

absl::Status Serve(weft::grpc::Service& service) {
  weft::grpc::Server server;
  server.AddService(service);
  WEFT_ASSIGN_OR_RETURN(auto listener, weft::net::TcpListener::Bind("0.0.0.0:7000"));
  return weft::http::Serve(listener, server, {.serve = {.on_error = [](const absl::Status&) {}}});
}

template <typename Service>
absl::Status ServeInFrontOf(std::string_view target) {
  WEFT_ASSIGN_OR_RETURN(const Channel next, Channel::Create(target));
  Service service(next);
  return Serve(service);
}

TEST(ChainTest, StockRefusesWhatItLacks) {
  weft::sim::ForSeeds(10, [](Simulation& sim) {
    StockService service;
    sim.AddHost("stock", [&] { return Serve(service); });
    return sim.Run([]() -> absl::Status {
      WEFT_ASSIGN_OR_RETURN(const Channel channel, Channel::Create("stock:7000"));
      Order order;
      order.mutable_item()->set_name("pear");
      order.mutable_item()->set_count(6);
      EXPECT_EQ(StockClient(channel).Take(order).status(),
                absl::FailedPreconditionError("too few are left"));
      return absl::OkStatus();
    });
  });
}

// Two orders on one stream, within two seconds.
absl::Status BuyApples(const CheckoutClient& checkout, int customer) {
  const weft::Timeout timeout(absl::Seconds(2));
  return checkout.Buy([&](Reader<Receipt>& receipts, RequestWriter<Order>& orders) -> absl::Status {
    for (const int count : {1, 2}) {
      Order order;
      order.set_id(absl::StrCat(customer, "-", count));
      order.mutable_item()->set_name("apple");
      order.mutable_item()->set_count(count);
      WEFT_RETURN_IF_ERROR(orders.Write(order));
      WEFT_ASSIGN_OR_RETURN(const std::optional<Receipt> receipt, receipts.Read());
      EXPECT_TRUE(receipt && receipt->id() == order.id() &&
                  receipt->cents() == int64_t{40} * count);
    }
    return absl::OkStatus();
  });
}

absl::Status MakeTrouble(Simulation& sim) {
  constexpr std::string_view kHosts[] = {"test", "checkout", "orders", "stock"};
  for (int fault = 0; fault < 4; ++fault) {
    WEFT_RETURN_IF_ERROR(weft::Sleep(absl::Milliseconds(sim.Random(60))));
    const uint64_t link = sim.Random(3);
    const uint64_t kind = sim.Random(3);
    if (kind == 0) sim.Restart(kHosts[link + 1]);
    if (kind == 1) sim.ResetConnections(kHosts[link], kHosts[link + 1]);
    if (kind != 2) continue;
    sim.Partition(kHosts[link], kHosts[link + 1]);
    WEFT_RETURN_IF_ERROR(
        weft::Sleep(absl::Milliseconds(sim.Random(4) == 0 ? 40'000 : sim.Random(3000))));
    sim.Heal(kHosts[link], kHosts[link + 1]);
  }
  return absl::OkStatus();
}

// Each customer tries until it has its receipts, and must then have been given its apples once.
absl::Status RunChain(Simulation& sim, int& failures) {
  StockService stock;  // It outlasts its host's restarts, as a database would.
  sim.AddHost("stock", [&] { return Serve(stock); });
  sim.AddHost("orders", [] { return ServeInFrontOf<OrdersService>("stock:7000"); }, {.loops = 2});
  sim.AddHost("checkout", [] { return ServeInFrontOf<CheckoutService>("orders:7000"); });
  WEFT_RETURN_IF_ERROR(sim.Run([&]() -> absl::Status {
    WEFT_ASSIGN_OR_RETURN(const Channel channel, Channel::Create("checkout:7000"));
    const weft::Timeout in_the_end(absl::Minutes(10));
    auto shop = [&](int customer) {
      for (absl::Status status; !(status = BuyApples(CheckoutClient(channel), customer)).ok();
           ++failures) {
        EXPECT_TRUE(absl::IsUnavailable(status) || absl::IsDeadlineExceeded(status)) << status;
        WEFT_RETURN_IF_ERROR(weft::Sleep(absl::Seconds(1)));
      }
      return absl::OkStatus();
    };
    return weft::All([&] { return MakeTrouble(sim); },
                     [&] { return weft::ForEach(std::views::iota(0, 6), {.limit = 2}, shop); });
  }));
  EXPECT_EQ(stock.Shelves()["apple"], 100 - 6 * 3);
  return absl::OkStatus();
}

TEST(ChainTest, EveryOrderIsFilledOnceWhateverFails) {
  int failures = 0;
  weft::sim::ForSeeds(weft::testing::kSanitized ? 100 : 2000,
                      [&](Simulation& sim) { return RunChain(sim, failures); });
  EXPECT_GT(failures, 0);
}

TEST(ChainTest, ASeedReplaysExactly) {
  weft::sim::ForSeeds(30, [](Simulation& sim) {
    int failures = 0;
    Simulation again(sim.seed());
    WEFT_RETURN_IF_ERROR(RunChain(sim, failures));
    WEFT_RETURN_IF_ERROR(RunChain(again, failures));
    EXPECT_TRUE(sim.Trace() == again.Trace());
    return absl::OkStatus();
  });
}

}  // namespace
}  // namespace chain
