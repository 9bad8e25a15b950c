// Any allocation of a server may fail.

#include <new>
#include <optional>
#include <ranges>
#include <string>
#include <thread>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "gtest/gtest.h"
#include "weft/coro/channel.h"
#include "weft/coro/combine.h"
#include "weft/coro/fiber.h"
#include "weft/coro/patterns.h"
#include "weft/coro/status.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/coro/testing/memory_stream.h"
#include "weft/loop/testing/process_state.h"
#include "weft/net/buffered_stream.h"
#include "weft/net/http/router.h"
#include "weft/net/http/testing.h"
#include "weft/net/http/text.h"
#include "weft/net/http/tls_server.h"
#include "weft/net/http/url.h"
#include "weft/net/http/websocket_client.h"
#include "weft/net/tls/certificates.h"

namespace weft::http {
namespace {

WEFT_FIBER_SUITE(NoMemoryTest);

Router Routes() {
  Router router;
  router.Add("POST", "/echo/{id}", Describe);
  router.Add("GET", "/fail", [](Request&, Response&) {
    return absl::InternalError("a message that is long enough to allocate");
  });
  router.Add("GET", "/slow", [](Request&, Response& response) {
    WEFT_RETURN_IF_ERROR(response.Write("slow"));
    return Sleep(absl::Milliseconds(110));
  });
  router.Add("GET", "/ws", [](Request& request, Response& response) {
    auto echo = [](WebSocket& socket) -> absl::Status {
      WEFT_RETURN_IF_ERROR(Sleep(absl::Milliseconds(110)));
      WEFT_ASSIGN_OR_RETURN(const auto message, socket.Receive());
      return message ? socket.Send(*message) : absl::OkStatus();
    };
    return AcceptWebSocket(request, response, echo, {.ping_interval = absl::Milliseconds(50)});
  });
  return router;
}

// Returns whether it was answered. What it is answered with must be right.
bool IsAnswered(Client& client, const std::string& url, int i) {
  const std::string text(1 << i % 17, 'x');
  if (i % 16 == 0) {
    return ConnectWebSocket(client, {.url = url + "/ws"},
                            [&](WebSocket& socket) -> absl::Status {
                              WEFT_RETURN_IF_ERROR(socket.Send(text));
                              WEFT_ASSIGN_OR_RETURN(const auto echo, socket.Receive());
                              EXPECT_TRUE(!echo || echo->data == text);
                              return absl::OkStatus();
                            })
        .ok();
  }
  if (i % 4 == 1) return client.Get(url + (i % 16 == 1 ? "/slow" : "/fail")).ok();
  const auto reply = client.Fetch({.method = "POST",
                                   .url = url + "/echo/1",
                                   .headers = {{"Connection", i % 2 == 0 ? "close" : "keep-alive"}},
                                   .body = text});
  if (!reply.ok() || reply->status == 503) return false;
  EXPECT_TRUE(reply->body == "POST /echo/1  - " + text)
      << reply->status << reply->body.substr(0, 99);
  return true;
}

TEST_P(NoMemoryTest, OnlyTheRequestFailsAndTheServerRecovers) {
  if (testing::kSanitized) GTEST_SKIP() << "a sanitizer has its own operator new";
  const tls::TestAuthority authority;
  const auto context = *tls::ServerContext::Create({.identities = {authority.Issue("127.0.0.1")}});
  const Router router = Routes();
  for (const bool secure : {false, true}) {
    net::TcpListener listener = *net::TcpListener::Bind("127.0.0.1:0");
    const std::string url = absl::StrCat(secure ? "https://" : "http://", listener.address());
    auto serve = [&] {
      const ServerOptions options{.limits = {.shed_load = true}};
      return secure ? ServeTls(listener, context, router, options)
                    : Serve(listener, router, options);
    };
    Channel<unsigned> rates;
    auto obey = [&] {
      while (const std::optional<unsigned> rate = *rates.Receive()) testing::FailAllocations(*rate);
    };
    std::thread server([&] {
      testing::RunInFiber([&] { return WithService(serve, obey); }, Options({.loops = 1}));
    });
    auto visit = [&] {
      Client client({.tls = {.roots = authority.root()}, .max_idle_connections = 4});
      for (const unsigned rate : {0, 300, 40, 0}) {
        for (int twice = 0; twice < 2; ++twice) EXPECT_OK(rates.Send(rate));
        int answered = 0;
        EXPECT_OK(ForEach(std::views::iota(0, 400), {.limit = 50},
                          [&](int i) { answered += IsAnswered(client, url, i) ? 1 : 0; }));
        // A WebSocket that a slow machine kept from answering a ping is closed.
        EXPECT_GE(answered, rate == 0 ? 370 : 1) << rate;
      }
    };
    testing::RunInFiber(visit, Options({.loops = 1}));
    rates.Close();
    server.join();
  }
}

WEFT_FIBER_TEST(NoMemoryTest, FormattingThrowsAndDestructorsGiveUp) {
  if (testing::kSanitized) GTEST_SKIP() << "a sanitizer has its own operator new";
  auto starved = [](auto function) {
    testing::FailAllocations(1);
    const absl::Cleanup feed = [] { testing::FailAllocations(0); };
    function();
  };
  EXPECT_THROW(starved([] { FormatDate(absl::UnixEpoch()); }), std::bad_alloc);
  EXPECT_THROW(starved([] { PercentEncodePath("            "); }), std::bad_alloc);

  const tls::TestAuthority authority;
  const auto server = *tls::ServerContext::Create({.identities = {authority.Issue("a.test")}});
  const auto client = *tls::ClientContext::Create({.roots = authority.root()});
  for (const bool has_output : {false, true}) {
    const auto pipe = testing::MemoryStreamPair();
    absl::StatusOr<tls::Stream> near;
    absl::StatusOr<tls::Stream> far;
    ASSERT_OK(All([&] { near = server.Accept(*pipe.first); },
                  [&] { far = client.Connect(*pipe.second, "a.test"); }));
    std::optional<net::BufferedStream> buffered(std::in_place, *near);
    if (has_output) ASSERT_OK(buffered->WriteAll(std::string(1000, 'x')));
    const absl::Status gone = absl::UnknownError("");
    starved([&] { buffered.reset(), near = gone; });
    EXPECT_TRUE(!has_output || pipe.first->aborted());
    pipe.first->Close().IgnoreError();
    EXPECT_FALSE(far->ReadToEnd(4096).ok());
  }
}

}  // namespace
}  // namespace weft::http
