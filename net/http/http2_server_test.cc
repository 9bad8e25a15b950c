// The HTTP/2 server, in simulations, so times are exact.

#include <cstddef>
#include <cstdint>
#include <map>
#include <ranges>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "weft/coro/cancel.h"
#include "weft/coro/combine.h"
#include "weft/coro/event.h"
#include "weft/coro/fiber.h"
#include "weft/coro/patterns.h"
#include "weft/coro/runtime.h"
#include "weft/coro/scope.h"
#include "weft/coro/semaphore.h"
#include "weft/coro/stats.h"
#include "weft/coro/status.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/loop/instant.h"
#include "weft/loop/testing/process_state.h"
#include "weft/net/http/http2_testing.h"
#include "weft/net/http/router.h"
#include "weft/net/sim/simulation.h"

namespace weft::http {
namespace {

using sim::Simulation;
using testing::Forever;

ServerOptions Quiet() {
  return {.serve = {.on_error = [](const absl::Status&) {}}};
}

TEST(Http2ServerTest, AHandlerSeesWhatItWouldInHttp1) {
  auto describe = [](Request& request, Response& response) {
    response.AddHeader("Keep-Alive", "timeout=5");
    response.AddHeader("X-Mixed-Case", " padded ");
    return response.Send(absl::StrCat(request.version(), " ", request.target(), " ",
                                      request.content_length().value_or(9), "\n",
                                      request.headers().text()));
  };
  WithHttp2Server(describe, {}, [](Client& client, Simulation&) {
    RawPeer peer = RawPeer::Connect();
    peer.Send(Ask(1, "GET", "/p?q", {{"cookie", "a=1"}, {"host", "other"}, {"cookie", "b=2"}}));
    const std::string head = peer.Await(NGHTTP2_HEADERS).payload;
    EXPECT_THAT(head, StartsWith(":status: 200\ncontent-length: 43\ndate: "));
    EXPECT_THAT(head, EndsWith(" GMT\nx-mixed-case: padded\n"));
    EXPECT_EQ(peer.Await(NGHTTP2_DATA).payload, "HTTP/2.0 /p?q 0\nhost: h\r\ncookie: a=1; b=2\r\n");
    EXPECT_THAT(client.Get(kServer)->body, StartsWith("HTTP/2.0 / 0\nhost: server"));
    EXPECT_THAT(Client().Get(kServer)->body, StartsWith("HTTP/1.1 / 0\nHost: server"));
  });
}

TEST(Http2ServerTest, BodiesAndTrailersGoBothWaysAtOnce) {
  auto echo = [](Request& request, Response& response) {
    WEFT_RETURN_IF_ERROR(response.SendInterim(103, {{"Link", "</a>"}}));
    WEFT_RETURN_IF_ERROR(Pump(request, response));
    response.AddTrailer("Sum", request.trailers().Get("Sum").value_or("none"));
    return absl::OkStatus();
  };
  WithHttp2Server(echo, {}, [](Client& client, Simulation&) {
    const Headers trailers = {{"Sum", "7"}};
    EXPECT_OK(ForEach(std::vector{0, 1, 16384, 65535, 65536, 1'500'000}, {}, [&](size_t size) {
      const std::string body = testing::Pattern(size);
      std::string link;
      const auto reply = client.Fetch(
          {.method = "PUT",
           .url = kServer,
           .body = body,
           .trailers = &trailers,
           .on_interim = [&](int, const Headers& hints) { link = *hints.Get("Link"); }});
      ASSERT_OK(reply);
      EXPECT_TRUE(reply->body == body) << size;
      EXPECT_EQ(reply->trailers.Get("Sum"), "7");
      EXPECT_EQ(link, "</a>");
    }));
  });
}

TEST(Http2ServerTest, RepliesWithoutBodiesEndAtTheirHead) {
  int ended = 0;
  auto handler = [&](Request& request, Response& response) -> absl::Status {
    if (request.path() == "/empty") {
      response.SetStatus(204);
      return response.Send("dropped");
    }
    if (request.path() == "/") return response.Send("hello");
    const absl::Cleanup count = [&] { ++ended; };
    WEFT_RETURN_IF_ERROR(response.Write("an endless stream"));
    return Forever();
  };
  WithHttp2Server(handler, {}, [&](Client& client, Simulation&) {
    const auto head = client.Fetch({.method = "HEAD", .url = kServer});
    EXPECT_EQ(head->declared_length, 5);
    EXPECT_EQ(head->body + client.Get("http://server/empty")->body, "");
    ended = 0;
    EXPECT_OK(client.Fetch({.method = "HEAD", .url = "http://server/stream"}));
    EXPECT_OK(Sleep(absl::Milliseconds(200)));
    EXPECT_EQ(ended, 1);
  });
}

TEST(Http2ServerTest, AFailureOrARefusalEndsOnlyItsOwnStream) {
  Router router;
  router.Add("POST", "/", Describe, {.max_body_size = 100'000});
  router.Add("GET", "/throw",
             [](Request&, Response&) -> absl::Status { throw std::runtime_error("thrown"); });
  router.Add("GET", "/half", [](Request&, Response& response) {
    WEFT_RETURN_IF_ERROR(response.Write("half"));
    WEFT_RETURN_IF_ERROR(Sleep(absl::Milliseconds(10)));
    return absl::InternalError("failed");
  });
  router.Add("GET", "/late", [](Request&, Response& response) {
    const Timeout timeout(absl::Seconds(1));
    Forever().IgnoreError();
    return response.Send(std::string(200'000, 'f'));
  });
  WithHttp2Server(router, Quiet(), [](Client& client, Simulation& sim) {
    const std::string large(300'000, 'x');
    EXPECT_EQ(client.Get("http://server/throw")->status, 500);
    EXPECT_THAT(client.Get("http://server/half").status().message(),
                HasSubstr("reset with INTERNAL_ERROR"));
    EXPECT_EQ(client.Get("http://server/late")->body.size(), 200'000);
    EXPECT_EQ(client.Fetch({.method = "POST", .url = kServer, .body = large})->status, 413);
    auto endless = [](std::span<char> buffer) { return buffer.size(); };
    EXPECT_EQ(client.Fetch({.method = "POST", .url = kServer, .body_source = endless})->status,
              413);
    EXPECT_EQ(client.Fetch({.url = kServer, .headers = {{"X", large.substr(0, 40'000)}}})->status,
              431);
    EXPECT_EQ(client
                  .Fetch({.method = "POST",
                          .url = kServer,
                          .headers = {{"Expect", "100-continue"}},
                          .body = "b"})
                  ->body,
              "POST /  - b");
    EXPECT_EQ(sim.OpenSockets("test"), 1);
  });
}

TEST(Http2ServerTest, AResetOrALostConnectionCancelsAHandlerUnlessItsReplyIsWhole) {
  std::vector<std::string> log;
  auto handler = [&](Request& request, Response& response) {
    if (request.path() == "/whole") WEFT_RETURN_IF_ERROR(response.Send("done"));
    log.push_back(
        absl::StrCat(request.path(), Sleep(absl::Seconds(1)).ok() ? " ended" : " cancelled"));
    return absl::OkStatus();
  };
  WithHttp2Server(handler, {}, [&](Client& client, Simulation&) {
    log.clear();
    {
      const Timeout timeout(absl::Milliseconds(100));
      EXPECT_TRUE(absl::IsDeadlineExceeded(client.Get("http://server/reset").status()));
    }
    {
      RawPeer peer = RawPeer::Connect();
      peer.Send(Ask(1, "GET", "/lost"));
      peer.Send(Ask(3, "GET", "/whole"));
      EXPECT_EQ(peer.Await(NGHTTP2_DATA).payload, "done");
      EXPECT_OK(Sleep(absl::Milliseconds(50)));
    }
    EXPECT_OK(Sleep(absl::Seconds(2)));
    EXPECT_THAT(log, ElementsAre("/reset cancelled", "/lost cancelled", "/whole ended"));
  });
}

TEST(Http2ServerTest, AStalledStreamHoldsLittleAndBlocksNoOther) {
  size_t written = 0;
  Router router;
  router.Add("POST", "/deaf", [](Request&, Response&) { return Forever(); });
  router.Add("POST", "/", Describe);
  router.Add("GET", "/flood", [&](Request&, Response& response) -> absl::Status {
    for (written = 0;; written += 1000)
      WEFT_RETURN_IF_ERROR(response.Write(std::string(1000, 'x')));
  });
  WithHttp2Server(router, {}, [&](Client& client, Simulation& sim) {
    size_t uploaded = 0;
    auto source = [&](std::span<char> buffer) {
      uploaded += buffer.size();
      return buffer.size();
    };
    EXPECT_OK(Race(
        [&] {
          return client
              .Fetch({.method = "POST", .url = "http://server/deaf", .body_source = source})
              .status();
        },
        [&] {
          return client.Send({.url = "http://server/flood"},
                             [](IncomingReply&) { return Forever(); });
        },
        [&] {
          WEFT_RETURN_IF_ERROR(Sleep(absl::Seconds(5)));
          const std::string large(2'000'000, 'x');
          EXPECT_EQ(client.Fetch({.method = "POST", .url = kServer, .body = large})->body.size(),
                    large.size() + 10);
          EXPECT_EQ(sim.OpenSockets("test"), 1);
          return absl::OkStatus();
        }));
    EXPECT_LE(uploaded, 128 << 10);
    EXPECT_LE(written, (256 + 32) << 10);
  });
}

TEST(Http2ServerTest, AWindowGrowsForAHandlerThatKeepsUp) {
  auto drain = [](Request& request, Response&) {
    for (std::string buffer(16384, '\0'); request.Read(buffer).value_or(0) > 0;) {
    }
    return absl::OkStatus();
  };
  WithHttp2Server(
      drain, {},
      [](Client&, Simulation&) {
        RawPeer peer = RawPeer::Connect();
        peer.Send(Ask(1, "POST", "/"));
        int64_t window = 65'535;
        for (int64_t sent = 0; window < 8 << 20 && sent < 8 << 20;) {
          for (int frames = 0; window >= 16384 && frames < 200;
               ++frames, window -= 16384, sent += 16384)
            peer.Send({NGHTTP2_DATA, 0, 1, std::string(16384, 'x')});
          const Timeout round_trip(absl::Milliseconds(50));
          for (Frame update; (update = peer.Await(NGHTTP2_WINDOW_UPDATE)).type != 255;)
            window += update.stream == 1 ? update.WordAt(0) : 0;
        }
        EXPECT_GE(window, 8 << 20);
        EXPECT_LE(window, 16 << 20);
      },
      1);
}

TEST(Http2ServerTest, AStreamCannotBeUsedAgainButItsLateFramesAreForgiven) {
  WithHttp2Server(Hello, {}, [](Client&, Simulation&) {
    RawPeer peer = RawPeer::Connect();
    peer.Send(Ask(1, "POST", "/"));
    EXPECT_EQ(peer.Await(NGHTTP2_RST_STREAM).WordAt(0), NGHTTP2_NO_ERROR);
    peer.Send({NGHTTP2_DATA, 0, 1, "late"});
    peer.Send(Head(1, {{"late", "trailer"}}, true));
    EXPECT_OK(Sleep(absl::Seconds(20)));
    peer.Send(Ask(3, "GET", "/"));
    EXPECT_EQ(peer.Await(NGHTTP2_DATA).payload, "hello");
    peer.Send(Ask(3, "GET", "/"));
    EXPECT_EQ(peer.Await(NGHTTP2_GOAWAY).WordAt(4), NGHTTP2_STREAM_CLOSED);
  });
}

TEST(Http2ServerTest, AnOverloadIsShedAsInHttp1) {
  Semaphore scarce(1);
  auto handler = [&](Request&, Response&) {
    WEFT_RETURN_IF_ERROR(scarce.Acquire());
    const absl::Cleanup release = [&] { scarce.Release(); };
    return Sleep(absl::Milliseconds(10));
  };
  WithHttp2Server(
      handler, {.limits = {.shed_load = true}, .serve = Quiet().serve},
      [](Client& client, Simulation&) {
        std::map<int, int> in_time;
        EXPECT_OK(WithScope([&](Scope& scope) {
          for (int i = 0; i < 3000 && Sleep(absl::Milliseconds(2)).ok(); ++i) {
            EXPECT_OK(scope.Spawn([&, i] {
              const Timeout timeout(absl::Milliseconds(250));
              if (const auto reply = client.Get(kServer); i >= 1000)
                ++in_time[reply.ok() ? reply->status : 0];
            }));
          }
        }));
        EXPECT_GE(in_time[200], 360);
        EXPECT_EQ(in_time[200] + in_time[503], 2000);
      },
      1);
}

TEST(Http2ServerTest, EachTimeoutApplies) {
  Router router;
  router.Add("POST", "/", Describe);
  router.Add("GET", "/",
             [](Request&, Response& response) { return response.Send(std::string(70'000, 'x')); });
  router.Add("GET", "/forever", [](Request&, Response&) { return Forever(); });
  router.Add("GET", "/bounded", [](Request&, Response&) { return Forever(); },
             {.handler_timeout = absl::Seconds(3)});
  WithHttp2Server(router, Quiet(), [](Client&, Simulation&) {
    auto after = [](const Frame& sent, uint8_t type) {
      RawPeer peer = RawPeer::Connect();
      peer.Await(NGHTTP2_SETTINGS);
      peer.Send(sent);
      const Instant start = Now();
      const Frame frame = peer.Await(type);
      return absl::StrCat(
          absl::ToInt64Seconds(Now() - start + absl::Milliseconds(100)), " s ",
          type == NGHTTP2_HEADERS ? frame.payload.substr(9, 3) : absl::StrCat(frame.type));
    };
    EXPECT_EQ(after({NGHTTP2_PING, 0, 0, "12345678"}, NGHTTP2_GOAWAY), "60 s 7");
    EXPECT_EQ(after({NGHTTP2_HEADERS, 0, 1}, NGHTTP2_GOAWAY), "10 s 7");
    EXPECT_EQ(after(Ask(1, "POST", "/"), NGHTTP2_HEADERS), "30 s 408");
    EXPECT_EQ(after(Ask(1, "GET", "/bounded"), NGHTTP2_HEADERS), "3 s 504");
    EXPECT_EQ(after(Ask(1, "GET", "/"), NGHTTP2_RST_STREAM), "120 s 3");
    EXPECT_EQ(after(Ask(1, "GET", "/forever"), NGHTTP2_GOAWAY),
              "180 s 255");  // It answers no PING.
  });
}

TEST(Http2ServerTest, AnIdleConnectionHasNoFiber) {
  const Runtime* runtime = nullptr;
  auto handler = [&](Request&, Response& response) {
    runtime = &Runtime::Current();
    return response.Send("hello");
  };
  WithHttp2Server(handler, {}, [&](Client&, Simulation& sim) {
    auto fibers_once_idle = [&] {
      Sleep(absl::Seconds(5)).IgnoreError();
      size_t count = 0;
      for (const auto& loop : StatsOf(*runtime).loops) count += loop.fibers.alive;
      return count;
    };
    EXPECT_OK(Client().Get(kServer));
    const size_t before = fibers_once_idle();
    RawPeer peer = RawPeer::Connect();
    for (const uint32_t id : {1, 3, 5}) {
      peer.Send(Ask(id, "GET", "/"));
      EXPECT_EQ(peer.Await(NGHTTP2_DATA).payload, "hello");
      EXPECT_EQ(fibers_once_idle(), before);
    }
    EXPECT_EQ(sim.OpenSockets("server"), 2);
  });
}

TEST(Http2ServerTest, ADrainLosesNoRequestAndRepeatsNone) {
  sim::ForSeeds(testing::kSanitized ? 10 : 60, [](Simulation& sim) {
    std::map<std::string, int> served;
    const CancelHandle stop;
    auto handler = [&](Request& request, Response& response) -> absl::Status {
      WEFT_ASSIGN_OR_RETURN(const std::string id, request.ReadAll());
      ++served[id];
      WEFT_RETURN_IF_ERROR(Sleep(absl::Microseconds(sim.Random(3000))));
      return response.Send(id);
    };
    // The second server takes over the port, as one that shares it would.
    sim.AddHost("server", [&] {
      auto serve = [&] {
        net::TcpListener listener = *net::TcpListener::Bind("0.0.0.0:80");
        return Serve(listener, handler);
      };
      return All(
          [&] {
            const CancelOn block(stop);
            return serve();
          },
          [&] {
            {
              const CancelOn block(stop);
              Forever().IgnoreError();
            }
            WEFT_RETURN_IF_ERROR(Sleep(absl::Microseconds(50)));
            return serve();
          });
    });
    WEFT_RETURN_IF_ERROR(sim.Run([&] {
      Client client({.http2 = Http2::kAlways});
      const uint64_t last = 20 + sim.Random(60);
      return ForEach(std::views::iota(0U, 120U), {}, [&](uint64_t i) -> absl::Status {
        if (i == last) stop.Cancel();
        const std::string id = absl::StrCat(i);
        WEFT_ASSIGN_OR_RETURN(const Reply reply,
                              client.Fetch({.method = "POST", .url = kServer, .body = id}));
        EXPECT_EQ(reply.body, id);
        return absl::OkStatus();
      });
    }));
    for (const auto& [id, count] : served) EXPECT_EQ(count, 1) << id;
    return absl::OkStatus();
  });
}

TEST(Http2ServerTest, ItCanBeTurnedOff) {
  WithHttp2Server(Hello, {.http2 = false}, [](Client& client, Simulation&) {
    EXPECT_THAT(client.Get(kServer).status().message(), HasSubstr("did not answer in HTTP/2"));
  });
}

TEST(Http2ServerTest, AStreamOverTheLimitIsRefusedAlone) {
  auto slow = [](Request&, Response&) { return Sleep(absl::Seconds(1)); };
  WithHttp2Server(slow, {.limits = {.max_streams = 2}}, [](Client&, Simulation&) {
    RawPeer peer = RawPeer::Connect();
    EXPECT_THAT(peer.Await(NGHTTP2_SETTINGS).payload, HasSubstr(std::string{0, 3} + Word(2)));
    for (const uint32_t id : {1, 3, 5}) peer.Send(Ask(id, "GET", "/"));
    const Frame refusal = peer.Await(NGHTTP2_RST_STREAM);
    EXPECT_EQ(refusal.stream, 5);
    EXPECT_EQ(refusal.WordAt(0), NGHTTP2_REFUSED_STREAM);
    for (int i = 0; i < 2; ++i) EXPECT_THAT(peer.Await(NGHTTP2_HEADERS).payload, HasSubstr("200"));
  });
}

TEST(Http2ServerTest, PaddingDoesNotUseUpAWindow) {
  WithHttp2Server(Describe, {}, [](Client&, Simulation&) {
    RawPeer peer = RawPeer::Connect();
    peer.Send(Ask(1, "POST", "/"));
    const Frame padding{NGHTTP2_DATA, NGHTTP2_FLAG_PADDED, 1, "\xff" + std::string(255, '\0')};
    int64_t credit = 65'535;
    for (int frames = 0; frames < 2000; ++frames) {
      while (credit < 256) {
        const Frame update = peer.Await(NGHTTP2_WINDOW_UPDATE);
        ASSERT_NE(update.type, 255);
        if (update.stream == 1) credit += update.WordAt(0);
        EXPECT_LE(credit, 65'535);
      }
      peer.Send(padding);
      credit -= 256;
    }
    peer.Send({NGHTTP2_DATA, NGHTTP2_FLAG_END_STREAM, 1, "end"});
    EXPECT_EQ(peer.Await(NGHTTP2_DATA).payload, "POST /  - end");
  });
}

}  // namespace
}  // namespace weft::http
