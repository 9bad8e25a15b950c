#include "weft/coro/resource_pool.h"

#include <atomic>
#include <memory>
#include <ranges>
#include <stdexcept>
#include <string>

#include "absl/cleanup/cleanup.h"
#include "absl/status/statusor.h"
#include "gtest/gtest.h"
#include "weft/coro/cancel.h"
#include "weft/coro/channel.h"
#include "weft/coro/event.h"
#include "weft/coro/fiber.h"
#include "weft/coro/patterns.h"
#include "weft/coro/semaphore.h"
#include "weft/coro/status.h"
#include "weft/coro/testing/each_backend.h"

namespace weft {
namespace {

WEFT_FIBER_SUITE(ResourcePoolTest);

absl::StatusOr<int> Number(ResourcePool<int>& pool) {
  return pool.Use([](int& number) { return number; });
}

WEFT_FIBER_TEST(ResourcePoolTest, NeverExceedsItsSizeWhateverIsCancelled) {
  const auto token = std::make_shared<int>();
  using Thing = std::shared_ptr<int>;
  std::atomic<int> busy = 0;
  auto make = [&]() -> absl::StatusOr<Thing> {
    WEFT_RETURN_IF_ERROR(Sleep(absl::Microseconds(50)));
    return token;
  };
  ResourcePool<Thing> pool(make, {.max_size = 3});
  EXPECT_OK(ForEach(std::views::iota(0, 2000), {.limit = 20, .all_loops = true}, [&](int i) {
    const Timeout timeout(absl::Microseconds(i % 700));
    pool.Use([&](Thing&) {
          EXPECT_LE(++busy, 3);
          const absl::Cleanup leave = [&] { --busy; };
          return Sleep(absl::Microseconds(20));
        })
        .IgnoreError();
  }));
  EXPECT_EQ(pool.in_use(), 0U);
  EXPECT_LE(token.use_count(), 4);
}

WEFT_FIBER_TEST(ResourcePoolTest, AUseThatIsCutShortDestroysTheResource) {
  int made = 0;
  ResourcePool<int> pool([&] { return ++made; }, {.max_size = 1});
  EXPECT_EQ(*Number(pool) + *Number(pool), 2);
  EXPECT_FALSE(pool.Use([](int&) { return absl::DataLossError(""); }).ok());
  EXPECT_EQ(*Number(pool), 2);
  EXPECT_THROW(pool.Use([](int&) { throw std::runtime_error(""); }).IgnoreError(),
               std::runtime_error);
  EXPECT_EQ(*Number(pool), 3);
  pool.Acquire()->Release();
  EXPECT_EQ(**pool.Acquire(), 3);
  EXPECT_EQ(*Number(pool), 4);
}

WEFT_FIBER_TEST(ResourcePoolTest, ACheckOrAgeDecidesWhatIsKept) {
  int made = 0;
  int worst = 0;
  ResourcePool<int> checked([&] { return ++made; },
                            {.is_good = [&](int& number) { return number > worst; }});
  EXPECT_FALSE(checked.Use([](int&) { return absl::NotFoundError(""); }).ok());
  EXPECT_EQ(*Number(checked), 1);
  worst = 1;
  EXPECT_EQ(*Number(checked), 2);
  ResourcePool<int> brief([&] { return ++made; }, {.idle_timeout = absl::ZeroDuration()});
  EXPECT_NE(*Number(brief), *Number(brief));
  ResourcePool<int> broken([] { return absl::UnavailableError("down"); }, {.max_size = 1});
  for (int i = 0; i < 2; ++i) EXPECT_EQ(Number(broken).status(), absl::UnavailableError("down"));
}

WEFT_TEST(Timeouts, NameThePoolOrTheKindOfWait) {
  auto message_of = [](auto wait) {
    absl::Status status;
    // On a slow machine the time may be up before the wait has begun.
    for (auto limit = absl::Milliseconds(1); status.ok() || status.message() == "timed out";
         limit *= 2) {
      const Timeout timeout(limit);
      status = wait();
    }
    EXPECT_TRUE(absl::IsDeadlineExceeded(status) && IsFromDependency(status)) << status;
    return std::string(status.message());
  };
  ResourcePool<int> pool([] { return 1; }, {.max_size = 2, .name = "numbers"});
  const auto first = pool.Acquire();
  const auto second = pool.Acquire();
  EXPECT_EQ(message_of([&] { return pool.Acquire().status(); }),
            "wait for a pool whose 2 numbers are all in use: timed out");
  EXPECT_EQ(message_of([] { return Semaphore(0).Acquire(); }), "wait for a semaphore: timed out");
  EXPECT_EQ(message_of([] { return Event().Wait(); }), "wait for an event: timed out");
  EXPECT_EQ(message_of([] { return Channel<int>(0).Send(1); }), "wait for a channel: timed out");
}

}  // namespace
}  // namespace weft
