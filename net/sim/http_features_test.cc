// HTTP's optional parts, behind a reverse proxy, over a network that stalls, resets and loses
// hosts.

#include <array>
#include <cstdint>
#include <ranges>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "gtest/gtest.h"
#include "weft/coro/combine.h"
#include "weft/coro/fiber.h"
#include "weft/coro/patterns.h"
#include "weft/coro/per_loop.h"
#include "weft/coro/status.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/net/http/cookies.h"
#include "weft/net/http/events.h"
#include "weft/net/http/form.h"
#include "weft/net/http/gzip.h"
#include "weft/net/http/reverse_proxy.h"
#include "weft/net/http/server.h"
#include "weft/net/http/websocket_client.h"
#include "weft/net/sim/for_seeds.h"

namespace weft::sim {
namespace {

using http::Request;
using http::Response;
using http::WebSocket;

absl::Status ServeOnPort80(http::Handler handler) {
  WEFT_ASSIGN_OR_RETURN(auto listener, net::TcpListener::Bind("0.0.0.0:80"));
  return http::Serve(listener, handler, {.serve = {.on_error = [](const absl::Status&) {}}});
}

absl::Status Proxy() {
  WEFT_ASSIGN_OR_RETURN(const auto proxy, http::ReverseProxy::Create("http://origin"));
  return ServeOnPort80(proxy);
}

absl::Status Origin() {
  http::Router router;
  router.Use(http::Gzip());
  router.Add("POST", "/moved", [](Request&, Response& response) {
    return response.AddHeader("Location", "form"), response.SendError(307);
  });
  router.Add("POST", "/form", [](Request& request, Response& response) -> absl::Status {
    WEFT_ASSIGN_OR_RETURN(const http::Values form, http::ReadForm(request));
    WEFT_RETURN_IF_ERROR(response.SendInterim(103, {{"Link", "a"}}));
    return CallOn(1 - CurrentLoopIndex(), [&] {
      WEFT_RETURN_IF_ERROR(response.Write(form.Get("a").value_or("")));
      response.AddTrailer("Who", http::GetCookie(request.headers(), "who").value_or(""));
      return absl::OkStatus();
    });
  });
  router.Add("GET", "/events", [](Request&, Response& response) {
    return http::StreamEvents(response, [](http::EventStream& events) {
      WEFT_RETURN_IF_ERROR(events.Send({"1"}));
      WEFT_RETURN_IF_ERROR(Sleep(absl::Milliseconds(300)));
      return events.Send({"2"});
    });
  });
  router.Add("GET", "/ws", [](Request& request, Response& response) {
    return http::AcceptWebSocket(request, response, [](WebSocket& socket) -> absl::Status {
      for (;;) {
        WEFT_ASSIGN_OR_RETURN(const auto message, socket.Receive());
        if (!message) return absl::OkStatus();
        WEFT_RETURN_IF_ERROR(socket.Send(*message));
      }
    });
  });
  return ServeOnPort80(router);
}

// Each gives an error, or checks what it got.
absl::Status PostForm(http::Client& client, const std::string& text) {
  const std::string body =
      absl::StrCat("--B\r\nContent-Disposition: form-data; name=a\r\n\r\n", text, "\r\n--B--");
  WEFT_ASSIGN_OR_RETURN(
      const http::Reply reply,
      client.Fetch({.method = "POST",
                    .url = "http://proxy/moved",
                    .headers = {{"Content-Type", "multipart/form-data; boundary=B"},
                                {"Cookie", "who=me"},
                                {"Expect", "100-continue"}},
                    .body = body}));
  if (reply.status >= 500 || reply.status == 408) return absl::UnavailableError(reply.body);
  EXPECT_TRUE(reply.body == text) << reply.status;
  EXPECT_EQ(reply.trailers.Get("Who"), "me");
  return absl::OkStatus();
}

absl::Status ReadEvents(http::Client& client, const std::string&) {
  WEFT_ASSIGN_OR_RETURN(const http::Reply reply, client.Get("http://proxy/events"));
  if (reply.status >= 500 || reply.status == 408) return absl::UnavailableError(reply.body);
  EXPECT_EQ(reply.body, "data: 1\n\ndata: 2\n\n");
  return absl::OkStatus();
}

absl::Status Converse(http::Client& client, const std::string& text) {
  return http::ConnectWebSocket(
      client, {.url = "ws://proxy/ws"}, [&](WebSocket& socket) -> absl::Status {
        // The second pause is long enough for pings.
        for (const absl::Duration pause :
             {absl::Milliseconds(150), absl::Seconds(100), absl::ZeroDuration()}) {
          WEFT_RETURN_IF_ERROR(socket.SendBinary(text));
          WEFT_ASSIGN_OR_RETURN(const auto message, socket.Receive());
          if (!message) return absl::UnavailableError("closed early");
          EXPECT_TRUE(message->data == text);
          WEFT_RETURN_IF_ERROR(Sleep(pause));
        }
        return absl::OkStatus();
      });
}

TEST(HttpFeatures, AreRightOrAnErrorUnderFaultsAndAllWorkAfterwards) {
  ForSeeds(testing::kSanitized ? 20 : 150, [](Simulation& sim) {
    sim.AddHost("origin", Origin, {.loops = 2});
    sim.AddHost("proxy", Proxy, {.loops = 2});
    auto disturb = [&] {
      for (int i = 0; i < 3; ++i) {
        WEFT_RETURN_IF_ERROR(
            Sleep(absl::Milliseconds(sim.Random(2) == 0 ? sim.Random(30) : sim.Random(300))));
        const char* const other = sim.Random(2) == 0 ? "test" : "origin";
        const uint64_t fault = sim.Random(3);
        if (fault == 0) sim.ResetConnections("proxy", other);
        if (fault == 1) sim.Restart(sim.Random(2) == 0 ? "proxy" : "origin");
        if (fault != 2) continue;
        sim.Partition("proxy", other);
        WEFT_RETURN_IF_ERROR(Sleep(absl::Seconds(sim.Random(100))));
        sim.Heal("proxy", other);
      }
      return absl::OkStatus();
    };
    return sim.Run([&] {
      http::Client client(
          {.max_connections_per_host = 4, .max_redirects = 1, .decoder = http::GzipDecoder()});
      auto round = [&](bool must_work) {
        return ForEach(std::views::iota(0, 6), {}, [&](int i) {
          const absl::Status status = std::array{PostForm, ReadEvents, Converse}[i % 3](
              client, testing::Pattern(sim.Random(100'000)));
          return must_work ? status : absl::OkStatus();
        });
      };
      WEFT_RETURN_IF_ERROR(Sleep(absl::Seconds(1)));
      WEFT_RETURN_IF_ERROR(All(disturb, [&] { return round(false); }));
      WEFT_RETURN_IF_ERROR(Sleep(absl::Minutes(5)));
      return round(true);
    });
  });
}

// Runs `server` and `client` on the two ends of a WebSocket.
void OnOneSocket(absl::FunctionRef<absl::Status(WebSocket&)> server,
                 absl::FunctionRef<absl::Status(WebSocket&)> client) {
  ForSeeds(3, [&](Simulation& sim) {
    sim.AddHost("web", [&] {
      return ServeOnPort80([&](Request& request, Response& response) {
        return http::AcceptWebSocket(request, response, server);
      });
    });
    return sim.Run([&] {
      WEFT_RETURN_IF_ERROR(Sleep(absl::Seconds(1)));
      http::Client pool;
      WEFT_RETURN_IF_ERROR(http::ConnectWebSocket(pool, {.url = "ws://web"}, client));
      return Sleep(absl::Minutes(10));
    });
  });
}

absl::Status TakeSlowly(WebSocket& socket, int count, absl::Duration pause) {
  int taken = 0;
  while (socket.Receive().value_or(std::nullopt) && Sleep(pause).ok()) ++taken;
  EXPECT_EQ(taken, count);
  return absl::OkStatus();
}

TEST(HttpFeatures, AWebSocketKeepsEveryMessageForASlowReader) {
  for (const absl::Duration pause : {absl::Milliseconds(50), absl::Milliseconds(200)}) {
    OnOneSocket([&](WebSocket& socket) { return TakeSlowly(socket, 2000, pause); },
                [](WebSocket& socket) {
                  for (int i = 0; i < 2000; ++i) WEFT_RETURN_IF_ERROR(socket.Send("a"));
                  return absl::OkStatus();
                });
  }
  auto ends_with_much = [](WebSocket& socket) {
    for (int i = 0; i < 8; ++i) WEFT_RETURN_IF_ERROR(socket.SendBinary(std::string(1 << 20, 'x')));
    return absl::OkStatus();
  };
  OnOneSocket(ends_with_much, [](WebSocket& socket) {
    return Sleep(absl::Seconds(10)).IgnoreError(), TakeSlowly(socket, 8, absl::Seconds(2));
  });
}

TEST(HttpFeatures, AWebSocketKeepsEveryMessageForAFunctionThatBeginsLate) {
  auto late = [](int count) {
    return [count](WebSocket& socket) {
      EXPECT_OK(Sleep(absl::Seconds(20)));
      return TakeSlowly(socket, count, {});
    };
  };
  // Far more than the inbox holds.
  OnOneSocket(late(3000), [](WebSocket& socket) {
    for (int i = 0; i < 3000; ++i) WEFT_RETURN_IF_ERROR(socket.Send(std::string(1000, 'a')));
    return Sleep(absl::Minutes(1));
  });
  // The peer has closed long before.
  OnOneSocket(late(1), [](WebSocket& socket) { return socket.Send("a"); });
  auto acknowledge_late = [](WebSocket& socket) {
    EXPECT_OK(Sleep(absl::Seconds(20)));
    EXPECT_OK(socket.Send("hello"));
    int taken = 0;
    while (socket.Receive().value_or(std::nullopt)) {
      ++taken;
      if (!socket.Send("thanks").ok()) break;
    }
    EXPECT_EQ(taken, 3);
    return absl::OkStatus();
  };
  OnOneSocket(acknowledge_late, [](WebSocket& socket) {
    for (int i = 0; i < 3; ++i) WEFT_RETURN_IF_ERROR(socket.Send("a"));
    return absl::OkStatus();
  });
}

TEST(HttpFeatures, AWebSocketsHangUpIsNoticedBehindAFullInbox) {
  auto never_receives = [](WebSocket&) {
    const Timeout timeout(absl::Minutes(1));
    EXPECT_TRUE(absl::IsCancelled(testing::Forever()));
    return absl::OkStatus();
  };
  OnOneSocket(never_receives, [](WebSocket& socket) {
    for (int i = 0; i < 1030; ++i) WEFT_RETURN_IF_ERROR(socket.Send(std::string(1000, 'a')));
    return absl::OkStatus();
  });
}

TEST(HttpFeatures, AWebSocketThatOnlySendsOutlivesHeartbeats) {
  for (const bool discards : {false, true}) {
    auto server = [&](WebSocket& socket) {
      if (discards) WEFT_RETURN_IF_ERROR(socket.DiscardInput());
      return testing::Forever();
    };
    OnOneSocket(server, [&](WebSocket& socket) {
      for (int i = 0; i < 3000; ++i) {
        WEFT_RETURN_IF_ERROR(socket.Send(std::string(discards ? 1000 : 10, 'a')));
        WEFT_RETURN_IF_ERROR(Sleep(absl::Milliseconds(100)));
      }
      WEFT_RETURN_IF_ERROR(socket.Close(4000));
      EXPECT_OK(socket.Receive());
      EXPECT_EQ(socket.close_code(), 4000);
      return absl::OkStatus();
    });
  }
}

}  // namespace
}  // namespace weft::sim
