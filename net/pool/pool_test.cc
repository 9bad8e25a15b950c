#include "weft/net/pool/pool.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <ranges>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/time/time.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "weft/coro/cancel.h"
#include "weft/coro/fiber.h"
#include "weft/coro/patterns.h"
#include "weft/coro/per_loop.h"
#include "weft/coro/status.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/net/sim/for_seeds.h"

namespace weft::net::pool {
namespace {

class FakeConnection;

// A server that takes 10 ms to accept a connection.
struct FakeServer {
  std::optional<size_t> shares;  // How many calls a connection carries, if it is shared.
  bool down = false;
  int attempts = 0;
  size_t most_open = 0;
  std::vector<FakeConnection*> open;
};

class FakeConnection final : public Connection {
 public:
  FakeConnection(FakeServer& server, Capacity capacity) : server_(server), capacity_(capacity) {
    server.open.push_back(this);
    const size_t counted = std::ranges::count(server.open, false, &FakeConnection::closing);
    server.most_open = std::max(server.most_open, counted);
  }
  ~FakeConnection() override { std::erase(server_.open, this); }

  bool is_shared() const override { return capacity_.has_value(); }
  bool IsGood() const override { return good; }
  Capacity Watch(std::function<void(Capacity)> on_change) override {
    tell = std::move(on_change);
    return capacity_;
  }

  std::function<void(Capacity)> tell;
  bool good = true;
  bool closing = false;
  size_t calls = 0;

 private:
  FakeServer& server_;
  const Capacity capacity_;
};

FakeConnection& FakeOf(const Lease& lease) {
  return static_cast<FakeConnection&>(lease.connection());
}

class PoolTest : public ::testing::Test {
 protected:
  // Calls `body` with a new pool, on the first of three loops.
  void Run(absl::FunctionRef<void(Pool&)> body, uint64_t seeds = 3) {
    options_.connect = [this](const SocketAddress&, bool may_share) { return Connect(may_share); };
    sim::ForSeeds(seeds, [&](sim::Simulation& sim) {
      sim_ = &sim;
      server_ = {.shares = shares_};
      auto test = [&] {
        const auto group = std::make_shared<Group>(idle_);
        body(*std::make_shared<Pool>(group, options_));
        group->Close();
        return absl::OkStatus();
      };
      WEFT_RETURN_IF_ERROR(sim.Run(test, {.loops = 3}));
      EXPECT_THAT(server_.open, ::testing::IsEmpty());
      return absl::OkStatus();
    });
  }

  static absl::Status Use(Pool& pool, absl::Duration time, bool exclusive = false) {
    Place place(pool);
    place.exclusive = exclusive;
    WEFT_ASSIGN_OR_RETURN(Lease lease, pool.Acquire(place));
    WEFT_RETURN_IF_ERROR(Sleep(time));
    lease.Release(Outcome::kServed);
    return absl::OkStatus();
  }

  FakeServer server_;
  std::optional<size_t> shares_;
  Pool::Options options_;
  Group::Options idle_;
  sim::Simulation* sim_ = nullptr;

 private:
  absl::StatusOr<std::unique_ptr<Connection>> Connect(bool may_share) {
    ++server_.attempts;
    WEFT_RETURN_IF_ERROR(Sleep(absl::Milliseconds(10)));
    if (server_.down) return absl::UnavailableError("down");
    return std::make_unique<FakeConnection>(server_, may_share ? server_.shares : std::nullopt);
  }
};

TEST_F(PoolTest, WaitingCallsOfAllLoopsAreServedInOrder) {
  options_.max_connections = 1;
  for (const std::optional<size_t> shares : {std::optional<size_t>(), std::optional<size_t>(1)}) {
    shares_ = shares;
    Run([&](Pool& pool) {
      std::vector<int> order;
      EXPECT_OK(ForEach(std::views::iota(0, 30), {.limit = 30, .all_loops = true}, [&](int i) {
        WEFT_RETURN_IF_ERROR(Sleep(absl::Milliseconds(i)));
        WEFT_RETURN_IF_ERROR(Use(pool, absl::Milliseconds(50)));
        order.push_back(i);
        return absl::OkStatus();
      }));
      EXPECT_TRUE(std::ranges::is_sorted(order));
      EXPECT_EQ(server_.attempts, 1);
    });
  }
}

TEST_F(PoolTest, ACallThatIsSentAgainKeepsItsPlace) {
  options_.max_connections = 1;
  shares_ = 1;
  Run([](Pool& pool) {
    Place early(pool);
    EXPECT_OK(pool.Acquire(early));
    std::vector<int> order;
    EXPECT_OK(ForEach(std::views::iota(0, 4), {}, [&](int i) -> absl::Status {
      WEFT_RETURN_IF_ERROR(Sleep(absl::Milliseconds(i)));
      Place late(pool);
      WEFT_ASSIGN_OR_RETURN(const Lease lease, pool.Acquire(i == 3 ? early : late));
      order.push_back(i);
      return Sleep(absl::Seconds(1));
    }));
    EXPECT_THAT(order, ::testing::ElementsAre(0, 3, 1, 2));
  });
}

TEST_F(PoolTest, NoMixOfCallsCancellationsAndLossesBreaksALimitOrStrandsACall) {
  options_.max_connections = 2;
  shares_ = 3;
  auto call = [&](Pool& pool) -> absl::Status {
    WEFT_RETURN_IF_ERROR(Sleep(absl::Milliseconds(sim_->Random(50))));
    const bool impatient = sim_->Random(3) == 0;
    const Timeout timeout(impatient ? absl::Milliseconds(sim_->Random(30)) : absl::Minutes(1));
    Place place(pool);
    place.exclusive = sim_->Random(8) == 0;
    if (sim_->Random(20) == 0) place.DistrustOpenConnections();
    absl::StatusOr<Lease> lease = pool.Acquire(place);
    if (!lease.ok()) return impatient ? absl::OkStatus() : lease.status();
    FakeConnection& connection = FakeOf(*lease);
    EXPECT_FALSE(place.exclusive && connection.is_shared());
    EXPECT_LE(++connection.calls, connection.is_shared() ? 3 : 1);
    Sleep(absl::Milliseconds(sim_->Random(20))).IgnoreError();
    if (connection.is_shared() && sim_->Random(10) == 0) {
      connection.closing = true;
      connection.tell(std::nullopt);
    }
    connection.good = sim_->Random(10) != 0;
    --connection.calls;
    lease->Release(sim_->Random(10) == 0 ? Outcome::kUnknown : Outcome::kServed);
    return absl::OkStatus();
  };
  Run(
      [&](Pool& pool) {
        EXPECT_OK(ForEach(std::views::iota(0, 200), {.limit = 20, .all_loops = true},
                          [&](int) { return call(pool); }));
        EXPECT_LE(server_.most_open, 2);
      },
      40);
}

TEST_F(PoolTest, IdleConnectionsCloseWhenTooManyOrTooOldWithNoFurtherCall) {
  idle_ = {.idle_timeout = absl::Seconds(30), .max_idle = 2};
  Run([&](Pool& pool) {
    EXPECT_OK(Use(pool, absl::ZeroDuration(), true));
    EXPECT_OK(ForEach(std::views::iota(0, 5), {},
                      [&](int) { return Use(pool, absl::Seconds(1), true); }));
    EXPECT_EQ(server_.open.size(), 5);
    EXPECT_OK(Sleep(absl::Seconds(2)));
    EXPECT_EQ(server_.open.size(), 2);
    EXPECT_OK(Sleep(absl::Seconds(29)));
    EXPECT_TRUE(pool.empty());
  });
}

TEST_F(PoolTest, CallsShareAFailureAndTheNextTriesAfresh) {
  shares_ = 100;
  Run([&](Pool& pool) {
    server_.down = true;
    EXPECT_OK(ForEach(std::views::iota(0, 5), {}, [&](int) {
      EXPECT_EQ(Use(pool, absl::ZeroDuration()), absl::UnavailableError("down"));
    }));
    EXPECT_EQ(server_.attempts, 1);
    server_.down = false;
    EXPECT_OK(Use(pool, absl::ZeroDuration()));
  });
}

TEST_F(PoolTest, AtTheLimitOneFailureAnswersTheCallsOfAllLoops) {
  options_.max_connections = 1;
  shares_ = 100;
  Run([&](Pool& pool) {
    server_.down = true;
    EXPECT_OK(
        CallOnAll([&] { EXPECT_TRUE(absl::IsUnavailable(Use(pool, absl::ZeroDuration()))); }));
    EXPECT_EQ(server_.attempts, 1);
  });
}

TEST_F(PoolTest, NeitherKindOfCallOvertakesTheOtherAtTheLimit) {
  options_.max_connections = 1;
  shares_ = 100;
  Run([&](Pool& pool) {
    for (const bool odd_one_is_exclusive : {false, true}) {
      std::vector<int> order;
      EXPECT_OK(ForEach(std::views::iota(0, 40), {.limit = 40}, [&](int i) {
        WEFT_RETURN_IF_ERROR(Sleep(absl::Milliseconds(20) * i));
        WEFT_RETURN_IF_ERROR(Use(pool, absl::Milliseconds(50), (i == 10) == odd_one_is_exclusive));
        order.push_back(i);
        return absl::OkStatus();
      }));
      EXPECT_EQ(order[10], 10);
    }
    EXPECT_EQ(server_.most_open, 1);
  });
}

TEST_F(PoolTest, CallsWaitForAFullConnectionWhileNoOtherCanBeOpened) {
  shares_ = 1;
  Run([&](Pool& pool) {
    EXPECT_OK(Use(pool, absl::ZeroDuration()));
    server_.down = true;
    EXPECT_OK(
        ForEach(std::views::iota(0, 5), {}, [&](int) { return Use(pool, absl::Seconds(1)); }));
    EXPECT_LT(server_.attempts, 10);
  });
}

}  // namespace
}  // namespace weft::net::pool
