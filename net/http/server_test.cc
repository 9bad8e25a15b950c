#include "weft/net/http/server.h"

#include <atomic>
#include <functional>
#include <stdexcept>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "weft/coro/combine.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/coro/testing/memory_stream.h"
#include "weft/net/http/testing.h"

namespace weft::http {
namespace {

WEFT_TEST(HttpServer, AnswersPipelinedRequestsInOrder) {
  EXPECT_EQ(Exchange(absl::StrCat(kGet, kPost, "X-TAG:  t \r\nContent-Length: 3\r\n\r\nabc\r\n",
                                  "GET http://h/far?x HTTP/1.1\r\nHost: h\r\n\r\n\r\n")),
            Ok("GET /p q - ") + Ok("POST /  t abc") + Ok("GET /far x - "));
}

WEFT_TEST(HttpServer, ClosesWhenEitherSideAsks) {
  const std::string closing = Ok("hello", "Connection: close\r\n");
  EXPECT_EQ(Exchange("GET / HTTP/1.0\r\n\r\n", Hello, {.half_close = false}), closing);
  EXPECT_EQ(Exchange(absl::StrCat(kPost, "Connection: close\r\n\r\n", kGet), Hello), closing);
  EXPECT_EQ(Exchange(absl::StrCat("GET / HTTP/1.0\r\nConnection: Keep-Alive\r\n\r\n", kGet), Hello),
            Ok("hello", "Connection: keep-alive\r\n") + Ok("hello"));
  EXPECT_EQ(Exchange("GET / HTTP/1.0\r\nConnection: keep-alive, close\r\n\r\n", Hello), closing);
  auto closes = [](Request& request, Response& response) {
    return response.AddHeader("connection", "close"), Hello(request, response);
  };
  EXPECT_EQ(Exchange(absl::StrCat(kGet, kGet), closes), closing);
}

WEFT_TEST(HttpServer, ReadsChunkedBodiesAndKeepsTrailersOutOfTheHeader) {
  EXPECT_EQ(
      Exchange(absl::StrCat(kPost, "Transfer-Encoding: Chunked\r\n\r\n",
                            "2;a=b\r\nab\r\nA\r\n0123456789\r\n0\r\nX-Tag: late\r\n\r\n", kGet)),
      Ok("POST /  - ab0123456789") + Ok("GET /p q - "));
}

WEFT_TEST(HttpServer, NeverTakesAnUnreadBodyForARequest) {
  const std::string body = kGet;
  EXPECT_EQ(
      Exchange(absl::StrCat(kPost, "Content-Length: ", body.size(), "\r\n\r\n", body, kGet), Hello),
      Ok("hello") + Ok("hello"));
  EXPECT_EQ(Exchange(absl::StrCat(kPost, "Transfer-Encoding: chunked\r\n\r\n", kGet), Hello),
            Ok("hello", "Connection: close\r\n"));
}

WEFT_TEST(HttpServer, SendsContinueOnlyIfTheBodyIsWanted) {
  const std::string head = absl::StrCat(kPost, "Expect: 100-continue\r\nContent-Length: 1\r\n\r\n");
  EXPECT_THAT(Exchange(head), StartsWith("HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 400"));
  EXPECT_EQ(Exchange(head, Hello), Ok("hello", "Connection: close\r\n"));
}

WEFT_TEST(HttpServer, StreamsBodiesAndOmitsThemWhereItMust) {
  auto pieces = [](Request&, Response& response) {
    for (const char* piece : {"a", "", "0123456789"}) WEFT_RETURN_IF_ERROR(response.Write(piece));
    return absl::OkStatus();
  };
  const std::string chunked = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n";
  const std::string head = "HEAD / HTTP/1.1\r\nHost: h\r\n\r\n";
  EXPECT_EQ(Exchange(head + kGet, pieces),
            chunked + chunked + "1\r\na\r\na\r\n0123456789\r\n0\r\n\r\n");
  EXPECT_EQ(Exchange("GET / HTTP/1.0\r\nConnection: keep-alive\r\n\r\n", pieces),
            "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\na0123456789");
  EXPECT_EQ(Exchange(head, Hello), "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\n");
  auto no_content = [](Request&, Response& response) {
    return response.SetStatus(204), response.Send("x");
  };
  EXPECT_EQ(Exchange(kGet, no_content), "HTTP/1.1 204 No Content\r\n\r\n");
  EXPECT_EQ(Exchange(kGet, [](Request&, Response&) { return absl::OkStatus(); }), Ok(""));
}

WEFT_TEST(HttpServer, RefusesMalformedAndAmbiguousRequests) {
  const std::string post = kPost;
  const std::string chunked = post + "Transfer-Encoding: chunked\r\n\r\n";
  for (const std::string& input : std::vector<std::string>{
           "nonsense\r\n\r\n",
           "\x16\x03\x01\x02",
           "GET /\r\n\r\n",
           "GET / HTTP/1.1\nHost: h\n\n",
           "GET / HTTP/2.0\r\n\r\n",
           "GET / HTTP/1.1\r\n\r\n",
           "GET / HTTP/1.1\r\nHost: h\r\n",
           "GET path HTTP/1.1\r\nHost: h\r\n\r\n",
           "GET / HTTP/1.1\r\nHost: a b/c\r\n\r\n",
           post + "Host: again\r\n\r\n",
           post + "Name : value\r\n\r\n",
           post + "No colon\r\n\r\n",
           post + "Content-Length: -1\r\n\r\n",
           post + "Content-Length: 1\r\nContent-Length: 2\r\n\r\nab",
           post + "Content-Length: 5\r\n\r\nab",
           post + "Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
           post + "Transfer-Encoding: identity\r\nContent-Length: 1\r\n\r\na",
           post + "Transfer-Encoding: chunked, gzip\r\n\r\n",
           "POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
           chunked + "zz\r\n",
           chunked + "1;a=\"x\ny\"\r\na\r\n0\r\n\r\n",
           chunked + "0;a=\"x\ny\"\r\n\r\n",
           chunked + "1\r\nabc\r\n0\r\n\r\n",
       }) {
    const std::string output = Exchange(input);
    EXPECT_THAT(output, StartsWith("HTTP/1.1 400 Bad Request\r\n")) << input;
    EXPECT_THAT(output, HasSubstr("Connection: close\r\n")) << input;
  }
  EXPECT_THAT(Exchange(post + "Transfer-Encoding: gzip, chunked\r\n\r\n"),
              StartsWith("HTTP/1.1 501"));
}

WEFT_TEST(HttpServer, EnforcesSizeLimits) {
  const Scenario small{.limits = {.max_header_size = 100, .max_body_size = 4}};
  const std::string post = kPost;
  const std::string chunked = post + "Transfer-Encoding: chunked\r\n\r\n";
  auto status = [&](const std::string& input) {
    return Exchange(input, Describe, small).substr(9, 3);
  };
  auto head_of = [&](size_t size) {
    return post + "X: " + std::string(size - post.size() - 7, 'x') + "\r\n\r\n";
  };
  EXPECT_EQ(status(head_of(100)), "200");
  EXPECT_EQ(status(head_of(101)), "431");
  EXPECT_EQ(status("GET /" + std::string(200, 'x')), "414");
  EXPECT_EQ(status(post + "Content-Length: 4\r\n\r\nabcd"), "200");
  EXPECT_EQ(status(post + "Content-Length: 5\r\n\r\nabcde"), "413");
  EXPECT_EQ(status(chunked + "3\r\nabc\r\n3\r\nabc\r\n0\r\n\r\n"), "413");
  EXPECT_EQ(status(chunked + "1;" + std::string(200, 'x')), "400");
}

WEFT_TEST(HttpServer, EnforcesTimeLimits) {
  constexpr absl::Duration kShort = absl::Milliseconds(5);
  EXPECT_EQ(Exchange("", Describe, {{.idle_timeout = kShort}, false}), "");
  EXPECT_THAT(Exchange("G", Describe, {{.header_timeout = kShort}, false}),
              StartsWith("HTTP/1.1 408"));
  EXPECT_THAT(Exchange(absl::StrCat(kPost, "Content-Length: 1\r\n\r\n"), Describe,
                       {{.body_timeout = kShort}, false}),
              StartsWith("HTTP/1.1 408"));

  const auto [client, server] = testing::MemoryStreamPair(64);
  EXPECT_OK(client->WriteAll(kGet));
  EXPECT_OK(ServeConnection(*server, Hello, {{.write_timeout = kShort}}));
  EXPECT_OK(server->Close());
  EXPECT_EQ(testing::ErrnoIn(ReadToEnd(*client)), ECONNRESET);
}

WEFT_TEST(HttpServer, TurnsAHandlersFailureIntoAStatusWithoutItsMessage) {
  for (const auto& [error, line] :
       {std::pair{absl::NotFoundError("secret"), "404 Not Found\n"},
        {absl::DeadlineExceededError("secret"), "504 Gateway Timeout\n"},
        {absl::DataLossError("secret"), "500 Internal Server Error\n"}}) {
    const std::string output = Exchange(kGet, [&](Request&, Response& response) {
      return response.AddHeader("Set-Cookie", "secret"), error;
    });
    EXPECT_THAT(output, EndsWith(line));
    EXPECT_THAT(output, Not(HasSubstr("secret")));
  }
  auto throws = [](Request&, Response&) -> absl::Status { throw std::runtime_error("x"); };
  EXPECT_THAT(Exchange(kGet, throws), StartsWith("HTTP/1.1 500"));
}

WEFT_TEST(HttpServer, AHeaderCannotAddAnother) {
  for (const Header header : {Header{"X", "a\r\nSet-Cookie: b"},
                              {"X: a\r\nSet-Cookie", "b"},
                              {"X", "a\nSet-Cookie: b"},
                              {"Content-Length", "1"},
                              {"", "a"}}) {
    const std::string output = Exchange(kGet, [&](Request&, Response& response) {
      return response.AddHeader(header.name, header.value), response.Send();
    });
    EXPECT_THAT(output, StartsWith("HTTP/1.1 500"));
    EXPECT_THAT(output, Not(HasSubstr("Set-Cookie")));
  }
}

WEFT_TEST(HttpServer, AnUnfinishedResponseIsReset) {
  for (const char* body : {"a", "abc"}) {
    EXPECT_EQ(Exchange(kGet,
                       [&](Request&, Response& response) {
                         EXPECT_OK(response.Begin(2));
                         return response.Write(body);
                       }),
              "reset");
  }
  auto fails_midway = [](Request&, Response& response) {
    EXPECT_OK(response.Write("part"));
    return absl::DataLossError("disk");
  };
  EXPECT_EQ(Exchange(kGet, fails_midway), "reset");
}

WEFT_TEST(HttpServer, AHandlerThatTakesTooLongIsAnswered504) {
  auto hangs = [](Request&, Response&) { return testing::Forever(); };
  EXPECT_THAT(Exchange(kGet, hangs, {{.handler_timeout = absl::Milliseconds(1)}}),
              StartsWith("HTTP/1.1 504"));
}

WEFT_TEST(HttpServer, AnUpgradeHandsOverTheStreamWithItsUnreadBytes) {
  auto shout = [](Request&, Response& response) -> absl::Status {
    WEFT_ASSIGN_OR_RETURN(Stream* const stream, response.Upgrade("shout"));
    WEFT_ASSIGN_OR_RETURN(const std::string said, stream->ReadToEnd(100));
    return stream->WriteAll(said + "!");
  };
  EXPECT_EQ(
      Exchange(
          absl::StrCat(kPost, "Connection: keep-alive, Upgrade\r\nUpgrade: x, Shout\r\n\r\nearly"),
          shout),
      "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: shout\r\n\r\nearly!");
  EXPECT_THAT(Exchange(kGet, shout), StartsWith("HTTP/1.1 400"));
}

class HttpOverTcp : public testing::FiberTest {
 protected:
  void Run(Handler handler, const std::function<void(net::TcpStream&)>& client) {
    auto serve = [&] {
      const CancelOn block(drain_);
      return Serve(listener_, handler,
                   {.limits = {.max_body_size = 1000, .header_timeout = absl::Hours(1)},
                    .serve = {.grace_period = absl::Hours(1)}});
    };
    auto use = [&] {
      net::TcpStream stream = *net::TcpStream::Connect(listener_.address());
      client(stream);
      drain_.Cancel();
    };
    testing::RunInFiber([&] { return All(serve, use); }, Options());
  }

  net::TcpListener listener_ = *net::TcpListener::Bind("127.0.0.1:0");
  CancelHandle drain_;
};
WEFT_ON_EACH_BACKEND(HttpOverTcp);

TEST_P(HttpOverTcp, AnEarlyRefusalSurvivesTheRestOfTheUpload) {
  Run(Describe, [](net::TcpStream& stream) {
    EXPECT_OK(net::SetSocketOption(stream, SOL_SOCKET, SO_SNDBUF, 65536));
    EXPECT_OK(stream.WritePieces(
        {kPost, "Content-Length: 1000000\r\n\r\n", std::string(1'000'000, 'x')}));
    EXPECT_THAT(*ReadToEnd(stream), StartsWith("HTTP/1.1 413"));
  });
}

TEST_P(HttpOverTcp, AHalfClosedClientGetsAllOfALargeReply) {
  const std::string body = testing::Pattern(size_t{8} << 20);
  Run([&](Request&, Response& response) { return response.Send(body); },
      [&](net::TcpStream& stream) {
        EXPECT_OK(stream.WriteAll(kGet));
        EXPECT_OK(stream.CloseWrite());
        EXPECT_OK(Sleep(absl::Milliseconds(20)));
        EXPECT_TRUE(ReadToEnd(stream)->ends_with(body));
      });
}

TEST_P(HttpOverTcp, APipelinedReplyDoesNotWaitForTheNextHandler) {
  std::atomic<bool> first_arrived = false;
  auto handler = [&](Request& request, Response& response) {
    if (request.method() == "POST") testing::WaitUntil([&] { return first_arrived.load(); });
    return response.Send(request.method());
  };
  Run(handler, [&](net::TcpStream& stream) {
    EXPECT_OK(stream.WriteAll(absl::StrCat(kGet, kPost, "Connection: close\r\n\r\n")));
    char first = 0;
    EXPECT_OK(stream.Read({&first, 1}));
    first_arrived = true;
    EXPECT_EQ(WithoutDates(first + *ReadToEnd(stream)),
              Ok("GET") + Ok("POST", "Connection: close\r\n"));
  });
}

TEST_P(HttpOverTcp, ALateRequestDuringADrainDoesNotDestroyTheLastReply) {
  const std::string body = testing::Pattern(300'000);
  std::atomic<bool> sent = false;
  auto handler = [&](Request&, Response& response) {
    EXPECT_OK(response.Send(body));
    sent = true;
    return absl::OkStatus();
  };
  Run(handler, [&](net::TcpStream& stream) {
    EXPECT_OK(stream.WriteAll(kGet));
    const Instant give_up = Now() + absl::Milliseconds(200);  // Small buffers may not take it all.
    testing::WaitUntil([&] { return sent || Now() > give_up; });
    drain_.Cancel();
    EXPECT_OK(Sleep(absl::Milliseconds(100)));
    EXPECT_OK(stream.WriteAll(kGet));
    EXPECT_TRUE(ReadToEnd(stream).value_or("").ends_with(body));
  });
}

TEST_P(HttpOverTcp, ARequestUnderWayIsAnsweredDuringADrain) {
  auto handler = [&](Request& request, Response& response) {
    drain_.Cancel();
    testing::WaitUntil(net::Draining);
    return response.Send(request.peer_address().host());
  };
  Run(handler, [](net::TcpStream& stream) {
    EXPECT_OK(stream.WriteAll(kGet));
    EXPECT_EQ(WithoutDates(*ReadToEnd(stream)), Ok("127.0.0.1", "Connection: close\r\n"));
  });
}

TEST_P(HttpOverTcp, ADrainClosesAnIdleConnectionCleanly) {
  Run(Hello, [&](net::TcpStream& stream) {
    EXPECT_OK(stream.WritePieces({kGet, "\r\n"}));
    char first = 0;
    EXPECT_OK(stream.Read({&first, 1}));
    drain_.Cancel();
    EXPECT_EQ(WithoutDates(first + *ReadToEnd(stream)), Ok("hello"));
  });
}

}  // namespace
}  // namespace weft::http
