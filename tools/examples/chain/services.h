// The services of chain.proto. Nothing here passes a deadline or a cancellation on: each call is
// made under its handler's.

#ifndef WEFT_TOOLS_EXAMPLES_CHAIN_SERVICES_H_
#define WEFT_TOOLS_EXAMPLES_CHAIN_SERVICES_H_

#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>

#include "absl/status/status.h"
#include "weft/coro/retry.h"
#include "weft/coro/status.h"
#include "weft/net/grpc/channel.h"
#include "weft/net/grpc/service.h"
#include "weft/tools/examples/chain/chain.weft.h"

namespace chain {

using weft::grpc::Reader;
using weft::grpc::ServerCall;
using weft::grpc::Writer;

class StockService final : public StockBase {
 public:
  absl::Status Take(ServerCall&, const Order& order, Nothing&) override {
    const std::lock_guard lock(mutex_);
    if (taken_.contains(order.id())) return absl::OkStatus();
    const auto shelf = shelves_.find(order.item().name());
    if (shelf == shelves_.end()) return absl::NotFoundError("we do not sell that");
    if (shelf->second < order.item().count())
      return absl::FailedPreconditionError("too few are left");
    shelf->second -= order.item().count();
    taken_.insert(order.id());
    return absl::OkStatus();
  }

  absl::Status List(ServerCall&, const Nothing&, Writer<Item>& items) override {
    for (const auto& [name, count] : Shelves()) {
      Item item;
      item.set_name(name);
      item.set_count(count);
      WEFT_RETURN_IF_ERROR(items.Write(item));
    }
    return absl::OkStatus();
  }

  // A copy, since a std::mutex must not be held across a wait.
  std::map<std::string, int> Shelves() {
    const std::lock_guard lock(mutex_);
    return shelves_;
  }

 private:
  std::mutex mutex_;
  std::map<std::string, int> shelves_ = {{"apple", 100}, {"pear", 5}};
  std::set<std::string> taken_;
};

class OrdersService final : public OrdersBase {
 public:
  explicit OrdersService(const weft::grpc::Channel& stock) : stock_(stock) {}

  absl::Status Place(ServerCall&, const Order& order, Receipt& receipt) override {
    if (order.id().empty() || order.item().count() < 1)
      return absl::InvalidArgumentError("an order needs an id and a count");
    WEFT_RETURN_IF_ERROR(weft::Retry({}, [&] { return stock_.Take(order); }).status());
    receipt.set_id(order.id());
    receipt.set_cents(int64_t{40} * order.item().count());
    return absl::OkStatus();
  }

 private:
  const StockClient stock_;
};

class CheckoutService final : public CheckoutBase {
 public:
  explicit CheckoutService(const weft::grpc::Channel& orders) : orders_(orders) {}

  absl::Status Buy(ServerCall&, Reader<Order>& orders, Writer<Receipt>& receipts) override {
    for (;;) {
      WEFT_ASSIGN_OR_RETURN(const std::optional<Order> order, orders.Read());
      if (!order) return absl::OkStatus();
      WEFT_ASSIGN_OR_RETURN(const Receipt receipt, orders_.Place(*order));
      WEFT_RETURN_IF_ERROR(receipts.Write(receipt));
    }
  }

 private:
  const OrdersClient orders_;
};

}  // namespace chain

#endif  // WEFT_TOOLS_EXAMPLES_CHAIN_SERVICES_H_
