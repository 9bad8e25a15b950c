#include "weft/coro/retry.h"

#include <cstddef>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "gtest/gtest.h"
#include "weft/coro/cancel.h"
#include "weft/coro/fiber.h"
#include "weft/coro/status.h"
#include "weft/loop/instant.h"
#include "weft/net/http/client.h"
#include "weft/net/sim/testing.h"

namespace weft::sim {
namespace {

TEST(Retry, PausesGrowWithJitterAndStopForAttemptsBudgetOrDeadline) {
  ForSeeds(20, [&](Simulation& sim) {
    return sim.Run([&] {
      std::vector<Instant> at;
      auto fail = [&] { return at.push_back(Now()), absl::UnavailableError("down"); };
      auto attempts = [&](const RetryOptions& options) {
        at.clear();
        EXPECT_EQ(Retry(options, fail), absl::UnavailableError("down"));
        return at.size();
      };
      EXPECT_EQ(attempts({.max_attempts = 5, .longest_pause = absl::Milliseconds(400)}), 5U);
      for (size_t i = 0; const int bound : {100, 200, 400, 400}) {
        const absl::Duration pause = at[i + 1] - at[i];
        EXPECT_TRUE(pause >= absl::Milliseconds(bound / 2) && pause < absl::Milliseconds(bound + 1))
            << pause;
        ++i;
      }
      EXPECT_NE(at[4] - at[3], at[3] - at[2]);

      RetryBudget budget;
      size_t all = 0;
      for (int call = 0; call < 100; ++call) all += attempts({.budget = &budget});
      EXPECT_TRUE(all >= 119 && all <= 120) << all;
      int calls = 0;
      EXPECT_EQ(*Retry({},
                       [&]() -> absl::StatusOr<int> {
                         return ++calls < 2 ? fail() : absl::StatusOr<int>(7);
                       }),
                7);
      EXPECT_FALSE(Retry({}, [&] { return ++calls, absl::NotFoundError(""); }).ok());
      EXPECT_EQ(calls, 3);
      const Timeout timeout(absl::Milliseconds(40));
      EXPECT_EQ(attempts({}), 1U);
      return absl::OkStatus();
    });
  });
}

TEST(Retry, AClientRepeatsOnlyWhatIsSafe) {
  ForSeeds(10, [](Simulation& sim) {
    int calls = 0;
    auto web = [&] {
      auto handler = [&](http::Request& request, http::Response& response) -> absl::Status {
        if (++calls % 2 == 0) return response.Send("ok");
        if (request.path() == "/drop") return sim.ResetConnections("web", "test"), absl::OkStatus();
        response.AddHeader("Retry-After", request.query());
        return response.SendError(request.path() == "/bug" ? 500 : 503);
      };
      return ServeHttp(handler);
    };
    sim.AddHost("web", web);
    return sim.Run([&] {
      auto outcome = [&](const http::Call& call, const RetryOptions& retry = {}) {
        calls = 0;
        const auto reply = http::Client({.retry = retry}).Fetch(call);
        return absl::StrCat(reply.ok() ? reply->status : 0, " after ", calls);
      };
      const Instant start = Now();
      EXPECT_EQ(outcome({.url = "http://web/?2"}), "200 after 2");
      EXPECT_GE(Now() - start, absl::Seconds(2));
      EXPECT_EQ(outcome({.url = "http://web/"}, http::ClientOptions().retry), "503 after 1");
      EXPECT_EQ(outcome({.url = "http://web/?3600"}), "503 after 1");
      EXPECT_EQ(outcome({.url = "http://web/bug"}), "500 after 1");
      EXPECT_EQ(outcome({.url = "http://web/drop"}), "200 after 2");
      EXPECT_EQ(outcome({.method = "POST", .url = "http://web/drop"}), "0 after 1");
      EXPECT_EQ(outcome({.method = "POST", .url = "http://web/"}), "503 after 1");
      EXPECT_EQ(
          outcome({.method = "POST", .url = "http://web/", .headers = {{"Idempotency-Key", "1"}}}),
          "200 after 2");
      sim.AddHost("late", [] {
        WEFT_RETURN_IF_ERROR(Sleep(absl::Milliseconds(100)));
        return ServeHttp([](http::Request&, http::Response&) { return absl::OkStatus(); });
      });
      EXPECT_EQ(outcome({.method = "POST", .url = "http://late/"}), "200 after 0");
      return absl::OkStatus();
    });
  });
}

}  // namespace
}  // namespace weft::sim
