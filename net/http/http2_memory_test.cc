// What HTTP/2 clients can make a server hold, under ServeOptions::memory_budget.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <ranges>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/strings/numbers.h"
#include "absl/time/time.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "weft/coro/cancel.h"
#include "weft/coro/combine.h"
#include "weft/coro/fiber.h"
#include "weft/coro/patterns.h"
#include "weft/coro/status.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/net/http/http2_testing.h"
#include "weft/net/http/router.h"
#include "weft/net/memory_claim.h"
#include "weft/net/sim/simulation.h"

namespace weft::http {
namespace {

constexpr size_t kMiB = size_t{1} << 20;

class Http2MemoryTest : public ::testing::Test {
 protected:
  static constexpr size_t kBudget = 8 * kMiB;

  Http2MemoryTest() {
    options_.serve.memory_budget = kBudget;
    options_.serve.on_error = [this](const absl::Status& error) {
      logged_.emplace_back(error.message());
    };
    // A reply of 256 KiB, made after a pause of that many milliseconds.
    router_.Add("GET", "/make/{pause}", [this](Request& request, Response& response) {
      int pause = 0;
      EXPECT_TRUE(absl::SimpleAtoi(request.parameter("pause"), &pause));
      if (pause > 0) WEFT_RETURN_IF_ERROR(Sleep(absl::Milliseconds(pause)));
      const std::string body(kMiB / 4, 'x');
      held_ += body.size();
      most_held_ = std::max(most_held_, held_);
      const absl::Cleanup release = [&] { held_ -= body.size(); };
      return response.Send(body);
    });
    router_.Add("POST", "/", Describe);
    router_.Add("POST", "/deaf", [](Request& request, Response&) -> absl::Status {
      WEFT_RETURN_IF_ERROR(Sleep(absl::Seconds(5)));
      return request.ReadAll().status();
    });
    router_.Add("POST", "/sink", [](Request& request, Response&) -> absl::Status {
      std::string buffer(64 << 10, '\0');
      for (;;) WEFT_RETURN_IF_ERROR(request.Read(buffer).status());
    });
    router_.Add("POST", "/tires", [](Request& request, Response&) -> absl::Status {
      std::string buffer(64 << 10, '\0');
      for (size_t got = 0; got < 2 * buffer.size();) {
        WEFT_ASSIGN_OR_RETURN(const size_t size, request.Read(buffer));
        got += size;
      }
      return testing::Forever();
    });
    // It succeeds only if none of the budget is in use: the first claim takes the overdraft.
    router_.Add("GET", "/all", [](Request&, Response&) {
      net::MemoryClaim overdraft;
      net::MemoryClaim all;
      WEFT_RETURN_IF_ERROR(overdraft.TryGrow(2 * kBudget));
      return all.TryGrow(kBudget);
    });
  }

  // Whatever `body` does, it must leave nothing counted once its clients have gone.
  void Run(absl::FunctionRef<void(Client&)> body) {
    auto run = [&](Client& client, sim::Simulation&) {
      body(client);
      EXPECT_OK(Sleep(absl::Seconds(6)));
      EXPECT_EQ(Client().Get("http://server/all")->status, 200);
    };
    WithHttp2Server(router_, options_, run, 1);
  }

  // Clients that each ask for `path` a hundred times, and read nothing.
  static std::vector<RawPeer> Stall(int clients, std::string_view path) {
    std::vector<RawPeer> peers;
    for (int i = 0; i < clients; ++i) {
      RawPeer& peer = peers.emplace_back(RawPeer::Connect());
      for (uint32_t id = 1; id < 200; id += 2) peer.Send(Ask(id, "GET", path));
    }
    return peers;
  }

  static void ExpectOthersToBeServed(Client& client) {
    const std::string body(kMiB / 4, 'b');
    EXPECT_OK(ForEach(std::views::iota(0, 2), {}, [&](int) {
      EXPECT_EQ(client.Get("http://server/make/0")->body.size(), kMiB / 4);
    }));
    EXPECT_EQ(client.Fetch({.method = "POST", .url = kServer, .body = body})->status, 200);
  }

  Router router_;
  ServerOptions options_;
  std::vector<std::string> logged_;
  size_t held_ = 0;
  size_t most_held_ = 0;
};

TEST_F(Http2MemoryTest, WindowsGrowOnlyWithRoomInTheBudget) {
  Run([](Client&) {
    size_t sent = 0;
    auto upload = [&](int) {
      auto source = [&](std::span<char> buffer) {
        sent += buffer.size();
        return buffer.size();
      };
      const Timeout timeout(absl::Seconds(5));
      Client({.http2 = Http2::kAlways})
          .Fetch({.method = "POST",
                  .url = "http://server/tires",
                  .body_source = source,
                  .body_length = 15 * kMiB})
          .IgnoreError();
    };
    EXPECT_OK(ForEach(std::views::iota(0, 20), {.limit = 20}, upload));
    // Each has had 128 KiB read, and has a first window and a buffer of its own.
    EXPECT_LE(sent, kBudget / 4 + 20 * (kMiB / 3));
  });
}

TEST_F(Http2MemoryTest, UploadsThatPauseGiveTheirWindowsBack) {
  Run([](Client& client) {
    auto upload = [&] {
      size_t sent = 0;
      auto source = [&](std::span<char> buffer) -> absl::StatusOr<size_t> {
        if (sent >= kMiB / 4) return testing::Forever();
        sent += buffer.size();
        return buffer.size();
      };
      return client.Fetch({.method = "POST", .url = "http://server/sink", .body_source = source})
          .status();
    };
    EXPECT_OK(Race(upload, [] {
      EXPECT_OK(Sleep(absl::Milliseconds(500)));
      EXPECT_EQ(Client().Get("http://server/all")->status, 503);
      EXPECT_OK(Sleep(absl::Seconds(3)));
      EXPECT_EQ(Client().Get("http://server/all")->status, 200);
    }));
  });
}

TEST_F(Http2MemoryTest, LargeHeadersCount) {
  Run([](Client& client) {
    const Headers large = {{"X", std::string(30'000, 'x')}};
    std::map<int, int> statuses;
    Client second({.http2 = Http2::kAlways});
    EXPECT_OK(ForEach(std::views::iota(0, 400), {.limit = 400}, [&](int i) {
      Client& from = i % 2 == 0 ? client : second;
      ++statuses[from.Fetch({.method = "POST", .url = "http://server/deaf", .headers = large})
                     ->status];
    }));
    EXPECT_LT(statuses[200] * 30'000, kBudget);
    EXPECT_EQ(statuses[200] + statuses[503], 400);
  });
}

TEST_F(Http2MemoryTest, AClientThatOnlyTricklesMakesWayToo) {
  const std::string piece(kMiB / 4, 'p');
  router_.Add("GET", "/stream", [&](Request&, Response& response) -> absl::Status {
    WEFT_RETURN_IF_ERROR(response.Write("begun"));
    WEFT_RETURN_IF_ERROR(Sleep(absl::Milliseconds(100)));
    for (;;) WEFT_RETURN_IF_ERROR(response.Write(piece));
  });
  Run([](Client& client) {
    std::vector<RawPeer> peers = Stall(1, "/stream");
    for (int i = 0; i < 50; ++i) {
      for (const uint32_t id : {0, 1}) peers[0].Send({NGHTTP2_WINDOW_UPDATE, 0, id, Word(1000)});
      EXPECT_OK(Sleep(absl::Milliseconds(100)));
    }
    ExpectOthersToBeServed(client);
  });
  EXPECT_THAT(logged_, ::testing::Contains(HasSubstr("it reads too slowly")));
}

TEST_F(Http2MemoryTest, UnreadInputPastTheBudgetRefusesTheNewestUploads) {
  Run([&](Client& client) {
    std::map<int, std::vector<int>> by_status;
    auto hog = [&] {
      const std::string body(60'000, 'x');
      Client own({.http2 = Http2::kAlways});
      return ForEach(std::views::iota(0, 200), {.limit = 200}, [&](int i) {
        WEFT_RETURN_IF_ERROR(Sleep(absl::Milliseconds(5) * i));
        const auto reply = own.Fetch({.method = "POST", .url = "http://server/deaf", .body = body});
        if (reply.ok()) by_status[reply->status].push_back(i);
        return reply.status();
      });
    };
    EXPECT_OK(All(hog, [&] {
      EXPECT_OK(Sleep(absl::Seconds(2)));
      ExpectOthersToBeServed(client);
    }));
    EXPECT_THAT(by_status[200].size() * 60'000,
                ::testing::AllOf(::testing::Gt(kBudget / 2), ::testing::Lt(kBudget)));
    EXPECT_EQ(by_status[200].size() + by_status[503].size(), 200);
    EXPECT_LT(std::ranges::max(by_status[200]), std::ranges::min(by_status[503]));
    EXPECT_THAT(logged_, ::testing::Each(HasSubstr("memory_budget")));
  });
}

TEST_F(Http2MemoryTest, ClientsThatStopReadingAreHeldBackAndThenRefused) {
  Run([&](Client& client) {
    std::vector<RawPeer> peers = Stall(3, "/make/0");
    EXPECT_OK(Sleep(absl::Milliseconds(500)));
    ExpectOthersToBeServed(client);
    EXPECT_OK(Sleep(absl::Seconds(3)));
    EXPECT_THAT(logged_, ::testing::Contains(HasSubstr("its requests were refused")));
    int refused = 0;
    for (int i = 0; i < 100; ++i) {
      const Timeout timeout(absl::Seconds(1));
      if (peers[0].Await(NGHTTP2_HEADERS).payload.starts_with(":status: 503")) ++refused;
    }
    EXPECT_GE(refused, 70);
  });
  EXPECT_LE(most_held_, kBudget + 2 * kMiB);
}

TEST_F(Http2MemoryTest, RepliesThatAreMadeLaterAreRefusedAndStalledOnesMakeWay) {
  Run([&](Client& client) {
    const std::vector<RawPeer> peers = Stall(6, "/make/100");
    EXPECT_OK(Sleep(absl::Seconds(3)));
    ExpectOthersToBeServed(client);
  });
  EXPECT_LE(most_held_, kBudget + 4 * kMiB);
}

TEST_F(Http2MemoryTest, AClientThatReadsGetsEverythingHoweverMuchItAsksFor) {
  Run([](Client& client) {
    EXPECT_OK(ForEach(std::views::iota(0, 100), {.limit = 100}, [&](int) {
      EXPECT_EQ(client.Get("http://server/make/0")->body.size(), kMiB / 4);
    }));
  });
  EXPECT_LE(most_held_, kBudget);
  EXPECT_THAT(logged_, IsEmpty());
}

TEST_F(Http2MemoryTest, OneReplyOfAnySizeIsFreeOnEachConnection) {
  const std::string shared(kBudget + kMiB, 's');
  router_.Add("GET", "/shared",
              [&](Request&, Response& response) { return response.Send(shared); });
  Run([&](Client&) {
    EXPECT_OK(ForEach(std::views::iota(0, 3), {}, [&](int) {
      Client own({.http2 = Http2::kAlways});
      return own.Send({.url = "http://server/shared"}, [&](IncomingReply& reply) {
        EXPECT_OK(Sleep(absl::Seconds(5)));
        EXPECT_EQ(Client().Get("http://server/all")->status, 200);
        EXPECT_EQ(own.Get("http://server/make/0")->status, 200);
        EXPECT_EQ(reply.body().ReadToEnd(shared.size())->size(), shared.size());
        return absl::OkStatus();
      });
    }));
  });
}

}  // namespace
}  // namespace weft::http
