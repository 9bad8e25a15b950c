// More work, or more input, than a server can take. Times are virtual, and so exact.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <ranges>
#include <string>
#include <string_view>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "weft/coro/combine.h"
#include "weft/coro/fiber.h"
#include "weft/coro/load_shedder.h"
#include "weft/coro/mutex.h"
#include "weft/coro/patterns.h"
#include "weft/coro/scope.h"
#include "weft/coro/semaphore.h"
#include "weft/coro/status.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/loop/instant.h"
#include "weft/net/http/client.h"
#include "weft/net/http/router.h"
#include "weft/net/http/websocket_client.h"
#include "weft/net/sim/testing.h"

namespace weft::sim {
namespace {

using http::Request;
using http::Response;
using Attempt = absl::FunctionRef<absl::Status()>;

constexpr absl::Duration kDeadline = absl::Milliseconds(250);

struct Tally {
  int in_time = 0;
  int served = 0;
  int shed = 0;
  int shed_slowly = 0;
  absl::Duration longest;
};

// Calls `call` at random, `rate` times a second on all loops. Those of the first `warm_up` are not
// counted.
Tally Offer(double rate, absl::Duration length, Attempt call, absl::Duration warm_up = {}) {
  Tally tally;
  const Instant start = Now();
  EXPECT_OK(WithScope([&](Scope& scope) {
    for (Instant due = start; due < start + length;) {
      EXPECT_OK(scope.Spawn({.loop = CurrentLoop().host().Random() % scope.runtime().loop_count()},
                            [&, due] {
                              const absl::Status status = call();
                              if (due < start + warm_up) return;
                              const absl::Duration took = Now() - due;
                              ++(status.ok() ? tally.served : tally.shed);
                              tally.in_time += status.ok() && took <= kDeadline;
                              tally.shed_slowly += !status.ok() && took > absl::Milliseconds(100);
                              tally.longest = std::max(tally.longest, took);
                            }));
      due = due +
            absl::Seconds(static_cast<double>(CurrentLoop().host().Random() % 2001) / 1000 / rate);
      if (due > Now()) EXPECT_OK(SleepUntil(due));
    }
  }));
  return tally;
}

absl::Status Compute(absl::Duration time) {
  Burn(time);
  return absl::OkStatus();
}

absl::Status Hold(Semaphore& resource, absl::Duration time) {
  WEFT_RETURN_IF_ERROR(resource.Acquire());
  const absl::Cleanup release = [&] { resource.Release(); };
  return Sleep(time);
}

void ExpectUseful(double capacity, Attempt work, size_t loops) {
  for (const int times : {2, 10}) {
    Simulation sim(times);
    auto test = [&] {
      LoadShedder shedder;
      Tally load, health;
      const absl::Duration length = absl::Seconds(2.5);
      EXPECT_OK(All(
          [&] {
            load = Offer(
                times * capacity, length, [&] { return shedder.Run("work", work); },
                absl::Seconds(1));
          },
          [&] {
            health = Offer(
                20, length, [&] { return shedder.Run("health", BeginWait); },
                absl::Milliseconds(100));
          }));
      EXPECT_GE(load.in_time, 0.9 * 1.5 * capacity) << times;
      EXPECT_LE(load.shed_slowly, load.shed / 100) << times;
      EXPECT_EQ(health.shed, 0) << times;
      EXPECT_LT(health.longest, absl::Milliseconds(50)) << times;
      EXPECT_EQ(Offer(
                    capacity / 4, absl::Seconds(1), [&] { return shedder.Run("work", work); },
                    absl::Milliseconds(600))
                    .shed,
                0);
      return absl::OkStatus();
    };
    EXPECT_OK(sim.Run(test, {.loops = loops}));
  }
}

TEST(Overload, OfTheLoop) {
  if (testing::kSanitized) GTEST_SKIP() << "it takes 300 million looks at the clock";
  ExpectUseful(200, [] { return Compute(absl::Milliseconds(5)); }, 1);
}

TEST(Overload, OfWorkThatTakesManyTurnsSparesCheapWork) {
  if (testing::kSanitized) GTEST_SKIP() << "it takes 100 million looks at the clock";
  EXPECT_OK(Simulation(1).Run([] {
    LoadShedder shedder;
    auto burn = [&] { return shedder.Run("burn", [] { return Compute(absl::Milliseconds(50)); }); };
    return All(
        [&] { EXPECT_GT(Offer(100, absl::Seconds(2), burn).shed, 100); },
        [&] {
          EXPECT_EQ(
              Offer(100, absl::Seconds(2), [&] { return shedder.Run("health", BeginWait); }).shed,
              0);
        });
  }));
}

TEST(Overload, OfAClientsConnections) {
  for (const bool http2 : {false, true}) {
    Simulation sim(1);
    sim.AddHost("upstream", []() -> absl::Status {
      auto answer = [](Request&, Response& response) {
        WEFT_RETURN_IF_ERROR(Sleep(absl::Milliseconds(40)));
        return response.Send();
      };
      WEFT_ASSIGN_OR_RETURN(auto listener, net::TcpListener::Bind("0.0.0.0:80"));
      return http::Serve(listener, answer, {.limits = {.max_streams = 1}});
    });
    EXPECT_OK(sim.Run([&] {
      http::ClientOptions options{.max_connections_per_host = 4};
      if (http2) options.http2 = http::Http2::kAlways;
      http::Client client(options);
      LoadShedder shedder;
      auto call = [&] {
        return shedder.Run("work", [&] { return client.Get("http://upstream/").status(); });
      };
      const Tally load = Offer(400, absl::Seconds(2.5), call, absl::Seconds(1));
      EXPECT_GE(load.in_time, 100) << http2;
      EXPECT_GE(load.shed, 300) << http2;
      return absl::OkStatus();
    }));
  }
}

TEST(Overload, OfAResource) {
  Semaphore resource(4);
  ExpectUseful(100, [&] { return Hold(resource, absl::Milliseconds(40)); }, 2);
}

TEST(Overload, OfAResourceThatIsReachedLateAndHeldForVaryingTimes) {
  Semaphore resource(4);
  ExpectUseful(
      200,
      [&] {
        WEFT_RETURN_IF_ERROR(Sleep(absl::Milliseconds(30)));
        return Hold(resource, absl::Milliseconds(CurrentLoop().host().Random() % 41));
      },
      2);
}

TEST(Overload, IsNotABurstNorWorkThatIsMerelyLong) {
  ForSeeds(3, [](Simulation& sim) {
    return sim.Run([] {
      LoadShedder shedder;
      Semaphore resource(4);
      auto queue = [&] {
        return shedder.Run("queue", [&] { return Hold(resource, absl::Milliseconds(10)); });
      };
      EXPECT_EQ(Offer(4000, absl::Milliseconds(150), queue).shed, 0);
      EXPECT_LT(Offer(4000, absl::Seconds(1.5), queue).longest, absl::Milliseconds(700));
      EXPECT_OK(Sleep(absl::Seconds(1)));
      EXPECT_EQ(Offer(320, absl::Seconds(3), queue).shed, 0);
      auto poll = [&] {
        return shedder.Run("poll", [&] {
          WEFT_RETURN_IF_ERROR(Hold(resource, absl::Milliseconds(10)));
          return Sleep(absl::Seconds(30));
        });
      };
      EXPECT_EQ(Offer(200, absl::Seconds(3), poll).shed, 0);
      auto fan_out = [&] {
        return shedder.Run("fan out", [] {
          Semaphore own(1);
          auto part = [&] { return Hold(own, absl::Milliseconds(20)); };
          return All(part, part, part);
        });
      };
      EXPECT_EQ(Offer(500, absl::Seconds(2), fan_out).shed, 0);
      return absl::OkStatus();
    });
  });
}

TEST(Overload, HttpAnswers503WithoutCallingTheHandlerOrFloodingTheLog) {
  ForSeeds(2, [](Simulation& sim) {
    int calls = 0;
    int reports = 0;
    sim.AddHost(
        "web",
        [&] {
          Semaphore resource(1);
          auto work = [&](Request&, Response&) {
            return ++calls, Hold(resource, absl::Milliseconds(20));
          };
          http::Router router;
          router.Add("GET", "/work/{n}", work).Add("GET", "/exempt", work, {.shed_load = false});
          return ServeHttp(router,
                           {.limits = {.shed_load = true},
                            .serve = {.on_error = [&](const absl::Status&) { ++reports; }}});
        },
        {.loops = 2});
    return sim.Run([&] {
      http::Client client;
      auto get = [&](const std::string& path) {
        const http::Reply reply = *client.Get("http://web" + path);
        EXPECT_EQ(reply.headers.Get("Retry-After").has_value(), reply.status == 503);
        return reply.status == 200 ? absl::OkStatus() : absl::UnavailableError("");
      };
      const Tally load =
          Offer(200, absl::Seconds(3), [&] { return get(absl::StrCat("/work/", calls)); });
      EXPECT_GE(load.in_time, 135);
      EXPECT_GT(load.shed, 300);
      EXPECT_EQ(calls, load.served);
      EXPECT_THAT(reports, ::testing::AllOf(::testing::Ge(1), ::testing::Le(4)));
      EXPECT_EQ(Offer(100, absl::Seconds(2), [&] { return get("/exempt"); }).shed, 0);
      return absl::OkStatus();
    });
  });
}

TEST(MemoryBudget, StalledUploadsAreBoundedAndSmallRequestsStillPass) {
  ForSeeds(3, [](Simulation& sim) {
    sim.AddHost("web",
                [] {
                  auto size = [](Request& request, Response& response) -> absl::Status {
                    if (request.path() == "/ws") {
                      return http::AcceptWebSocket(request, response, [](http::WebSocket& socket) {
                        return socket.Receive().status();
                      });
                    }
                    WEFT_ASSIGN_OR_RETURN(const std::string body,
                                          request.path() == "/"
                                              ? request.ReadAll()
                                              : request.body().ReadToEnd(SIZE_MAX));
                    return response.Send(absl::StrCat(body.size()));
                  };
                  return ServeHttp(size, {.serve = {.on_error = [](const absl::Status&) {},
                                                    .memory_budget = 300 << 10}});
                },
                {.loops = 2});
    return sim.Run([] {
      const std::string large(200 << 10, 'x');
      http::Client client;
      auto post = [&](std::string_view path, std::string_view body) {
        return client
            .Fetch({.method = "POST", .url = absl::StrCat("http://web", path), .body = body})
            ->status;
      };
      EXPECT_EQ(post("/", large + large + large), 200);
      EXPECT_OK(
          ForEach(std::views::iota(0, 4), {}, [&](int) { EXPECT_EQ(post("/", large), 200); }));
      std::vector<net::TcpStream> stalled(2);
      for (net::TcpStream& stream : stalled) {
        stream = *net::TcpStream::Connect("web:80");
        EXPECT_OK(stream.WriteAll("POST / HTTP/1.1\r\nHost: h\r\nContent-Length: 999999\r\n\r\n" +
                                  large));
        EXPECT_OK(Sleep(absl::Seconds(1)));
      }
      EXPECT_EQ(post("/", large), 503);
      EXPECT_EQ(post("/stream", large), 503);
      EXPECT_EQ(post("/", large.substr(0, 10'000)), 200);
      http::ConnectWebSocket(client, {.url = "ws://web/ws"}, [&](http::WebSocket& socket) {
        EXPECT_OK(socket.Send(large));
        EXPECT_OK(socket.Receive());
        EXPECT_EQ(socket.close_code(), 1013);
        return absl::OkStatus();
      }).IgnoreError();
      stalled.clear();
      EXPECT_EQ(post("/", large), 200);
      return absl::OkStatus();
    });
  });
}

}  // namespace
}  // namespace weft::sim
