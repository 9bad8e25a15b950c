#include <algorithm>
#include <cstdint>
#include <mutex>
#include <ranges>
#include <set>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/time/time.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "weft/coro/background_runtime.h"
#include "weft/coro/cancel.h"
#include "weft/coro/combine.h"
#include "weft/coro/fiber.h"
#include "weft/coro/patterns.h"
#include "weft/coro/per_loop.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/loop/instant.h"
#include "weft/loop/testing/process_state.h"
#include "weft/net/http/http2_testing.h"
#include "weft/net/http/tls_server.h"
#include "weft/net/sim/simulation.h"
#include "weft/net/tls/certificates.h"

namespace weft::http {
namespace {

// Simulates a call of `ask` against a server that `script` plays.
void Against(absl::FunctionRef<void(net::TcpListener&)> script,
             absl::FunctionRef<void(Client&)> ask) {
  sim::ForSeeds(3, [&](sim::Simulation& sim) {
    sim.AddHost("server", [&] {
      net::TcpListener listener = *net::TcpListener::Bind("0.0.0.0:80");
      script(listener);
      return testing::Forever();
    });
    return sim.Run([&] {
      Client client({.http2 = Http2::kAlways});
      ask(client);
      return absl::OkStatus();
    });
  });
}

void AnswerNext(RawPeer& peer, std::string_view status) {
  peer.Send(Head(peer.Await(NGHTTP2_HEADERS).stream, {{":status", status}}, true));
}

TEST(Http2ClientTest, OnlyWhatWasNotProcessedIsSentAgain) {
  auto script = [](net::TcpListener& listener) {
    RawPeer first = RawPeer::Accept(listener);
    first.Send(
        {NGHTTP2_RST_STREAM, 0, first.Await(NGHTTP2_HEADERS).stream, Word(NGHTTP2_REFUSED_STREAM)});
    AnswerNext(first, "201");
    first.Send(
        {NGHTTP2_RST_STREAM, 0, first.Await(NGHTTP2_HEADERS).stream, Word(NGHTTP2_INTERNAL_ERROR)});
    first.Send({NGHTTP2_GOAWAY, 0, 0, Word(first.Await(NGHTTP2_HEADERS).stream - 2) + Word(0)});
    RawPeer second = RawPeer::Accept(listener);
    AnswerNext(second, "202");
    second.Await(NGHTTP2_HEADERS);
  };
  Against(script, [](Client& client) {
    const Call post{.method = "POST", .url = kServer, .body = "once"};
    EXPECT_EQ(client.Fetch(post)->status, 201);
    EXPECT_THAT(client.Fetch(post).status().message(), HasSubstr("INTERNAL_ERROR"));
    EXPECT_EQ(client.Fetch(post)->status, 202);
    EXPECT_TRUE(absl::IsUnavailable(client.Fetch(post).status()));
  });
}

TEST(Http2ClientTest, AShortBodyAnOversizedHeaderAndSilenceAreErrors) {
  auto script = [](net::TcpListener& listener) {
    RawPeer peer = RawPeer::Accept(listener);

    peer.Send(Head(peer.Await(NGHTTP2_HEADERS).stream, {{":status", "200"}}, false));
    peer.Send({NGHTTP2_RST_STREAM, 0, 1, Word(NGHTTP2_NO_ERROR)});
    Frame large = Head(peer.Await(NGHTTP2_HEADERS).stream, {{":status", "200"}}, true);
    large.payload += std::string(4000, '\x90');  // Each is "accept-encoding: gzip, deflate".
    peer.Send(large);
    peer.Await(NGHTTP2_HEADERS);
    peer.Send(Head(peer.Await(NGHTTP2_HEADERS).stream,
                   {{":status", "200"}, {"content-length", "5"}}, false));
    peer.Send({NGHTTP2_DATA, NGHTTP2_FLAG_END_STREAM, 7, "four"});
    peer.Await(NGHTTP2_GOAWAY);
  };
  Against(script, [](Client& client) {
    EXPECT_THAT(client.Get(kServer).status().message(), HasSubstr("NO_ERROR"));
    EXPECT_THAT(client.Get(kServer).status().message(),
                HasSubstr("the header is over 65536 bytes"));
    const Instant start = Now();
    EXPECT_TRUE(absl::IsDeadlineExceeded(client.Get(kServer).status()));
    EXPECT_EQ(absl::ToInt64Seconds(Now() - start), 60);
    EXPECT_THAT(client.Get(kServer).status().message(), HasSubstr("PROTOCOL_ERROR"));
  });
}

TEST(Http2ClientTest, AnOddOrLateHeadHarmsNoOtherCall) {
  auto script = [](net::TcpListener& listener) {
    RawPeer peer = RawPeer::Accept(listener);
    AnswerNext(peer, "099");
    peer.Send(Head(peer.Await(NGHTTP2_HEADERS).stream, {{":status", "200"}, {"location", " /x "}},
                   false));
    peer.Send(Head(peer.Await(NGHTTP2_RST_STREAM).stream, {{":status", "200"}}, true));
    for (int i = 0; i < 10 && Sleep(absl::Seconds(9)).ok(); ++i)
      peer.Send({NGHTTP2_DATA, static_cast<uint8_t>(i == 9), 3, "x"});
    peer.Await(NGHTTP2_GOAWAY);
  };
  Against(script, [](Client& client) {
    EXPECT_TRUE(absl::IsDataLoss(client.Get(kServer).status()));
    EXPECT_OK(client.Send({.url = kServer}, [&](IncomingReply& reply) {
      EXPECT_EQ(reply.headers().Get("Location"), "/x");
      EXPECT_OK(Race([&] { return client.Get(kServer).status(); },
                     [] { return Sleep(absl::Milliseconds(100)); }));
      return reply.body().ReadToEnd(10).status();
    }));
  });
}

TEST(Http2ClientTest, ASilentConnectionIsNotUsedForLong) {
  auto script = [](net::TcpListener& listener) {
    RawPeer first = RawPeer::Accept(listener);
    first.Send({NGHTTP2_PING, NGHTTP2_FLAG_ACK, 0, first.Await(NGHTTP2_PING).payload});
    RawPeer second = RawPeer::Accept(listener);
    AnswerNext(second, "204");
    second.Await(NGHTTP2_GOAWAY);
  };
  Against(script, [](Client& client) {
    for (const int seconds : {15, 2})
      EXPECT_FALSE(client.Fetch({.url = kServer, .io_timeout = absl::Seconds(seconds)}).ok());
    EXPECT_OK(client.Get(kServer));
  });
}

TEST(Http2ClientTest, CallsShareAnAttemptToConnectButNotACancellation) {
  WithHttp2Server(Hello, {}, [](Client& client, sim::Simulation& sim) {
    sim.Partition("test", "server");
    const Instant start = Now();
    EXPECT_OK(ForEach(std::vector{1, 99, 99}, {}, [&](int seconds) {
      const Timeout timeout(absl::Seconds(seconds));
      EXPECT_TRUE(absl::IsDeadlineExceeded(client.Get(kServer).status()));
      EXPECT_LE(absl::ToInt64Seconds(Now() - start), 11);
    }));
    EXPECT_GE(absl::ToInt64Seconds(Now() - start), 10);
  });
}

TEST(Http2ClientTest, AFullConnectionIsJoinedByAnotherAndIdleOnesClose) {
  auto slow = [](Request&, Response&) { return Sleep(absl::Seconds(1)); };
  WithHttp2Server(slow, {.limits = {.max_streams = 10}}, [](Client& client, sim::Simulation& sim) {
    const Instant start = Now();
    EXPECT_OK(ForEach(std::views::iota(0, 35), {.limit = 35},
                      [&](int) { return client.Get(kServer).status(); }));
    EXPECT_LT(Now() - start, absl::Seconds(2));
    EXPECT_EQ(sim.OpenSockets("test"), 4);
    EXPECT_OK(Sleep(absl::Seconds(31)));
    EXPECT_EQ(sim.OpenSockets("test"), 0);
    EXPECT_OK(Client({.http2 = Http2::kAlways}).Get(kServer));
    EXPECT_OK(Sleep(absl::Milliseconds(1)));
    EXPECT_EQ(sim.OpenSockets("test"), 0);
  });
}

TEST(Http2ClientTest, AnIdempotentCallSurvivesAConnectionThatDiedWhileIdle) {
  WithHttp2Server(Hello, {}, [](Client& client, sim::Simulation& sim) {
    EXPECT_OK(client.Get(kServer));
    EXPECT_OK(Sleep(absl::Seconds(1)));
    sim.Restart("server");
    EXPECT_OK(Sleep(absl::Seconds(1)));
    EXPECT_OK(client.Get(kServer));
  });
}

TEST(Http2ClientTest, ARefusedCallIsSentAgainOnlyWhileTheServerTakesOthers) {
  int refusals = 0;
  auto script = [&](net::TcpListener& listener) {
    // As nginx with keepalive_requests 2.
    for (int answered = 0; answered < 40; answered += 2) {
      RawPeer peer = RawPeer::Accept(listener);
      const uint32_t first = peer.Await(NGHTTP2_HEADERS).stream;
      const uint32_t second = peer.Await(NGHTTP2_HEADERS).stream;
      peer.Send({NGHTTP2_GOAWAY, 0, 0, Word(second) + Word(0)});
      for (const uint32_t id : {first, second}) peer.Send(Head(id, {{":status", "204"}}, true));
      peer.Await(NGHTTP2_GOAWAY);
    }
    RawPeer peer = RawPeer::Accept(listener);
    refusals = 0;
    for (Frame head; (head = peer.Await(NGHTTP2_HEADERS)).type != 255; ++refusals)
      peer.Send({NGHTTP2_RST_STREAM, 0, head.stream, Word(NGHTTP2_REFUSED_STREAM)});
  };
  Against(script, [&](Client& client) {
    EXPECT_OK(ForEach(std::views::iota(0, 40), {.limit = 40}, [&](int i) {
      EXPECT_OK(Sleep(absl::Nanoseconds(i + 1)));
      EXPECT_OK(client.Fetch({.method = "POST", .url = kServer, .body = "once"}));
    }));
    EXPECT_THAT(client.Get(kServer).status().message(), HasSubstr("REFUSED_STREAM"));
    EXPECT_EQ(refusals, 5);
  });
}

TEST(Http2ClientTest, AStalledDialIsReplacedOnceItsCallersHaveGivenUp) {
  auto script = [](net::TcpListener& listener) {
    const net::TcpStream silent = *listener.Accept();
    RawPeer peer = RawPeer::Accept(listener);
    AnswerNext(peer, "204");
    peer.Await(NGHTTP2_GOAWAY);
  };
  Against(script, [](Client& client) {
    int failures = 0;
    auto call = [&] {
      const Timeout timeout(absl::Milliseconds(400));
      return client.Get(kServer).ok();
    };
    while (!call()) ++failures;
    EXPECT_EQ(failures, 3);
  });
}

TEST(Http2ClientTest, TheLimitCountsConnectionsAndLoopsBorrowEachOthers) {
  sim::ForSeeds(3, [](sim::Simulation& sim) {
    std::set<uint16_t> ports;
    auto handler = [&](Request& request, Response& response) {
      ports.insert(request.peer_address().port());
      WEFT_RETURN_IF_ERROR(response.SendInterim(103, {}));
      WEFT_RETURN_IF_ERROR(Sleep(absl::Seconds(1)));
      return Pump(request, response);
    };
    sim.AddHost("server", [&] {
      net::TcpListener listener = *net::TcpListener::Bind("0.0.0.0:80");
      return Serve(listener, handler, {.limits = {.max_streams = 10}});
    });
    auto test = [&] {
      Client client({.max_connections_per_host = 1, .http2 = Http2::kAlways});
      auto call = [&](int) {
        const size_t loop = CurrentLoopIndex();
        size_t left = 2;
        auto source = [&](std::span<char> buffer) {
          EXPECT_EQ(CurrentLoopIndex(), loop);
          buffer[0] = 'x';
          return std::min<size_t>(left--, 1);
        };
        auto on_interim = [&](int, const Headers&) { EXPECT_EQ(CurrentLoopIndex(), loop); };
        return client.Send(
            {.method = "POST", .url = kServer, .body_source = source, .on_interim = on_interim},
            [&](IncomingReply& reply) {
              EXPECT_EQ(CurrentLoopIndex(), loop);
              EXPECT_EQ(*reply.body().ReadToEnd(9), "xx");
              return absl::OkStatus();
            });
      };
      const Instant start = Now();
      EXPECT_OK(ForEach(std::views::iota(0, 30), {.limit = 30, .all_loops = true}, call));
      EXPECT_EQ(absl::ToInt64Seconds(Now() - start), 3);
      EXPECT_EQ(ports.size(), 1);
      auto throws = [&] {
        auto receive = [](IncomingReply&) -> absl::Status { throw std::runtime_error("own"); };
        EXPECT_THROW(client.Send({.url = kServer}, receive).IgnoreError(), std::runtime_error);
      };
      EXPECT_OK(CallOnAll(throws));
      return absl::OkStatus();
    };
    return sim.Run(test, {.loops = 3});
  });
}

class Http2TlsTest : public testing::FiberTest {
 protected:
  // The versions that a burst of calls on two loops came in, and over how many connections.
  std::string Negotiate(std::vector<std::string> alpn, const ServerOptions& options, Http2 wish) {
    const auto context = *tls::ServerContext::Create(
        {.identities = {authority_.Issue("127.0.0.1")}, .alpn = std::move(alpn)});
    net::TcpListener listener = *net::TcpListener::Bind("127.0.0.1:0");
    const std::string url = absl::StrCat("https://", listener.address());
    const std::string large = testing::Pattern(300'000);
    std::mutex mutex;
    std::set<std::string> versions;
    std::set<uint16_t> ports;
    auto handler = [&](Request& request, Response& response) {
      {
        const std::lock_guard lock(mutex);
        versions.emplace(request.version());
        ports.insert(request.peer_address().port());
      }
      // From the other loop.
      return CallOn(1 - CurrentLoopIndex(), [&] { return Pump(request, response); });
    };
    Client client({.tls = {.roots = authority_.root()}, .http2 = wish});
    auto call = [&](int i) {
      const auto reply = client.Fetch(
          {.method = "POST", .url = url, .body = std::string_view(large).substr(0, i * 15'000)});
      ASSERT_OK(reply);
      EXPECT_TRUE(reply->body == large.substr(0, i * 15'000));
    };
    testing::RunInFiber(
        [&] {
          return WithService([&] { return ServeTls(listener, context, handler, options); },
                             [&] {
                               return ForEach(std::views::iota(0, 20),
                                              {.limit = 20, .all_loops = true}, call);
                             });
        },
        Options());
    return absl::StrCat(absl::StrJoin(versions, " "), *versions.begin() != "HTTP/2.0" ? ""
                                                      : ports.size() <= 2             ? " shared"
                                                                                      : " apart");
  }

  const tls::TestAuthority authority_;
};
WEFT_ON_EACH_BACKEND(Http2TlsTest);

TEST_P(Http2TlsTest, AlpnChoosesItUnlessEitherEndSaysOtherwise) {
  EXPECT_EQ(Negotiate({}, {}, Http2::kIfOffered), "HTTP/2.0 shared");
  EXPECT_EQ(Negotiate({"h2"}, {}, Http2::kAlways), "HTTP/2.0 shared");
  EXPECT_EQ(Negotiate({"http/1.1"}, {}, Http2::kIfOffered), "HTTP/1.1");
  EXPECT_EQ(Negotiate({}, {.http2 = false}, Http2::kIfOffered), "HTTP/1.1");
  EXPECT_EQ(Negotiate({}, {}, Http2::kNever), "HTTP/1.1");
}

TEST_P(Http2TlsTest, AClientMayOutliveTheRuntimeOfItsConnections) {
  Client client({.http2 = Http2::kAlways});
  net::TcpListener listener = *net::TcpListener::Bind("127.0.0.1:0");
  const std::string url = absl::StrCat("http://", listener.address());
  const auto server = *BackgroundRuntime::Start(Options({.loops = 1}));
  ASSERT_OK(server->Spawn([&] { return Serve(listener, Hello); }));
  for (int i = 0; i < 3; ++i)
    testing::RunInFiber([&] { EXPECT_EQ(client.Get(url)->body, "hello"); }, Options());
}

}  // namespace
}  // namespace weft::http
