// What a handler may do with a request and its response: at once, from elsewhere, late, or wrongly.

#include <optional>
#include <ranges>
#include <span>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "weft/coro/cancel.h"
#include "weft/coro/fiber.h"
#include "weft/coro/offload.h"
#include "weft/coro/paths.h"
#include "weft/coro/patterns.h"
#include "weft/coro/per_loop.h"
#include "weft/coro/semaphore.h"
#include "weft/coro/status.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/net/http/error.h"
#include "weft/net/http/headers.h"
#include "weft/net/http/testing.h"

namespace weft::http {
namespace {

using ExchangeTest = ServedTest;
WEFT_ON_EACH_BACKEND_AND_VERSION(ExchangeTest);

TEST_P(ExchangeTest, TheObviousProxyStreamsBothWaysAtOnce) {
  Client upstream;
  auto handler = [&](Request& request, Response& response) {
    if (request.path() == "/origin") return Pump(request.body(), response);
    return upstream.Send({.method = "POST",
                          .url = url_ + "origin",
                          .body_source = [&](std::span<char> into) { return request.Read(into); }},
                         [&](IncomingReply& reply) { return Pump(reply, response); });
  };
  const std::string body = testing::Pattern(1 << 20);
  Run(handler, [&] {
    EXPECT_OK(ForEach(std::views::iota(0, 12), {}, [&](int) {
      EXPECT_TRUE(client_->Fetch({.method = "POST", .url = url_, .body = body})->body == body);
    }));
    net::TcpStream paused = Dial(absl::StrCat(kPost, "Content-Length: 1000000\r\n\r\nearly"));
    EXPECT_THAT(ReadThrough(paused, "early"), EndsWith("early"));
  });
}

TEST_P(ExchangeTest, AnEarlyReplyPassesAProxyWhoseClientHasPaused) {
  Client upstream;
  auto handler = [&](Request& request, Response& response) {
    if (request.path() == "/origin")
      return response.SetStatus(request.query() == "ok" ? 200 : 401), response.Send("early");
    return upstream.Send({.method = "POST",
                          .url = absl::StrCat(url_, "origin?", request.query()),
                          .body_source = [&](std::span<char> into) { return request.Read(into); }},
                         [&](IncomingReply& reply) { return Pump(reply, response); });
  };
  options_.limits.body_timeout = absl::Hours(1);
  Run(handler, [&] {
    for (const char* line : {"POST /?ok", "POST /?refused"}) {
      net::TcpStream paused = Dial(Get(line, "Content-Length: 1000000\r\n") + "some");
      EXPECT_THAT(ReadThrough(paused, "\r\n0\r\n\r\n"), EndsWith("early\r\n0\r\n\r\n"));
    }
  });
}

TEST_P(ExchangeTest, AHandlerMayAnswerFromAnotherLoopOrThread) {
  auto handler = [](Request& request, Response& response) {
    auto answer = [&] { return Describe(request, response); };
    return request.path() == "/pool" ? Offload(answer) : CallOn(1 - CurrentLoopIndex(), answer);
  };
  Run(handler, [&] {
    std::string requests, replies;
    for (int i = 0; i < 100; ++i) {
      requests += Post("", absl::StrCat(i)) + Get("GET /pool");
      replies += Ok(absl::StrCat("POST /  - ", i)) + Ok("GET /pool  - ");
    }
    net::TcpStream stream = Dial(requests + Get("GET /", "Connection: close\r\n"));
    EXPECT_EQ(WithoutDates(*ReadToEnd(stream)), replies + Ok("GET /  - ", "Connection: close\r\n"));
  });
}

TEST_P(ExchangeTest, OnlyAStatusThatTheHandlerChoseBlamesTheClient) {
  auto handler = [](Request& request, Response& response) -> absl::Status {
    response.AddHeader("Retry-After", "5");
    response.AddHeader("Content-Encoding", "br");
    if (request.path() == "/file") return ReadFile("/no/such/file").status();
    if (request.path() == "/url") return Client().Get("nonsense").status();
    return request.path() == "/own" ? absl::NotFoundError("secret") : Error(422, "shown");
  };
  Run(handler, [&] {
    for (const auto& [path, body] : {std::pair{"file", "500 Internal Server Error\n"},
                                     {"url", "500 Internal Server Error\n"},
                                     {"own", "404 Not Found\n"},
                                     {"", "422 Unprocessable Content: shown\n"}}) {
      const Reply reply = *client_->Get(url_ + path);
      EXPECT_EQ(reply.body, body);
      EXPECT_EQ(reply.headers.Get("Retry-After"), "5");
      EXPECT_EQ(reply.headers.Get("Content-Encoding"), std::nullopt);
    }
  });
  EXPECT_THAT(errors_, ElementsAre(HasSubstr("/no/such/file"), HasSubstr("a URL begins")));
}

TEST_P(ExchangeTest, AHandlersOwnCodesFollowGoogleRpcAndADependencysNeverBlameTheClient) {
  // By code, from Cancelled to Unauthenticated.
  constexpr int kOwn[] = {499, 500, 400, 504, 404, 409, 403, 429,
                          400, 409, 400, 501, 500, 503, 500, 401};
  constexpr int kMarked[] = {500, 500, 500, 504, 500, 500, 500, 503,
                             500, 500, 500, 500, 500, 503, 500, 500};
  auto handler = [](Request& request, Response&) {
    const absl::Status error(static_cast<absl::StatusCode>(std::stoi(std::string(request.query()))),
                             "secret");
    return request.path() == "/own" ? error : Annotate(FromDependency(error), "context");
  };
  Run(handler, [&] {
    for (int code = 1; code <= 16; ++code) {
      const Reply own = *client_->Get(absl::StrCat(url_, "own?", code));
      const Reply marked = *client_->Get(absl::StrCat(url_, "marked?", code));
      EXPECT_EQ(own.status, kOwn[code - 1]) << code;
      EXPECT_EQ(marked.status, kMarked[code - 1]) << code;
      EXPECT_THAT(own.body + marked.body, Not(HasSubstr("secret")));
    }
  });
  EXPECT_EQ(Failure::Of(FromDependency(Error(404, "secret"))).status, 500);
  EXPECT_THAT(errors_, ::testing::Contains("GET /marked: context: secret").Times(16));
}

TEST_P(ExchangeTest, TheClientMarksItsOwnErrorsAndLeavesTheCallersAlone) {
  Run(Hello, [&] {
    const absl::Status too_large = client_->Fetch({.url = url_, .max_body_size = 1}).status();
    EXPECT_TRUE(IsFromDependency(too_large));
    EXPECT_THAT(too_large.message(), HasSubstr(url_));
    EXPECT_EQ(
        client_->Send({.url = url_}, [](IncomingReply&) { return absl::NotFoundError("mine"); }),
        absl::NotFoundError("mine"));
  });
}

TEST_P(ExchangeTest, AFallbackArrivesFromInsideAnExpiredTimeout) {
  const std::string large = testing::Pattern(3'000'000);
  auto handler = [&](Request& request, Response& response) -> absl::Status {
    if (request.path() == "/504")
      return testing::Forever().IgnoreError(), response.SetStatus(504), response.Send("late");
    const Timeout timeout(absl::Milliseconds(1));
    testing::Forever().IgnoreError();
    if (request.path() == "/afar") {
      const Shield starts;
      return CallOn(1 - CurrentLoopIndex(), [&] {
        const Timeout expired(absl::ZeroDuration());
        return response.Send("late");
      });
    }
    if (request.path() == "/large") return response.Send(large);
    do {
      WEFT_RETURN_IF_ERROR(response.Write("late"));
    } while (request.path() == "/endless");
    return absl::OkStatus();
  };
  options_.limits.handler_timeout = absl::Milliseconds(200);
  LogResponses();
  Run(handler, [&] {
    for (const char* path : {"504", "afar", "stream"})
      EXPECT_EQ(client_->Get(url_ + path).value_or(Reply()).body, "late") << path;
    EXPECT_TRUE(client_->Get(url_ + "large")->body == large);
    EXPECT_FALSE(client_->Get(url_ + "endless").ok());
  });
  EXPECT_THAT(
      log_, ElementsAre("/504 504", "/afar 200", "/stream 200", "/large 200", "/endless 200 cut"));
}

TEST_P(ExchangeTest, AHeartbeatInAnExpiredTimeoutLeavesAtOnceEveryTime) {
  Semaphore heard(0);
  auto handler = [&](Request&, Response& response) {
    for (int beat = 0; beat < 40; ++beat) {
      {
        const Timeout quiet(absl::Microseconds(100));
        testing::Forever().IgnoreError();
        WEFT_RETURN_IF_ERROR(response.Write("beat"));
      }
      WEFT_RETURN_IF_ERROR(heard.Acquire());
    }
    return absl::OkStatus();
  };
  Run(handler, [&] {
    net::TcpStream stream = Dial(kGet);
    for (int beat = 0; beat < 40; ++beat, heard.Release())
      EXPECT_THAT(ReadThrough(stream, "beat"), EndsWith("beat"));
    EXPECT_THAT(ReadThrough(stream, "0\r\n\r\n"), EndsWith("0\r\n\r\n"));
  });
}

TEST_P(ExchangeTest, HeadOnAnEndlessRouteEndsAndKeepsTheConnection) {
  auto handler = [](Request& request, Response& response) -> absl::Status {
    if (request.method() == "GET") return Hello(request, response);
    for (;;) {
      WEFT_RETURN_IF_ERROR(response.Write("tick"));
      if (request.path() == "/waits") WEFT_RETURN_IF_ERROR(testing::Forever());
    }
  };
  LogResponses();
  Run(handler, [&] {
    const std::string head = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n";
    net::TcpStream stream = Dial(Get("HEAD /busy") + Get("HEAD /waits") + kGet);
    EXPECT_EQ(ReadThrough(stream, "hello"), head + head + Ok("hello"));
  });
  EXPECT_THAT(log_, ElementsAre("/busy 200", "/waits 200", "/p 200"));
  EXPECT_THAT(errors_, IsEmpty());
}

TEST_P(ExchangeTest, TrailersAndInterimRepliesGoBothWays) {
  auto handler = [](Request& request, Response& response) -> absl::Status {
    EXPECT_LE(request.arrival(), Now());
    WEFT_RETURN_IF_ERROR(response.SendInterim(103, {{"Link", "</a.css>"}}));
    WEFT_RETURN_IF_ERROR(Pump(request, response));
    response.AddTrailer("Echo", request.trailers().Get("Sum").value_or("none"));
    return absl::OkStatus();
  };
  Run(handler, [&] {
    const Headers trailers = {{"Sum", "42"}};
    std::string hints;
    const Reply reply = *client_->Fetch({.method = "PUT",
                                         .url = url_,
                                         .body = "data",
                                         .trailers = &trailers,
                                         .on_interim = [&](int status, const Headers& headers) {
                                           hints = absl::StrCat(status, " ", headers.text());
                                         }});
    EXPECT_THAT(hints, ::testing::StrCaseEq("103 Link: </a.css>\r\n"));
    EXPECT_EQ(reply.body, "data");
    EXPECT_THAT(reply.trailers.text(), ::testing::StrCaseEq("Echo: 42\r\n"));
  });
}

TEST_P(ExchangeTest, BeginBeforeReadStillInvitesTheBody) {
  Run([](Request& request,
         Response& response) { return response.Begin().IgnoreError(), Pump(request, response); },
      [&] {
        net::TcpStream stream = Dial(Get("PUT /", "Expect: 100-continue\r\nContent-Length: 4\r\n"));
        EXPECT_EQ(ReadThrough(stream, "\r\n\r\n"), "HTTP/1.1 100 Continue\r\n\r\n");
        EXPECT_OK(stream.WriteAll("body"));
        EXPECT_THAT(ReadThrough(stream, "0\r\n\r\n"),
                    EndsWith("chunked\r\n\r\n4\r\nbody\r\n0\r\n\r\n"));
      });
}

WEFT_TEST(Exchanges, AnAbsoluteTargetOverridesHost) {
  auto host = [](Request& request, Response& response) {
    return response.Send(request.headers().Get("Host").value_or(""));
  };
  EXPECT_EQ(Exchange(Get("GET http://far:81?x") + "GET HTTP://old/ HTTP/1.0\r\n\r\n", host),
            Ok("far:81") + Ok("old", "Connection: close\r\n"));
  for (const char* line : {"GET http://user@far/", "GET http:///"})
    EXPECT_THAT(Exchange(Get(line), host), StartsWith("HTTP/1.1 400"));
}

WEFT_TEST(Exchanges, ResetContentHasNoBodyAndSaysSo) {
  auto reset = [](Request&, Response& response) {
    return response.SetStatus(205), response.Write("x");
  };
  EXPECT_EQ(Exchange(kGet, reset), "HTTP/1.1 205 Reset Content\r\nContent-Length: 0\r\n\r\n");
}

WEFT_TEST(Exchanges, ATrailerIsSentOrIsAnError) {
  auto early = [](Request&, Response& response) {
    return response.AddTrailer("A", "b"), response.Send("x");
  };
  EXPECT_THAT(Exchange(kGet, early), EndsWith("1\r\nx\r\n0\r\nA: b\r\n\r\n"));
  auto forged = [](Request&, Response& response) {
    return response.AddTrailer("A", "b\r\n\r\nHTTP"), response.Write("x");
  };
  EXPECT_EQ(Exchange(kGet, forged), "reset");
  auto late = [](Request&, Response& response) {
    EXPECT_OK(response.Begin(1));
    response.AddTrailer("A", "b");
    return response.Write("x");
  };
  EXPECT_EQ(Exchange(kGet, late), "reset");
}

WEFT_TEST(Exchanges, ALoopOfWritesEndsWhenCancelledThoughEachHasANewTimeout) {
  auto handler = [](Request&, Response& response) -> absl::Status {
    const CancelHandle handle;
    const CancelOn block(handle);
    handle.Cancel();
    for (int64_t hours = 1;; ++hours) {
      const Timeout timeout(absl::Hours(hours));
      WEFT_RETURN_IF_ERROR(response.Write({}));
    }
  };
  EXPECT_EQ(Exchange(kGet, handler), "reset");
}

TEST_P(ExchangeTest, ALongPollThatADrainCancelsIsAQuiet503AndHooksSeeItsNotes) {
  auto handler = [&](Request& request, Response&) {
    request.notes().Add("user", "ada");
    const net::CancelOnDrain until_drain;
    return drain_.Cancel(), testing::Forever();
  };
  options_.render_error = [](const Request& request, Response& response, const Failure&) {
    return response.Send(request.notes().text());
  };
  Run(handler, [&] {
    const Reply reply = *client_->Get(url_);
    EXPECT_EQ(reply.status, 503);
    EXPECT_EQ(reply.body, "user: ada\r\n");
  });
  EXPECT_THAT(errors_, IsEmpty());
}

}  // namespace
}  // namespace weft::http
