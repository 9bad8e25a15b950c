// The code of docs/guide.md. The last test keeps the two the same.

#include <fstream>
#include <map>
#include <optional>
#include <sstream>
#include <string>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/functional/function_ref.h"
#include "absl/strings/str_join.h"
#include "gtest/gtest.h"
#include "weft/coro/background_runtime.h"
#include "weft/coro/cancel.h"
#include "weft/coro/channel.h"
#include "weft/coro/combine.h"
#include "weft/coro/fiber.h"
#include "weft/coro/file.h"
#include "weft/coro/offload.h"
#include "weft/coro/once.h"
#include "weft/coro/paths.h"
#include "weft/coro/patterns.h"
#include "weft/coro/per_loop.h"
#include "weft/coro/runtime.h"
#include "weft/coro/scope.h"
#include "weft/coro/status.h"
#include "weft/coro/testing/memory_stream.h"
#include "weft/coro/testing/run_in_fiber.h"

namespace {

absl::StatusOr<int> FetchPrice(int item) {
  WEFT_RETURN_IF_ERROR(weft::Sleep(absl::Milliseconds(1)));  // Stands for a network call.
  if (item < 0) return absl::NotFoundError("no such item");
  return item * 10;
}

absl::StatusOr<std::string> LoadMenu(const std::string& path) {
  absl::StatusOr<std::string> menu = weft::ReadFile(path);
  if (!menu.ok()) return weft::Annotate(menu.status(), "loading the menu");  // Stays private.
  if (menu->empty()) return absl::NotFoundError("there is no menu today");   // For the client.
  return menu;
}

absl::StatusOr<int> PriceOfPair(int a, int b) {
  WEFT_ASSIGN_OR_RETURN(auto prices,
                        weft::All([&] { return FetchPrice(a); }, [&] { return FetchPrice(b); }));
  return std::get<0>(prices) + std::get<1>(prices);
}

absl::StatusOr<int> PriceOrZero(int item, absl::Duration patience) {
  weft::Timeout timeout(patience);
  absl::StatusOr<int> price = FetchPrice(item);
  if (!price.ok() && timeout.expired()) return 0;
  return price;
}

absl::Status SayGoodbye(weft::Stream& stream) {
  weft::Shield shield;                      // Even if the caller is cancelled...
  weft::Timeout timeout(absl::Seconds(1));  // ...but not for ever.
  return stream.WriteAll("bye\n");
}

absl::StatusOr<std::vector<int>> PricesUpTo(int count) {
  std::vector<int> prices(count);  // Outside the body, so children may borrow it.
  WEFT_RETURN_IF_ERROR(weft::WithScope([&](weft::Scope& scope) {
    for (int item = 0; item < count; ++item) {
      // `item` belongs to the body, so the child takes a copy.
      WEFT_RETURN_IF_ERROR(scope.Spawn([&prices, item]() -> absl::Status {
        WEFT_ASSIGN_OR_RETURN(prices[item], FetchPrice(item));
        return absl::OkStatus();
      }));
    }
    return absl::OkStatus();
  }));
  return prices;
}

absl::StatusOr<int> TotalPrice(const std::vector<int>& items) {
  weft::Channel<int> prices(8);
  int total = 0;
  auto fetch = [&](int item) -> absl::Status {
    WEFT_ASSIGN_OR_RETURN(int price, FetchPrice(item));
    return prices.Send(price);
  };
  auto produce = [&]() -> absl::Status {
    WEFT_RETURN_IF_ERROR(weft::ForEach(items, {.limit = 4}, fetch));
    prices.Close();
    return absl::OkStatus();
  };
  auto consume = [&]() -> absl::Status {
    for (;;) {
      WEFT_ASSIGN_OR_RETURN(std::optional<int> price, prices.Receive());
      if (!price) return absl::OkStatus();
      total += *price;
    }
  };
  WEFT_RETURN_IF_ERROR(weft::All(produce, consume));
  return total;
}

absl::Status WithJournal(const weft::File& journal,
                         absl::FunctionRef<absl::Status(weft::Channel<std::string>&)> serve) {
  weft::Channel<std::string> lines(1024);
  auto produce = [&] {
    const absl::Cleanup close = [&] { lines.Close(); };
    return serve(lines);
  };
  auto write = [&]() -> absl::Status {
    weft::Shield shield;  // So that after SIGTERM it still writes what is queued.
    for (std::vector<std::string> batch;; batch.clear()) {
      WEFT_ASSIGN_OR_RETURN(const size_t count, lines.ReceiveSome(batch));
      if (count == 0) return absl::OkStatus();
      WEFT_RETURN_IF_ERROR(journal.Write(absl::StrJoin(batch, "")));
    }
  };
  return weft::All(produce, write);
}

absl::StatusOr<size_t> HashOnThePool(const std::string& text) {
  return weft::Offload([&] { return std::hash<std::string>()(text); });
}

absl::StatusOr<int> DeliveryCharge() {
  static weft::Lazy<int> charge([] { return FetchPrice(1); });  // Not `static int charge = ...`.
  WEFT_ASSIGN_OR_RETURN(const int* value, charge.Get());
  return *value;
}

absl::StatusOr<int> CountOnAllLoops(const std::vector<int>& items) {
  weft::PerLoop<int> counts;
  WEFT_RETURN_IF_ERROR(weft::ForEach(items, {.all_loops = true}, [&](int) { ++counts.local(); }));
  int total = 0;
  WEFT_RETURN_IF_ERROR(counts.Visit([&](int count) { total += count; }));
  return total;
}

absl::StatusOr<int> CountVisit(weft::PerLoop<std::map<std::string, int>>& shards,
                               const std::string& page) {
  const size_t owner = std::hash<std::string>()(page) % weft::Runtime::Current().loop_count();
  return weft::QuickCallOn(owner, [&] { return ++shards.local()[page]; });
}

absl::StatusOr<int> FromAPlainThread() {
  WEFT_ASSIGN_OR_RETURN(auto runtime, weft::BackgroundRuntime::Start());
  return runtime->Call([] { return PriceOfPair(1, 2); });
}

WEFT_TEST(Guide, LoadsLazily) {
  EXPECT_EQ(weft::All(DeliveryCharge, DeliveryCharge).value(), std::tuple(10, 10));
}

WEFT_TEST(Guide, SaysGoodbyeWhenCancelled) {
  auto [client, server] = weft::testing::MemoryStreamPair();
  {
    weft::Timeout expired(absl::ZeroDuration());
    EXPECT_TRUE(SayGoodbye(*server).ok());
  }
  server.reset();
  EXPECT_EQ(client->ReadToEnd(100).value(), "bye\n");
}

WEFT_TEST(Guide, ItsFunctionsDoWhatItSays) {
  EXPECT_EQ(PriceOfPair(1, 2).value(), 30);
  EXPECT_TRUE(absl::IsNotFound(PriceOfPair(1, -1).status()));
  EXPECT_EQ(PriceOrZero(1, absl::Hours(1)).value(), 10);
  EXPECT_EQ(PriceOrZero(1, absl::ZeroDuration()).value(), 0);
  EXPECT_EQ(PricesUpTo(3).value(), (std::vector{0, 10, 20}));
  EXPECT_EQ(TotalPrice(std::vector(20, 1)).value(), 200);
  EXPECT_TRUE(absl::IsNotFound(TotalPrice({1, -1, 2}).status()));
  EXPECT_EQ(HashOnThePool("a").value(), std::hash<std::string>()("a"));
}

WEFT_TEST(Guide, WritesAllOfAJournalWhenCancelled) {
  const weft::File file = *weft::File::OpenTemporary(testing::TempDir() + "journal");
  const weft::CancelHandle signal;
  {
    const weft::CancelOn block(signal);
    EXPECT_TRUE(WithJournal(file, [&](weft::Channel<std::string>& lines) {
                  std::vector<std::string> batch = {"a\n", "b\n"};
                  const absl::Status status = lines.SendAll(batch);
                  signal.Cancel();
                  return status;
                }).ok());
  }
  EXPECT_EQ(weft::ReadFile(file.path()).value(), "a\nb\n");
}

WEFT_TEST(Guide, CountsInShards) {
  weft::PerLoop<std::map<std::string, int>> shards;
  for (const int visit : {1, 2}) {
    for (const char* page : {"a", "b", "c", "d"})
      EXPECT_EQ(CountVisit(shards, page).value(), visit);
  }
}

TEST(Guide, UsesSeveralLoopsAndPlainThreads) {
  weft::testing::RunInFiber([] { EXPECT_EQ(CountOnAllLoops(std::vector(1000, 0)).value(), 1000); },
                            {.loops = 3});
  EXPECT_EQ(FromAPlainThread().value(), 30);
}

std::string Contents(const char* path) {
  std::ostringstream contents;
  contents << std::ifstream(path).rdbuf();
  return contents.str();
}

TEST(Guide, ShowsOnlyCodeThatIsHere) {
  const std::string guide = Contents("docs/guide.md");
  const std::string code = Contents("tools/examples/guide_test.cc");
  int blocks = 0;
  for (size_t at = 0; (at = guide.find("```cpp\n", at)) != std::string::npos; ++blocks) {
    at += 7;
    const std::string block = guide.substr(at, guide.find("```", at) - at);
    EXPECT_NE(code.find(block), std::string::npos) << block;
  }
  EXPECT_GT(blocks, 5);
}

TEST(GuideTest, OnlyAStatusOfOnesOwnIsForTheClient) {
  weft::testing::RunInFiber([] {
    EXPECT_TRUE(weft::IsFromDependency(LoadMenu("/no/such/menu").status()));
    EXPECT_EQ(LoadMenu("/dev/null").status(), absl::NotFoundError("there is no menu today"));
  });
}

}  // namespace
