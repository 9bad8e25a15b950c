#include "weft/net/http/reverse_proxy.h"

#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "weft/coro/event.h"
#include "weft/coro/patterns.h"
#include "weft/coro/status.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/net/http/error.h"
#include "weft/net/http/headers.h"
#include "weft/net/http/testing.h"
#include "weft/net/http/websocket_client.h"

namespace weft::http {
namespace {

class ProxyTest : public ServedTest {
 protected:
  // `url_` is the proxy's.
  void Through(Handler origin, absl::FunctionRef<void()> body,
               const ReverseProxyOptions& options = {}) {
    net::TcpListener listener = *net::TcpListener::Bind("127.0.0.1:0");
    origin_address_ = listener.address().ToString();
    Run(*ReverseProxy::Create(absl::StrCat("http://", origin_address_, "/base/"), options), [&] {
      const ServerOptions quiet{
          .serve = {.grace_period = absl::Hours(1), .on_error = [](const absl::Status&) {}}};
      EXPECT_OK(WithService([&] { return Serve(listener, origin, quiet); }, body));
    });
  }

  std::string origin_address_;
};
WEFT_ON_EACH_BACKEND_AND_VERSION(ProxyTest);

absl::Status ShowHead(Request& request, Response& response) {
  response.AddHeader("Keep-Alive", "timeout=1");
  response.AddHeader("Set-Cookie", "a=1");
  response.AddHeader("Set-Cookie", "b=2");
  return response.Send(absl::StrCat(request.target(), "\r\n", request.headers().text()));
}

Call WithForgedHeaders(std::string_view url) {
  return {.url = url,
          .headers = {{"Host", "site"},
                      {"Connection", "X-Hop"},
                      {"X-Hop", "1"},
                      {"X-Forwarded-For", "6.6.6.6"},
                      {"X_Forwarded_Proto", "https"},
                      {"Proxy-Authorization", "a"},
                      {"X-End", "2"}}};
}

TEST_P(ProxyTest, DropsHopByHopAndForgedHeaders) {
  client_ = std::make_unique<Client>();  // Only HTTP/1.1 can name headers in Connection.
  Through(ShowHead,
          [&] {
            const Reply reply = *client_->Fetch(WithForgedHeaders(url_ + "api/x%2Fy?q"));
            EXPECT_EQ(
                reply.body,
                absl::StrCat("/base/x%2Fy?q\r\nHost: ", origin_address_,
                             "\r\nX-End: 2\r\nX-Forwarded-For: 127.0.0.1\r\nX-Forwarded-Host: "
                             "site\r\nX-Forwarded-Proto: http\r\n"));
            EXPECT_EQ(reply.headers.Count("Keep-Alive"), 0U);
            EXPECT_EQ(reply.headers.Count("Set-Cookie"), 2U);
            EXPECT_THAT(client_->Get(url_ + "apiary")->body, StartsWith("/base/apiary\r\n"));
            EXPECT_EQ(client_->Get(url_ + "%2e%2e/secret")->status, 400);
            EXPECT_GT(client_->Fetch({.method = "HEAD", .url = url_})->declared_length, 10U);
          },
          {.strip_prefix = "/api"});
}

TEST_P(ProxyTest, TrustsForwardingHeadersAndRewritesOnRequest) {
  auto rewrite = [](const Request&, std::string& url, Headers& headers) {
    return url += "?added", headers.Remove("X-End"), absl::OkStatus();
  };
  Through(ShowHead,
          [&] {
            const std::string seen = client_->Fetch(WithForgedHeaders(url_))->body;
            EXPECT_THAT(seen, StartsWith("/base/?added\r\nHost: site\r\n"));
            EXPECT_THAT(seen, HasSubstr("X-Forwarded-For: 6.6.6.6, 127.0.0.1\r\n"));
            EXPECT_THAT(seen, Not(HasSubstr("X-End")));
          },
          {.keep_host = true, .trust_forwarded = true, .rewrite = rewrite});
}

TEST_P(ProxyTest, CarriesBodiesTrailersHintsAndExpectations) {
  auto origin = [](Request& request, Response& response) -> absl::Status {
    if (request.path() == "/base/no") return Error(403);
    WEFT_RETURN_IF_ERROR(response.SendInterim(103, {{"Link", "a"}}));
    WEFT_RETURN_IF_ERROR(Pump(request, response));
    return response.AddTrailer("Echo", request.trailers().Get("Sum").value_or("")),
           absl::OkStatus();
  };
  const std::string body = testing::Pattern(5'000'000);
  Through(origin, [&] {
    const Headers trailers = {{"Sum", "42"}};
    int hints = 0;
    const Reply reply = *client_->Fetch({.method = "PUT",
                                         .url = url_,
                                         .headers = {{"Expect", "100-continue"}},
                                         .body = body,
                                         .trailers = &trailers,
                                         .on_interim = [&](int, const Headers&) { ++hints; }});
    EXPECT_TRUE(reply.body == body);
    EXPECT_EQ(reply.trailers.Get("Echo"), "42");
    EXPECT_EQ(hints, 1);
    net::TcpStream refused = Dial(Get("PUT /no", "Expect: 100-continue\r\nContent-Length: 9\r\n"));
    EXPECT_THAT(ReadThrough(refused, "\r\n"), StartsWith("HTTP/1.1 403"));
  });
}

TEST_P(ProxyTest, TunnelsAWebSocket) {
  auto origin = [](Request& request, Response& response) {
    return AcceptWebSocket(request, response, [](WebSocket& socket) {
      return socket.Send(socket.Receive()->value().data + "!");
    });
  };
  Through(origin, [&] {
    EXPECT_OK(ConnectWebSocket(*client_, {.url = url_}, [](WebSocket& socket) {
      EXPECT_OK(socket.Send("hi"));
      EXPECT_EQ(socket.Receive()->value().data, "hi!");
      return socket.Receive().status();
    }));
  });
  EXPECT_THAT(errors_, IsEmpty());
}

TEST_P(ProxyTest, PassesOnADepartureAndNeverHidesATruncation) {
  Event waiting, cancelled;
  auto origin = [&](Request& request, Response& response) {
    if (request.path() == "/base/half")
      return response.Write("half").IgnoreError(), absl::DataLossError("");
    waiting.Set();
    const absl::Status status = testing::Forever();
    return cancelled.Set(), status;
  };
  Through(origin, [&] {
    EXPECT_NE(client_->Get(url_ + "half").value_or(Reply()).status, 200);
    net::TcpStream leaver = Dial(kGet);
    EXPECT_OK(waiting.Wait());
    leaver.Abort();
    leaver = {};
    EXPECT_OK(cancelled.Wait());
  });
  EXPECT_THAT(errors_, ElementsAre(HasSubstr("/half")));
}

TEST_P(ProxyTest, ReportsAnUpstreamThatIsDownOrSlow) {
  auto origin = [](Request&, Response&) { return testing::Forever(); };
  auto rewrite = [](const Request& request, std::string& url, Headers&) {
    if (request.path() == "/tls") url.insert(4, "s");
    return absl::OkStatus();
  };
  Through(origin,
          [&] {
            EXPECT_EQ(client_->Get(url_ + "slow")->body, "504 Gateway Timeout\n");
            EXPECT_EQ(client_->Get(url_ + "tls")->body, "502 Bad Gateway\n");
          },
          {.client = {.io_timeout = absl::Milliseconds(20)}, .rewrite = rewrite});
  EXPECT_THAT(errors_, ElementsAre(HasSubstr("timed out"), HasSubstr("TLS")));
}

TEST_P(ProxyTest, AClientThatAbandonsADownloadIsNotTheUpstreamsFailure) {
  auto origin = [](Request&, Response& response) -> absl::Status {
    for (;;) WEFT_RETURN_IF_ERROR(response.Write(std::string(10'000, 'x')));
  };
  Through(origin, [&] {
    net::TcpStream stream = Dial(kGet);
    EXPECT_THAT(ReadThrough(stream, "xxx"), StartsWith("HTTP/1.1 200"));
  });
  EXPECT_THAT(errors_, IsEmpty());
}

}  // namespace
}  // namespace weft::http
