#include "weft/net/http/websocket.h"

#include <atomic>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <ranges>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/time/time.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "weft/coro/combine.h"
#include "weft/coro/event.h"
#include "weft/coro/patterns.h"
#include "weft/coro/per_loop.h"
#include "weft/coro/semaphore.h"
#include "weft/coro/status.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/net/http/error.h"
#include "weft/net/http/testing.h"
#include "weft/net/http/websocket_client.h"

namespace weft::http {
namespace {

using namespace std::string_literals;
using Use = absl::FunctionRef<absl::Status(WebSocket&)>;

constexpr char kHandshake[] =
    "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: "
    "dGhlIHNhbXBsZSBub25jZQ==\r\n";

absl::Status EchoMessages(WebSocket& socket) {
  for (;;) {
    WEFT_ASSIGN_OR_RETURN(const std::optional<WebSocketMessage> message, socket.Receive());
    if (!message) return absl::OkStatus();
    WEFT_RETURN_IF_ERROR(socket.Send(*message));
  }
}

// A client's short frame.
std::string Masked(int first, std::string payload) {
  const std::string key = "\x01\x20\x7f\xf3";
  for (size_t i = 0; i < payload.size(); ++i)
    payload[i] = static_cast<char>(payload[i] ^ key[i % 4]);
  return std::string{static_cast<char>(first), static_cast<char>(0x80 | payload.size())} + key +
         payload;
}

// What follows the server's handshake.
std::string Frames(const std::string& sent) {
  const std::string output =
      Exchange(Get("GET /", kHandshake) + sent, [](Request& request, Response& response) {
        return AcceptWebSocket(request, response, EchoMessages, {.max_message_size = 20});
      });
  EXPECT_THAT(output, HasSubstr("Sec-WebSocket-Accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo=\r\n"));
  return output.substr(output.find("\r\n\r\n") + 4);
}

WEFT_TEST(WebSockets, JoinFragmentsAroundPingsAndEchoTheClose) {
  EXPECT_EQ(
      Frames(Masked(0x01, "caf\xc3") + Masked(0x89, "p") + Masked(0x8a, "") +
             Masked(0x80, "\xa9 au lait") + Masked(0x82, "\xff") + Masked(0x88, "\x0f\xa0why")),
      "\x8a\x01p\x81\x0d"
      "caf\xc3\xa9 au lait\x82\x01\xff\x88\x02\x0f\xa0");
  EXPECT_EQ(Frames(Masked(0x88, "")), "\x88\x00"s);
}

WEFT_TEST(WebSockets, CloseWithTheCodeForEachViolation) {
  for (const auto& [sent, code] : std::vector<std::pair<std::string, int>>{
           {"\x81\x01x", 1002},
           {Masked(0xc1, "x"), 1002},
           {Masked(0x83, ""), 1002},
           {Masked(0x8b, ""), 1002},
           {Masked(0x80, "x"), 1002},
           {Masked(0x01, "x") + Masked(0x81, "y"), 1002},
           {Masked(0x09, ""), 1002},
           {Masked(0x88, "x"), 1002},
           {Masked(0x88, "\x03\xed"), 1002},
           {Masked(0x81, "\xc0\xaf"), 1007},
           {Masked(0x81, "\xed\xa0\x80"), 1007},
           {Masked(0x81, "cut\xc3"), 1007},
           {Masked(0x88, "\x03\xe8\xff"), 1007},
           {Masked(0x02, std::string(20, 'x')) + Masked(0x80, "x"), 1009},
           {"\x82\xff\xff\xff\xff\xff\xff\xff\xff\xff"
            "mask",
            1009}}) {
    const std::string frames = Frames(sent);
    ASSERT_THAT(frames, StartsWith("\x88"));
    EXPECT_EQ(static_cast<uint8_t>(frames[2]) << 8 | static_cast<uint8_t>(frames[3]), code)
        << frames;
  }
}

WEFT_TEST(WebSockets, RefuseOtherOriginsAndBrokenHandshakes) {
  auto status = [](const std::string& fields) {
    return Exchange(Get("GET /", fields) + Masked(0x88, ""),
                    [](Request& request, Response& response) {
                      return AcceptWebSocket(request, response, EchoMessages,
                                             {.origins = {"https://friend/"}});
                    })
        .substr(9, 3);
  };
  for (const char* origin : {"https://H", "https://friend"})
    EXPECT_EQ(status(absl::StrCat(kHandshake, "Origin: ", origin, "\r\n")), "101");
  for (const char* origin : {"https://h.evil", "http://h:81", "http://friend", "null"})
    EXPECT_EQ(status(absl::StrCat(kHandshake, "Origin: ", origin, "\r\n")), "403");
  EXPECT_EQ(status(absl::StrCat(kHandshake, "Origin: http://site\r\nX-Forwarded-Host: site\r\n")),
            "101");
  EXPECT_EQ(status(""), "400");
  EXPECT_EQ(status("Sec-WebSocket-Key: c2hvcnQ=\r\n"s + kHandshake), "400");
  EXPECT_EQ(status("Sec-WebSocket-Version: 8\r\n"s + kHandshake), "426");
}

class WebSocketTest : public ServedTest {
 protected:
  void Accepting(Use use, absl::FunctionRef<void()> body, const WebSocketOptions& options = {}) {
    Run([&](Request& request,
            Response& response) { return AcceptWebSocket(request, response, use, options); },
        body);
  }
  absl::Status Connect(Use use, const WebSocketOptions& options = {}) {
    return ConnectWebSocket(*client_, {.url = "ws" + url_.substr(4)}, use, options);
  }
};
WEFT_ON_EACH_BACKEND(WebSocketTest);

TEST_P(WebSocketTest, CarriesEverySizeAndAgreesOnAProtocol) {
  Accepting(EchoMessages,
            [&] {
              EXPECT_OK(Connect(
                  [](WebSocket& socket) {
                    EXPECT_EQ(socket.protocol(), "v2");
                    for (const size_t size : {0, 125, 126, 65535, 65536, 1 << 20}) {
                      EXPECT_OK(socket.SendBinary(testing::Pattern(size)));
                      EXPECT_TRUE(socket.Receive()->value().data == testing::Pattern(size));
                    }
                    EXPECT_TRUE(absl::IsInvalidArgument(socket.Send("\xff")));
                    EXPECT_OK(socket.Close(4000, std::string(122, 'x') + "\xc3\xa9"));
                    EXPECT_FALSE(socket.Send("late").ok());
                    EXPECT_EQ(socket.Receive()->has_value(), false);
                    EXPECT_EQ(socket.close_code(), 4000);
                    return absl::OkStatus();
                  },
                  {.protocols = {"v1", "v2"}}));
            },
            {.protocols = {"v3", "v2", "v1"}});
  EXPECT_THAT(errors_, IsEmpty());
}

TEST_P(WebSocketTest, ManyFibersOnManyLoopsSendWholeMessages) {
  auto senders = [](WebSocket& socket) {
    return ForEach(std::views::iota(0, 200), {.all_loops = true}, [&](int i) {
      return socket.Send(std::string(100 * i, static_cast<char>('a' + i % 26)));
    });
  };
  Accepting(senders, [&] {
    std::set<size_t> sizes;
    EXPECT_OK(Connect([&](WebSocket& socket) -> absl::Status {
      for (;;) {
        WEFT_ASSIGN_OR_RETURN(const auto message, socket.Receive());
        if (!message) return absl::OkStatus();
        const size_t size = message->data.size();
        EXPECT_TRUE(message->data == std::string(size, static_cast<char>('a' + size / 100 % 26)));
        sizes.insert(size);
      }
    }));
    EXPECT_EQ(sizes.size(), 200U);
  });
}

TEST_P(WebSocketTest, AFunctionThatNeverReceivesAnswersPingsAndLearnsOfTheClose) {
  Accepting([](WebSocket&) { return testing::Forever(); },
            [&] {
              net::TcpStream stream =
                  Dial(Get("GET /", kHandshake) + Masked(0x81, "unread") + Masked(0x89, "there?"));
              EXPECT_THAT(ReadThrough(stream, "there?"), EndsWith("\x8a\x06there?"));
              EXPECT_OK(stream.WriteAll(Masked(0x88, "\x03\xe8")));
              EXPECT_EQ(*ReadToEnd(stream), "\x88\x02\x03\xe8");
            },
            {.close_timeout = absl::Milliseconds(500)});
  EXPECT_THAT(errors_, IsEmpty());
}

TEST_P(WebSocketTest, APeerThatIgnoresPingsOrStopsReadingIsDropped) {
  std::vector<int> errors;
  Semaphore ended(0);
  auto use = [&](WebSocket& socket) {
    absl::Status status = socket.Receive().status();
    while (status.ok()) status = socket.SendBinary(std::string(100'000, 'x'));
    errors.push_back(ErrnoOf(status));
    return ended.Release(), status;
  };
  Accepting(use,
            [&] {
              for (const std::string& sent : {""s, Masked(0x81, "flood me")}) {
                const net::TcpStream stream = Dial(Get("GET /", kHandshake) + sent);
                EXPECT_OK(ended.Acquire());
              }
            },
            {.ping_interval = absl::Milliseconds(50), .write_timeout = absl::Milliseconds(20)});
  EXPECT_THAT(errors, ElementsAre(ETIMEDOUT, ETIMEDOUT));
  EXPECT_THAT(errors_, IsEmpty());
}

TEST_P(WebSocketTest, ADrainClosesWith1001AndAnErrorWith1011) {
  auto use = [](WebSocket& socket) {
    WEFT_RETURN_IF_ERROR(socket.Send("ready"));
    return socket.protocol() == "fails"    ? absl::InternalError("broke")
           : socket.protocol() == "echoes" ? EchoMessages(socket)
                                           : testing::Forever();
  };
  Accepting(use,
            [&] {
              std::atomic<int> ready = 0;
              auto expect = [&](const char* protocol, int code) {
                return Connect(
                    [&](WebSocket& socket) {
                      EXPECT_EQ(socket.Receive()->value().data, "ready");
                      if (++ready == 3) drain_.Cancel();
                      EXPECT_EQ(socket.Receive()->has_value(), false);
                      EXPECT_EQ(socket.close_code(), code);
                      return absl::OkStatus();
                    },
                    {.protocols = {protocol}});
              };
              EXPECT_OK(expect("fails", 1011));
              EXPECT_OK(All([&] { return expect("echoes", 1001); },
                            [&] { return expect("pushes", 1001); }));
            },
            {.protocols = {"fails", "echoes", "pushes"}});
  EXPECT_THAT(errors_, ElementsAre(EndsWith("broke")));
}

TEST_P(WebSocketTest, TheClientSaysWhyItCouldNotConnect) {
  auto handler = [](Request& request, Response& response) -> absl::Status {
    if (!request.headers().Get("Sec-WebSocket-Protocol")) return Error(401);
    return response.Upgrade("websocket").status();
  };
  Run(handler, [&] {
    EXPECT_THAT(Connect(EchoMessages).message(),
                EndsWith("the server answered the upgrade with 401"));
    EXPECT_THAT(Connect(EchoMessages, {.protocols = {"a"}}).message(),
                EndsWith("Sec-WebSocket-Accept is wrong"));
  });
}

TEST_P(WebSocketTest, AClientThatOnlySendsStillHearsOfARefusal) {
  Accepting([](WebSocket& socket) { return socket.Close(1008, "no"); },
            [&] {
              EXPECT_THAT(Connect([](WebSocket& socket) { return socket.Send("hi"); }).message(),
                          EndsWith("with 1008 no"));
            });
}

TEST_P(WebSocketTest, AFunctionThatDiscardsInputEndsWhenThePeerHangsUp) {
  Event ended;
  auto use = [&](WebSocket& socket) {
    EXPECT_OK(socket.DiscardInput());
    EXPECT_TRUE(absl::IsInvalidArgument(socket.Receive().status()));
    testing::Forever().IgnoreError();
    ended.Set();
    return absl::OkStatus();
  };
  Accepting(use,
            [&] {
              std::string sent = Get("GET /", kHandshake);
              for (int i = 0; i < 3000; ++i) sent += Masked(0x81, "beat");
              net::TcpStream stream = Dial(sent);
              ReadThrough(stream, "\r\n\r\n");
              stream = {};
              EXPECT_OK(ended.Wait());
            },
            {.ping_interval = absl::Hours(1), .close_timeout = absl::Milliseconds(1)});
}

}  // namespace
}  // namespace weft::http
