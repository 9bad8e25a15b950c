#include "weft/coro/lookup.h"

#include <latch>
#include <memory>
#include <string>

#include "gtest/gtest.h"
#include "weft/coro/cancel.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/threadpool/resolver.h"

namespace weft {
namespace {

WEFT_FIBER_SUITE(LookupTest);

TEST_P(LookupTest, GivesAddressesOrItsCauseAndCanBeAbandoned) {
  struct Stub : Resolver {
    Result<std::vector<SocketAddress>> Lookup(const std::string& host, uint16_t port) override {
      if (host == "stuck.test") gate.wait();
      if (host != "known.test") return Errno{kNameNotFound};
      return std::vector{SocketAddress::FromHost("::1", port).value()};
    }
    std::latch gate{1};
  };
  const auto stub = std::make_shared<Stub>();
  testing::RunInFiber(
      [] {
        const SocketAddress address = Lookup("known.test", 80)->at(0);
        EXPECT_EQ(address.ToString(), "[::1]:80");
        EXPECT_EQ(Lookup("other.test", 80).status().message(), "look up other.test: no such name");
        EXPECT_TRUE(absl::IsNotFound(ReverseLookup(address).status()));
        const Timeout timeout(absl::Milliseconds(2));
        EXPECT_EQ(Lookup("stuck.test", 80).status().message(), "look up stuck.test: timed out");
      },
      Options({.loops = 1, .pool = {.resolver = stub}}));
  stub->gate.count_down();
  while (stub.use_count() > 1) sched_yield();
}

}  // namespace
}  // namespace weft
