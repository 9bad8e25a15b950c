// A counter service, and a client that retries. The first server has a bug that plain runs miss:
// if a reply is lost, the retry counts again. docs/simulation.md walks through it.

#include <mutex>
#include <set>
#include <string>

#include "absl/strings/str_cat.h"
#include "gtest/gtest.h"
#include "weft/coro/cancel.h"
#include "weft/coro/combine.h"
#include "weft/coro/fiber.h"
#include "weft/coro/status.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/net/serve.h"
#include "weft/net/sim/for_seeds.h"

namespace {

using weft::net::TcpListener;
using weft::net::TcpStream;

// The program. Nothing here knows of the simulation.

// A request is an id, up to the end of the stream. The reply is the new total.
absl::Status ServeCounter(TcpListener& listener, bool remember_ids) {
  std::mutex mutex;
  std::set<std::string> seen;
  int total = 0;
  auto add = [&](const std::string& id) {
    const std::lock_guard lock(mutex);
    const bool repeated = remember_ids && !seen.insert(id).second;  // The fix.
    return repeated ? total : ++total;
  };
  return weft::net::Serve(listener, [&](TcpStream& stream) {
    const absl::StatusOr<std::string> id = stream.ReadToEnd(100);
    if (id.ok() && id->ends_with('\n')) stream.WriteAll(absl::StrCat(add(*id))).IgnoreError();
    return absl::OkStatus();
  });
}

absl::StatusOr<std::string> TryIncrement(const std::string& server, int id) {
  const weft::Timeout timeout(absl::Seconds(5));
  WEFT_ASSIGN_OR_RETURN(TcpStream stream, TcpStream::Connect(server));
  WEFT_RETURN_IF_ERROR(stream.WriteAll(absl::StrCat(id, "\n")));
  WEFT_RETURN_IF_ERROR(stream.CloseWrite());
  return stream.ReadToEnd(100);
}

absl::Status CountToThree(const std::string& server) {
  std::string total;
  for (int id = 1; id <= 3;) {
    WEFT_RETURN_IF_ERROR(weft::CheckCancelled());
    total = TryIncrement(server, id).value_or("");
    if (!total.empty()) ++id;
  }
  return total == "3" ? absl::OkStatus() : absl::DataLossError("three increments made " + total);
}

// The tests.

absl::Status CountThroughAFault(weft::sim::Simulation& sim, bool remember_ids) {
  sim.AddHost("counter", [&] {
    WEFT_ASSIGN_OR_RETURN(TcpListener listener, TcpListener::Bind("0.0.0.0:7000"));
    return ServeCounter(listener, remember_ids);
  });
  auto fault = [&] {
    WEFT_RETURN_IF_ERROR(weft::Sleep(absl::Microseconds(sim.Random(50'000))));
    sim.Partition("test", "counter");
    WEFT_RETURN_IF_ERROR(weft::Sleep(absl::Seconds(sim.Random(10))));
    sim.Heal("test", "counter");
    return absl::OkStatus();
  };
  return sim.Run([&] { return weft::All([] { return CountToThree("counter:7000"); }, fault); });
}

WEFT_TEST(Counter, APlainRunMissesTheBug) {
  TcpListener listener = *TcpListener::Bind("127.0.0.1:0");
  const std::string address = absl::StrCat(listener.address());
  EXPECT_EQ(weft::Race([&] { return ServeCounter(listener, /*remember_ids=*/false); },
                       [&] { return CountToThree(address); }),
            absl::OkStatus());
}

// Not with ForSeeds, since here a failure is what is wanted.
TEST(Counter, ASeedFindsTheBugAndFindsItAgain) {
  auto run = [](uint64_t seed) {
    weft::sim::Simulation sim(seed);
    return CountThroughAFault(sim, /*remember_ids=*/false);
  };
  uint64_t seed = 1;
  while (seed < 1000 && run(seed).ok()) ++seed;
  EXPECT_EQ(run(seed), absl::DataLossError("test: three increments made 4"));
}

TEST(Counter, TheFixHoldsForTenThousandSeeds) {
  weft::sim::ForSeeds(weft::testing::kSanitized ? 300 : 10'000, [](weft::sim::Simulation& sim) {
    return CountThroughAFault(sim, /*remember_ids=*/true);
  });
}

}  // namespace
