// HTTP/2 clients that cancel, flood or send what is malformed.

#include <algorithm>
#include <cstdint>
#include <functional>
#include <ranges>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "weft/coro/cancel.h"
#include "weft/coro/combine.h"
#include "weft/coro/fiber.h"
#include "weft/coro/patterns.h"
#include "weft/coro/status.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/loop/testing/process_state.h"
#include "weft/net/http/http2_testing.h"
#include "weft/net/sim/simulation.h"
#include "weft/net/unix.h"

namespace weft::http {
namespace {

class Http2FaultsTest : public ::testing::Test {
 protected:
  Http2FaultsTest() {
    options_.serve.on_error = [this](const absl::Status& error) {
      logged_.emplace_back(error.message());
    };
  }

  // "/long" takes three seconds, and "/slow" 20 ms.
  static absl::Status Timed(Request& request, Response& response) {
    WEFT_RETURN_IF_ERROR(request.ReadAll().status());
    if (request.path() == "/long") WEFT_RETURN_IF_ERROR(Sleep(absl::Seconds(3)));
    if (request.path() == "/slow") WEFT_RETURN_IF_ERROR(Sleep(absl::Milliseconds(20)));
    return response.Send(request.path());
  }

  static Frame Cancel(uint32_t id) { return {NGHTTP2_RST_STREAM, 0, id, Word(NGHTTP2_CANCEL)}; }

  ServerOptions options_;
  std::vector<std::string> logged_;
};

TEST_F(Http2FaultsTest, HedgedCallsHarmNoOtherCallAndKeepTheirConnection) {
  auto hedge = [&](Client& client, sim::Simulation& sim) {
    auto races = [&] {
      return ForEach(std::views::iota(0, 6000), {.limit = 20}, [&](int) {
        return Race([&] { return client.Get("http://server/slow").status(); },
                    [&] { return Sleep(absl::Microseconds(sim.Random(2000))); });
      });
    };
    EXPECT_OK(All([&] { return client.Get("http://server/long").status(); }, races));
    EXPECT_EQ(sim.OpenSockets("test"), 1);
  };
  WithHttp2Server(Timed, options_, hedge, 1);
  EXPECT_THAT(logged_, IsEmpty());
}

TEST_F(Http2FaultsTest, ResetsCannotPileUpHandlersAndTheNextRequestWaitsItsTurn) {
  options_.limits.max_streams = 10;
  int running = 0;
  int most = 0;
  auto deaf = [&](Request&, Response& response) {
    most = std::max(most, ++running);
    const Shield shield;
    Sleep(absl::Seconds(1)).IgnoreError();
    --running;
    return response.Send("done");
  };
  WithHttp2Server(deaf, options_, [](Client&, sim::Simulation&) {
    RawPeer peer = RawPeer::Connect();
    for (uint32_t id = 1; id < 200; id += 2) {
      peer.Send(Ask(id, "GET", "/"));
      EXPECT_OK(Sleep(absl::Milliseconds(5)));
      peer.Send(Cancel(id));
    }
    peer.Send(Ask(201, "GET", "/"));
    EXPECT_EQ(peer.Await(NGHTTP2_DATA).stream, 201);
  });
  EXPECT_EQ(most, 20);
}

TEST_F(Http2FaultsTest, AFloodIsStoppedAndLoggedAndItsRunningStreamsFinish) {
  struct Flood {
    uint32_t count;
    std::function<std::string(uint32_t)> make;
  };
  const std::vector<Flood> floods = {
      {30'000, [](uint32_t id) { return Bytes(Ask(id, "GET", "/")) + Bytes(Cancel(id)); }},
      {30'000,
       [](uint32_t id) {
         return Bytes(Ask(id, "POST", "/")) +
                Bytes({NGHTTP2_DATA, NGHTTP2_FLAG_END_STREAM, id, "x"}) + Bytes(Cancel(id));
       }},
      {2000, [](uint32_t id) { return Bytes(Ask(id, "GET", "/", {{"Upper", "case"}})); }},
      {3000, [](uint32_t id) { return Bytes(Ask(id, "GET", "/long")); }},
      {2000, [](uint32_t) { return Bytes({NGHTTP2_PING, 0, 0, "12345678"}); }},
      {2000, [](uint32_t) { return Bytes({NGHTTP2_SETTINGS}); }},
      {2000, [](uint32_t) { return Bytes({NGHTTP2_WINDOW_UPDATE, 0, 0, Word(1)}); }},
      {2000, [](uint32_t id) { return Bytes({NGHTTP2_PRIORITY, 0, id, Word(0) + "w"}); }},
      {2000, [](uint32_t) { return Bytes({77}); }}};
  auto attack = [&](Client&, sim::Simulation&) {
    for (const Flood& flood : floods) {
      SCOPED_TRACE(&flood - floods.data());
      logged_.clear();
      RawPeer peer = RawPeer::Connect();
      peer.Await(NGHTTP2_SETTINGS);
      std::string bytes = Bytes(Ask(1, "GET", "/long"));
      for (uint32_t i = 0; i < flood.count; ++i) bytes += flood.make(3 + 2 * i);
      auto listen = [&] {
        EXPECT_EQ(peer.Await(NGHTTP2_GOAWAY).WordAt(4), NGHTTP2_ENHANCE_YOUR_CALM);
        Frame body = peer.Await(NGHTTP2_DATA);
        while (body.type != 255 && body.stream != 1) body = peer.Await(NGHTTP2_DATA);
        EXPECT_EQ(body.payload, "/long");
      };
      peer.acknowledges_settings = false;
      EXPECT_OK(All([&] { peer.socket.WriteAll(bytes).IgnoreError(); }, listen));
      EXPECT_THAT(logged_, ::testing::Contains(HasSubstr("too many frames that do no work")));
    }
  };
  WithHttp2Server(Timed, options_, attack, 1);
}

TEST_F(Http2FaultsTest, AClientThatReturnsCreditInSmallStepsIsNoFlood) {
  constexpr size_t kSize = size_t{10} << 20;
  auto large = [](Request&, Response& response) { return response.Send(std::string(kSize, 'x')); };
  auto download = [](Client&, sim::Simulation&) {
    RawPeer peer = RawPeer::Connect();
    peer.Send(Ask(1, "GET", "/"));
    for (size_t got = 0; got < kSize;) {
      const size_t size = peer.Await(NGHTTP2_DATA).payload.size();
      ASSERT_GT(size, 0);
      got += size;
      std::string credit;
      for (size_t step = 0; step < size; step += 4096) {
        for (const uint32_t id : {0, 1})
          credit +=
              Bytes({NGHTTP2_WINDOW_UPDATE, 0, id, Word(std::min<size_t>(4096, size - step))});
      }
      EXPECT_OK(peer.socket.WriteAll(credit));
    }
  };
  WithHttp2Server(large, options_, download, 1);
  EXPECT_THAT(logged_, IsEmpty());
}

TEST_F(Http2FaultsTest, AClientThatAsksAndNeverReadsIsNotReadEither) {
  int answered = 0;
  auto handler = [&](Request&, Response& response) {
    ++answered;
    response.AddHeader("X", std::string(9000, '~'));
    return response.Send();
  };
  auto ask = [](Client&, sim::Simulation&) {
    RawPeer peer = RawPeer::Connect();
    for (uint32_t id = 1; id < 8000; id += 200) {
      for (uint32_t i = 0; i < 200; i += 2) peer.Send(Ask(id + i, "GET", "/"));
      EXPECT_OK(Sleep(absl::Milliseconds(50)));
      for (uint32_t i = 0; i < 200; i += 2) peer.Send(Cancel(id + i));
    }
  };
  WithHttp2Server(handler, options_, ask, 1);
  EXPECT_LT(answered, 2000);
}

TEST_F(Http2FaultsTest, AMalformedMessageFailsOnlyItsStreamAndIsLogged) {
  struct Case {
    std::string logged;
    std::function<std::string(uint32_t)> make;
  };
  auto with = [](const Headers& more) {
    return [more](uint32_t id) { return Bytes(Ask(id, "GET", "/", more)); };
  };
  auto only = [](const Headers& fields) {
    return [fields](uint32_t id) { return Bytes(Head(id, fields, true)); };
  };
  auto post = [](const Headers& more, const std::function<Frame(uint32_t)>& next) {
    return [=](uint32_t id) { return Bytes(Ask(id, "POST", "/", more)) + Bytes(next(id)); };
  };
  auto data = [](uint32_t id) { return Frame{NGHTTP2_DATA, NGHTTP2_FLAG_END_STREAM, id, "four"}; };
  const std::vector<Case> cases = {
      {"\"Upper\" has a name", with({{"Upper", "case"}})},
      {"\"a b\" has a name", with({{"a b", "c"}})},
      {"\"\" has a name", with({{"", "c"}})},
      {"\"x\" has a control character", with({{"x", "a\r\nb: c"}})},
      {"\"x\" has a control character", with({{"x", std::string_view("a\0b", 3)}})},
      {"\"x\" has a control character", with({{"x", "a\r\n"}})},
      {"\"connection\" is not allowed", with({{"connection", "close"}})},
      {"\"transfer-encoding\" is not allowed", with({{"transfer-encoding", "chunked"}})},
      {"\"te\" is not allowed", with({{"te", "gzip"}})},
      {"\":path\" is repeated", with({{":path", "/other"}})},
      {"\":status\" does not belong", with({{":status", "200"}})},
      {"is not a number", with({{"content-length", "+0"}})},
      {"is repeated", with({{"content-length", "0"}, {"content-length", "0"}})},
      {"shorter than", with({{"content-length", "1"}})},
      {"comes too late", only({{":method", "GET"}, {"a", "b"}, {":path", "/"}})},
      {"lacks", only({{":method", "GET"}, {":authority", "h"}, {":path", "/"}})},
      {"\":method\" has a value", [](uint32_t id) { return Bytes(Ask(id, "GET /x", "/")); }},
      {"\":path\" has a value", [](uint32_t id) { return Bytes(Ask(id, "GET", "/ HTTP/1.1")); }},
      {"does not begin with a slash", [](uint32_t id) { return Bytes(Ask(id, "GET", "a")); }},
      {"longer than", post({{"content-length", "3"}}, data)},
      {"shorter than", post({{"content-length", "5"}}, data)},
      {"do not end the stream",
       post({}, [](uint32_t id) { return Head(id, {{"a", "b"}}, false); })},
      {"comes too late", post({}, [](uint32_t id) { return Head(id, {{":path", "/"}}, true); })}};
  WithHttp2Server(Timed, options_, [&](Client&, sim::Simulation&) {
    RawPeer peer = RawPeer::Connect();
    peer.Send(Ask(1, "GET", "/long"));
    uint32_t id = 1;
    for (const Case& each : cases) {
      logged_.clear();
      id += 2;
      EXPECT_OK(peer.socket.WriteAll(each.make(id)));
      const Frame reset = peer.Await(NGHTTP2_RST_STREAM);
      EXPECT_EQ(reset.stream, id);
      EXPECT_EQ(reset.WordAt(0), NGHTTP2_PROTOCOL_ERROR);
      EXPECT_THAT(logged_, ElementsAre(HasSubstr(each.logged)));
    }
    EXPECT_EQ(peer.Await(NGHTTP2_DATA).payload, "/long");
  });
}

class Http2AuthorityTest : public testing::FiberTest {
 protected:
  // The Host that the handler sees for each odd authority, or else the reply's status.
  template <typename Listener>
  std::vector<std::string> HostsOn(Listener& listener, const std::function<RawPeer()>& connect) {
    auto host = [](Request& request, Response& response) {
      return response.Send(request.headers().Get("Host").value_or("none"));
    };
    const ServerOptions options{.serve = {.on_error = [this](const absl::Status&) { ++logged_; }}};
    std::vector<std::string> seen;
    auto ask = [&] {
      RawPeer peer = connect();
      uint32_t id = 1;
      for (const char* authority : {"/run/app.sock", "", static_cast<const char*>(nullptr), "h"}) {
        Headers fields = {{":method", "GET"}, {":scheme", "http"}, {":path", "/"}};
        if (authority != nullptr) fields.Add(":authority", authority);
        peer.Send(Head(id, fields, true));
        id += 2;
        seen.push_back(peer.Await(NGHTTP2_DATA).payload.substr(0, 9));
      }
    };
    auto serve = [&] { return Serve(listener, host, options); };
    testing::RunInFiber([&] { return WithService(serve, ask); }, Options({.loops = 1}));
    return seen;
  }

  int logged_ = 0;
};
WEFT_ON_EACH_BACKEND(Http2AuthorityTest);

TEST_P(Http2AuthorityTest, AnyIsServedOnAUnixSocket) {
  const testing::TempDirectory directory("/tmp");
  net::UnixListener listener = *net::UnixListener::Bind(directory / "socket");
  auto connect = [&] { return RawPeer::Over(*net::UnixStream::Connect(directory / "socket")); };
  EXPECT_THAT(HostsOn(listener, connect), ElementsAre("localhost", "localhost", "localhost", "h"));
  EXPECT_EQ(logged_, 0);
}

TEST_P(Http2AuthorityTest, ABadOneGets400OverTcp) {
  net::TcpListener listener = *net::TcpListener::Bind("127.0.0.1:0");
  auto connect = [&] { return RawPeer::Over(*net::TcpStream::Connect(listener.address())); };
  EXPECT_THAT(HostsOn(listener, connect), ElementsAre("400 Bad R", "400 Bad R", "400 Bad R", "h"));
  EXPECT_EQ(logged_, 3);
}

}  // namespace
}  // namespace weft::http
