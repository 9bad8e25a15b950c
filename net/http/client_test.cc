#include "weft/net/http/client.h"

#include <algorithm>
#include <atomic>
#include <functional>
#include <mutex>
#include <ranges>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "weft/coro/combine.h"
#include "weft/coro/event.h"
#include "weft/coro/patterns.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/net/buffered_stream.h"
#include "weft/net/http/tls_server.h"
#include "weft/net/http/url.h"
#include "weft/net/tls/certificates.h"

namespace weft::http {
namespace {

using testing::ErrnoIn;

class ClientTest : public testing::FiberTest {
 protected:
  void Run(const std::function<absl::Status()>& server, const std::function<void()>& body) {
    testing::RunInFiber([&] { return WithService(server, [&] { body(), client_ = nullptr; }); },
                        Options());
  }
  void WithServer(Handler handler, const std::function<void()>& body) {
    Run([&] { return Serve(listener_, handler); }, body);
  }

  // Answers each request's head with the next of `replies`. An empty one, or the last, closes.
  void WithScript(std::vector<std::string> replies, const std::function<void()>& body) {
    auto play = [&](net::TcpStream& tcp) -> absl::Status {
      ++connections_;
      net::BufferedStream stream(tcp);
      while (requests_ < replies.size()) {
        if (stream.ReadUntil("\r\n\r\n").value_or("").empty()) return absl::OkStatus();
        const std::string& reply = replies[requests_++];
        if (reply.empty()) break;
        WEFT_RETURN_IF_ERROR(stream.WriteAll(reply));
      }
      const absl::Status status = stream.Close();
      closed_.Set();
      return status;
    };
    Run([&] { return net::Serve(listener_, play); }, body);
  }

  net::TcpListener listener_ = *net::TcpListener::Bind("127.0.0.1:0");
  const std::string url_ = absl::StrCat("http://", listener_.address(), "/");
  std::unique_ptr<Client> client_ = std::make_unique<Client>();
  std::atomic<size_t> connections_ = 0;
  std::atomic<size_t> requests_ = 0;
  Event closed_;
};
WEFT_ON_EACH_BACKEND(ClientTest);

constexpr char kHi[] = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhi";

absl::Status Mirror(Request& request, Response& response) {
  response.AddHeader("Seen", absl::StrCat(request.method(), " ", request.target(), " ",
                                          request.headers().Get("Host").value()));
  for (std::string buffer(10'000, '\0');;) {
    WEFT_ASSIGN_OR_RETURN(const size_t size, request.Read(buffer));
    if (size == 0) return absl::OkStatus();
    WEFT_RETURN_IF_ERROR(response.Write({buffer.data(), size}));
  }
}

TEST_P(ClientTest, StreamsLargeBodiesBothWaysAtOnce) {
  const std::string body = testing::Pattern(12'000'000);
  WithServer(Mirror, [&] {
    const Reply whole = *client_->Fetch(
        {.method = "PUT", .url = url_ + "a b?c", .headers = {{"host", "h"}}, .body = body});
    EXPECT_EQ(whole.headers.Get("Seen"), "PUT /a%20b?c h");
    EXPECT_TRUE(whole.body == body);
    for (const std::optional<uint64_t> length : {std::optional<uint64_t>(), {300'000}, {300'001}}) {
      std::string_view rest = std::string_view(body).substr(0, 300'000);
      auto source = [&](std::span<char> buffer) {
        const size_t size = rest.copy(buffer.data(), buffer.size());
        return rest.remove_prefix(size), size;
      };
      const absl::StatusOr<Reply> reply = client_->Fetch(
          {.method = "POST", .url = url_, .body_source = source, .body_length = length});
      EXPECT_TRUE(length == 300'001U ? absl::IsInvalidArgument(reply.status())
                                     : reply->body == body.substr(0, 300'000));
    }
  });
}

TEST_P(ClientTest, IsSharedByAllLoopsOverTlsAndReusesConnections) {
  const tls::TestAuthority authority;
  const auto context = *tls::ServerContext::Create(
      {.identities = {authority.Issue("localhost")}, .client_roots = authority.root()});
  client_ = std::make_unique<Client>(
      ClientOptions{.tls = {.roots = authority.root(), .identity = authority.Issue("caller")}});
  std::mutex mutex;
  std::set<uint16_t> ports;
  auto handler = [&](Request& request, Response& response) {
    std::unique_lock lock(mutex);
    ports.insert(request.peer_address().port());
    lock.unlock();
    return response.Send(absl::StrCat(TlsOf(request)->PeerSubject(), request.path()));
  };
  Run([&] { return ServeTls(listener_, context, handler); },
      [&] {
        const uint16_t port = listener_.address().port();
        EXPECT_OK(ForEach(std::views::iota(0, 200), {.limit = 6, .all_loops = true}, [&](int i) {
          EXPECT_EQ(client_->Get(absl::StrCat("https://localhost:", port, "/", i))->body,
                    absl::StrCat("CN=caller/", i));
        }));
        EXPECT_TRUE(absl::IsUnauthenticated(
            client_->Get(absl::StrCat("https://127.0.0.1:", port)).status()));
      });
  EXPECT_LE(ports.size(), 6U);
}

TEST_P(ClientTest, ReadsEveryKindOfFraming) {
  WithScript(
      {"HTTP/1.1 103 Hints\r\n\r\nHTTP/1.1 404 No\r\nTransfer-Encoding: "
       "chunked\r\n\r\n1\r\na\r\n0\r\nT: x\r\n\r\n",
       "HTTP/1.1 200 OK\r\nContent-Length: 999999999999\r\n\r\n",
       "HTTP/1.1 304 Same\r\nContent-Length: 5\r\n\r\n", "HTTP/1.0 200 OK\r\n\r\nuntil the end"},
      [&] {
        const Reply chunked = *client_->Get(url_);
        EXPECT_EQ(chunked.status, 404);
        EXPECT_EQ(chunked.body, "a");
        const Reply head = *client_->Fetch({.method = "HEAD", .url = url_});
        EXPECT_EQ(head.body, "");
        EXPECT_EQ(head.declared_length, 999999999999U);
        EXPECT_EQ(client_->Get(url_)->status, 304);
        EXPECT_EQ(client_->Get(url_)->body, "until the end");
      });
  EXPECT_EQ(connections_, 1U);
}

TEST_P(ClientTest, AMalformedOrTruncatedReplyIsAnErrorAndIsNotRetried) {
  const std::vector<std::string> replies = {
      "SSH-2.0-OpenSSH\r\n", "HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab",
      "HTTP/1.1 200 OK\r\nTransfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n",
      "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nab\r\n0\r\n\r\n",
      "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nabc"};
  WithScript(replies, [&] {
    for (const std::string& reply : replies)
      EXPECT_TRUE(absl::IsDataLoss(client_->Get(url_).status())) << reply;
  });
  EXPECT_EQ(connections_, replies.size());
}

TEST_P(ClientTest, RetriesOnlyAnIdempotentRequestOnAReusedConnection) {
  WithScript({"", kHi, "", kHi, "", kHi, "HTTP/1.1 2"}, [&] {
    EXPECT_EQ(ErrnoIn(client_->Get(url_)), ECONNRESET);  // A new connection.
    EXPECT_OK(client_->Get(url_));
    EXPECT_OK(client_->Get(url_));  // Sent twice.
    EXPECT_EQ(client_->Fetch({.method = "POST", .url = url_ + "?secret"}).status().message(),
              "POST " + url_ + ": the server closed the connection");
    EXPECT_EQ(requests_, 5U);
    EXPECT_OK(client_->Get(url_));
    EXPECT_FALSE(client_->Get(url_).ok());  // The reply had begun.
  });
  EXPECT_EQ(connections_, 4U);
}

TEST_P(ClientTest, APostAvoidsAConnectionThatClosedWhileIdle) {
  WithScript({kHi}, [&] {
    EXPECT_OK(client_->Get(url_));
    EXPECT_OK(closed_.Wait());
    requests_ = 0;
    EXPECT_OK(client_->Fetch({.method = "POST", .url = url_}));
  });
}

TEST_P(ClientTest, HearsAnEarlyRefusalOfItsUpload) {
  WithServer(Mirror, [&] {
    EXPECT_EQ(client_->Fetch({.method = "POST", .url = url_, .body = std::string(40'000'000, 'x')})
                  ->status,
              413);
  });
}

absl::Status SleepUntilDrain() {
  const net::CancelOnDrain idle;
  return testing::Forever().IgnoreError(), absl::OkStatus();
}

TEST_P(ClientTest, EnforcesItsLimitsAndRefusesInjectedHeaders) {
  auto handler = [](Request& request, Response& response) {
    return request.path() == "/slow" ? SleepUntilDrain() : response.Write(std::string(11, 'x'));
  };
  WithServer(handler, [&] {
    EXPECT_TRUE(absl::IsResourceExhausted(Client({.max_body_size = 10}).Get(url_).status()));
    EXPECT_OK(Client({.max_body_size = 11}).Get(url_));
    EXPECT_EQ(ErrnoIn(Client({.io_timeout = absl::Milliseconds(1)}).Get(url_ + "slow")), ETIMEDOUT);
    for (const Call& call : {Call{.url = url_, .headers = {{"X", "a\r\nY: b"}}},
                             Call{.method = "GET / HTTP/1.1\r\n", .url = url_},
                             Call{.url = url_, .headers = {{"Content-Length", "1"}}}}) {
      EXPECT_TRUE(absl::IsInvalidArgument(client_->Fetch(call).status()));
    }
  });
}

TEST_P(ClientTest, ReadsIrregularRepliesButNeverReusesTheirConnections) {
  const std::string ok = "HTTP/1.1 200 OK\r\n";
  const std::string sized = "Content-Length: 5\r\n\r\nhello";
  const std::string chunked = ok + "Transfer-Encoding: chunked\r\n\r\n";
  const std::vector<std::string> replies = {
      "HTTP/1.1 200 OK\nContent-Length: 5\n\nhello",
      "\r\nhttp/1.1  200\r\n" + sized,
      "HTTP/1.1 100 Continue\n\n" + ok + sized,
      ok + "X-Mode : a\r\n" + sized,
      ok + "no colon\r\nbad name: a\r\n" + sized,
      ok + "Folded: a\r\n b\r\nOdd: \x01\x7f\r\n" + sized,
      ok + "Content-Length: 5, 5\r\n" + sized,
      ok + "Transfer-Encoding: identity\r\n" + sized,
      ok + "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nhello\r\n0\r\n\r\n",
      chunked + "5   \r\nhello\r\n0\r\n\r\n",
      chunked + "5\nhello\n0\n\n",
      chunked + "5\r\nhello\r\n0\r\n"};
  WithScript(replies, [&] {
    for (const std::string& sent : replies) {
      const absl::StatusOr<Reply> reply = client_->Get(url_);
      ASSERT_OK(reply) << sent;
      EXPECT_EQ(reply->body, "hello") << sent;
      for (const Header field : reply->headers) EXPECT_TRUE(IsValid(field)) << sent;
    }
  });
  EXPECT_EQ(connections_, replies.size());
}

TEST_P(ClientTest, QuotesTheLineThatItRefuses) {
  WithScript(
      {"HTTP/1.1 200\r\nTransfer-Encoding: chunked\r\n\r\nzz\x1b\r\n", "-ERR no line feed"}, [&] {
        EXPECT_THAT(client_->Get(url_).status().message(), ::testing::EndsWith("\"zz\\x1b\""));
        EXPECT_THAT(client_->Get(url_).status().message(),
                    ::testing::EndsWith("\"-ERR no line feed\""));
      });
}

TEST_P(ClientTest, SendsAnExpectedBodyOnlyIfItIsWanted) {
  auto handler = [](Request& request, Response& response) {
    return request.path() == "/no" ? Error(403) : Mirror(request, response);
  };
  WithServer(handler, [&] {
    for (const bool wanted : {false, true}) {
      size_t reads = 0;
      const Reply reply = *client_->Fetch({.method = "PUT",
                                           .url = url_ + (wanted ? "yes" : "no"),
                                           .headers = {{"Expect", "100-continue"}},
                                           .body_source = [&](std::span<char> into) {
                                             return into[0] = 'x', size_t{reads++ == 0};
                                           }});
      EXPECT_EQ(reply.status, wanted ? 200 : 403);
      EXPECT_EQ(reads, wanted ? 2U : 0U);
    }
  });
}

TEST_P(ClientTest, FollowsRedirectsOnRequestAndKeepsCredentialsAtHome) {
  auto handler = [](Request& request, Response& response) -> absl::Status {
    const Values query = Values::Parse(request.query());
    if (const auto to = query.Get("to")) {
      response.AddHeader("Location", *to);
      return response.SendError(query.Get("keep") ? 307 : 302);
    }
    WEFT_ASSIGN_OR_RETURN(const std::string body, request.ReadAll());
    const Headers& headers = request.headers();
    return response.Send(absl::StrCat(request.method(), " ", request.path(), " ",
                                      headers.Count("X-Key") + headers.Count("Authorization"),
                                      headers.Count("Accept"), " ", body));
  };
  net::TcpListener other = *net::TcpListener::Bind("127.0.0.1:0");
  const std::string home = url_ + "a/b";
  Run(
      [&] {
        return All([&] { return Serve(listener_, handler); },
                   [&] { return Serve(other, handler); });
      },
      [&] {
        auto post = [&](const std::string& query, int max_redirects = 2) {
          return client_->Fetch(
              {.method = "POST",
               .url = home + query,
               .headers = {{"Authorization", "a"}, {"X-Key", "b"}, {"Accept", "*/*"}},
               .body = "data",
               .max_redirects = max_redirects});
        };
        EXPECT_EQ(post("?to=c", 0)->status, 302);
        EXPECT_EQ(post("?to=c")->body, "GET /a/c 21 ");
        EXPECT_EQ(post("?to=c")->url, home.substr(0, home.size() - 1) + "c");
        EXPECT_EQ(post("?keep&to=../d")->body, "POST /d 21 data");
        EXPECT_EQ(post(absl::StrCat("?to=//", other.address()))->body, "GET / 01 ");
        EXPECT_TRUE(absl::IsResourceExhausted(post("?to=").status()));
        EXPECT_TRUE(absl::IsInvalidArgument(post("?to=file:///etc/passwd").status()));
      });
}

TEST_P(ClientTest, WideWavesOfCallsReuseTheirConnectionsAndObeyTheCap) {
  std::mutex mutex;
  std::set<uint16_t> ports;
  auto handler = [&](Request& request, Response&) {
    const std::lock_guard lock(mutex);
    return ports.insert(request.peer_address().port()), absl::OkStatus();
  };
  WithServer(handler, [&] {
    for (const size_t cap : {3, 1000}) {
      Client client({.max_idle_connections = 4, .max_connections_per_host = cap});
      const Instant start = Now();
      for (int wave = 0; wave < 3; ++wave) {
        EXPECT_OK(ForEach(std::views::iota(0, 40), {.limit = 40, .all_loops = true},
                          [&](int) { return client.Get(url_).status(); }));
      }
      const std::lock_guard lock(mutex);
      // A machine that paused may have outlasted the second for which they are spared.
      if (cap == 3 || Now() - start < absl::Seconds(1))
        EXPECT_LE(ports.size(), std::min<size_t>(cap, 40));
      ports.clear();
    }
  });
}

TEST_P(ClientTest, ACallHasItsOwnLimits) {
  auto handler = [](Request& request, Response& response) {
    return request.path() == "/slow" ? SleepUntilDrain() : response.Send("four");
  };
  WithServer(handler, [&] {
    EXPECT_TRUE(
        absl::IsResourceExhausted(client_->Fetch({.url = url_, .max_body_size = 3}).status()));
    EXPECT_OK(Client({.max_body_size = 3}).Fetch({.url = url_, .max_body_size = 4}));
    EXPECT_EQ(ErrnoIn(client_->Fetch({.url = url_ + "slow", .io_timeout = absl::Milliseconds(1)})),
              ETIMEDOUT);
  });
}

}  // namespace
}  // namespace weft::http
