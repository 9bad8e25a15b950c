// Weft's TLS and HTTP against programs that share no code with it.

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <functional>
#include <ranges>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "weft/coro/offload.h"
#include "weft/coro/patterns.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/loop/testing/process_state.h"
#include "weft/loop/unique_fd.h"
#include "weft/net/grpc/channel.h"
#include "weft/net/grpc/health.h"
#include "weft/net/grpc/server.h"
#include "weft/net/http/client.h"
#include "weft/net/http/router.h"
#include "weft/net/http/tls_server.h"
#include "weft/net/tls/certificates.h"
#include "weft/tools/testing/program.h"

namespace weft::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

class InteropTest : public FiberTest {
 protected:
  void SetUp() override {
    FiberTest::SetUp();
    for (const char* program : {"curl", "openssl", "python3", "wrk", "nghttp"}) {
      if (!Installed(program)) GTEST_SKIP() << "no " << program;
    }
    files_.Write("root.pem", authority_.root());
    files_.Write("identity.pem", identity_.certificate_chain + identity_.private_key);
    files_.Write("large", large_);
    router_.Add("GET", "/", [](http::Request& request, http::Response& response) {
      const tls::Stream* const tls = http::TlsOf(request);
      return response.Send(tls == nullptr
                               ? "plain"
                               : absl::StrCat(tls->version(), " ", tls->alpn(), " ",
                                              tls->server_name(), " ", tls->PeerSubject(), "."));
    });
    router_.Add("POST", "/echo",
                [](http::Request& request, http::Response& response) -> absl::Status {
                  WEFT_ASSIGN_OR_RETURN(const std::string body, request.ReadAll());
                  return response.Write(body);
                });
  }

  // In the scratch directory, with the server's address in $AT.
  std::string Run(const std::string& script) {
    return Shell("cd " + files_.path() + " && " + script,
                 {absl::StrCat("AT=", listener_.address()), "no_proxy=*"});
  }

  void WhileServing(bool secure, const std::function<void()>& clients,
                    const std::vector<std::string>& alpn = {"http/1.1"}) {
    const auto context = *tls::ServerContext::Create({.identities = {identity_},
                                                      .alpn = alpn,
                                                      .client_roots = authority_.root(),
                                                      .client_certificate_is_optional = true});
    auto serve = [&] {
      return secure ? http::ServeTls(listener_, context, router_) : http::Serve(listener_, router_);
    };
    RunInFiber([&] { return WithService(serve, [&] { return Offload(clients); }); }, Options());
    listener_ = *net::TcpListener::Bind("127.0.0.1:0");
  }

  // `rest` is a server block from the options of its `listen` on. nginx cannot choose a port, so it
  // is given the listener's socket as it would be in an upgrade.
  Program StartNginx(const std::string& rest) {
    std::string paths;
    for (const char* kind : {"client_body", "proxy", "fastcgi", "scgi", "uwsgi"})
      absl::StrAppend(&paths, kind, "_temp_path .; ");
    files_.Write(
        "nginx.conf",
        absl::StrCat("daemon off; master_process off; user root root; pid pid; error_log stderr "
                     "crit; events { worker_connections 900; } http { access_log off; ",
                     paths, "server { listen ", listener_.address(), " ", rest, " } }"));
    const UniqueFd socket(dup(listener_.descriptor().fd()));
    return Program({WEFT_NGINX, "-e", "stderr", "-p", files_.path(), "-c", "nginx.conf"},
                   {absl::StrCat("NGINX=", socket.get(), ";")});
  }

  const TempDirectory files_;
  const tls::TestAuthority authority_;
  const tls::Identity identity_ = authority_.Issue("127.0.0.1");
  const std::string large_ = Pattern(3'000'000);
  net::TcpListener listener_ = *net::TcpListener::Bind("127.0.0.1:0");
  http::Router router_;
};
WEFT_ON_EACH_BACKEND(InteropTest);

TEST_P(InteropTest, CurlAndWrkUseTheServer) {
  WhileServing(false, [&] {
    EXPECT_EQ(Run("curl -s -w %{num_connects} http://$AT/ http://$AT/"), "plain1plain0");
    for (const char* framing : {"Expect: 100-continue", "Transfer-Encoding: chunked"}) {
      EXPECT_TRUE(Run(absl::StrCat("curl -s -H '", framing,
                                   "' --data-binary @large http://$AT/echo")) == large_)
          << framing;
    }
    const std::string load = Run("wrk -t1 -c8 -d1s --timeout 60s http://$AT/");
    EXPECT_THAT(load, HasSubstr("Requests/sec"));
    EXPECT_THAT(load, Not(::testing::ContainsRegex("Socket errors|Non-2xx")));
  });
}

TEST_P(InteropTest, ASessionIsResumedOnlyUnderItsOwnServerName) {
  WhileServing(true, [&] {
    for (const char* version : {"-tls1_2", "-tls1_3"}) {
      const std::string client = absl::StrCat(
          "printf 'GET / HTTP/1.0\\r\\n\\r\\n' | openssl s_client -ign_eof -connect $AT ", version);
      EXPECT_THAT(Run(client + " -servername a.test -sess_out session"), HasSubstr("\nNew, "));
      EXPECT_THAT(Run(client + " -servername a.test -sess_in session"), HasSubstr("\nReused, "));
      const std::string other = Run(client + " -servername b.test -sess_in session");
      EXPECT_THAT(other, HasSubstr("\nNew, "));
      EXPECT_THAT(other, HasSubstr(" b.test ."));
    }
  });
}

TEST_P(InteropTest, CurlAndOpensslUseTheTlsServer) {
  WhileServing(true, [&] {
    EXPECT_EQ(Run("curl -s --cacert root.pem --cert identity.pem https://$AT/"),
              "TLSv1.3 http/1.1  CN=127.0.0.1.");
    EXPECT_TRUE(
        Run("curl -s --cacert root.pem --tls-max 1.2 --data-binary @large https://$AT/echo") ==
        large_);
    const std::string client =
        "printf 'GET / HTTP/1.0\\r\\n\\r\\n' | openssl s_client -quiet -verify_return_error "
        "-x509_strict -CAfile root.pem -connect $AT ";
    const std::string old = Run(client + "-tls1_2 -servername a.test; echo \" exit $?\"");
    EXPECT_THAT(old, HasSubstr("TLSv1.2  a.test . exit 0"));  // Not 0 without close_notify.
    EXPECT_THAT(Run(client + "-tls1_1 -cipher DEFAULT@SECLEVEL=0"), HasSubstr("protocol version"));
    EXPECT_THAT(Run(client + "-alpn h2"), HasSubstr("no application protocol"));
  });
}

TEST_P(InteropTest, CurlAndNghttpUseHttp2) {
  for (const bool secure : {false, true}) {
    const std::string url = secure ? " https://$AT/" : " http://$AT/";
    const std::string curl =
        secure ? "curl -s --cacert root.pem" : "curl -s --http2-prior-knowledge";
    WhileServing(
        secure,
        [&] {
          EXPECT_EQ(Run(absl::StrCat(curl, " -w ' %{http_version}'", url)),
                    secure ? "TLSv1.3 h2  . 2" : "plain 2");
          EXPECT_TRUE(Run(absl::StrCat(curl, " --data-binary @large", url, "echo")) == large_);
          EXPECT_TRUE(Run(absl::StrCat(curl, " -H 'Expect: 100-continue' -X POST -T - <large", url,
                                       "echo")) == large_);
          EXPECT_EQ(Run(absl::StrCat("nghttp -y -m 5 -w 10 -d large", url, "echo | wc -c")),
                    "15000000\n");
        },
        {});
  }
}

TEST_P(InteropTest, H2loadUsesTheServer) {
  if (!Installed("h2load")) GTEST_SKIP() << "no h2load, which Debian has in nghttp2-client";
  for (const bool secure : {false, true}) {
    WhileServing(secure,
                 [&] {
                   EXPECT_THAT(Run(absl::StrCat("h2load -c8 -m300 -n10000 ",
                                                secure ? "https" : "http", "://$AT/")),
                               HasSubstr("status codes: 10000 2xx"));
                 },
                 {});
  }
}

TEST_P(InteropTest, TheClientUsesNginxByHttp2) {
  if (!Installed(WEFT_NGINX)) GTEST_SKIP() << "no nginx";
  const Program nginx = StartNginx(
      "ssl http2; ssl_certificate identity.pem; ssl_certificate_key identity.pem; root .; "
      "keepalive_requests 25; location = /version { return 200 $server_protocol; }");
  RunInFiber(
      [&] {
        http::Client client({.tls = {.roots = authority_.root()}, .max_connections_per_host = 20});
        const std::string url = absl::StrCat("https://", listener_.address());
        EXPECT_TRUE(client.Get(url + "/large")->body == large_);
        // It sends GOAWAY after each 25, and refuses those that were on their way.
        EXPECT_OK(ForEach(std::views::iota(0, 200), {.all_loops = true}, [&](int) -> absl::Status {
          WEFT_ASSIGN_OR_RETURN(const http::Reply reply,
                                client.Fetch({.method = "POST", .url = url + "/version"}));
          EXPECT_EQ(reply.body, "HTTP/2.0");
          return absl::OkStatus();
        }));
      },
      Options());
}

TEST_P(InteropTest, GrpcCallsOfEveryKindPassAnNginxThatClosesItsConnections) {
  if (!Installed(WEFT_NGINX)) GTEST_SKIP() << "no nginx";
  namespace v1 = ::grpc::health::v1;
  std::atomic<int> served = 0;
  grpc::Server server;
  const grpc::Health health(server);
  server.Intercept([&](grpc::ServerCall&, auto next) {
    ++served;
    return next();
  });
  net::TcpListener backend = *net::TcpListener::Bind("127.0.0.1:0");
  const Program nginx = StartNginx(absl::StrCat(
      "http2; keepalive_requests 20; location / { grpc_pass ", backend.address(), "; }"));
  auto call_all = [&] {
    const grpc::Channel channel = *grpc::Channel::Create(listener_.address().ToString());
    return ForEach(std::views::iota(0, 600), {.limit = 300, .all_loops = true}, [&](int i) {
      if (i % 2 == 0) return v1::HealthClient(channel).Check({}).status();
      // On the wire, a stream of one request is the same call.
      auto write = [](grpc::RequestWriter<v1::HealthCheckRequest>& requests) {
        return requests.Write({});
      };
      return channel
          .ClientStream<v1::HealthCheckRequest, v1::HealthCheckResponse>(
              "/grpc.health.v1.Health/Check", write)
          .status();
    });
  };
  RunInFiber([&] { return WithService([&] { return http::Serve(backend, server); }, call_all); },
             Options());
  EXPECT_EQ(served, 600);
}

TEST(GrpcurlTest, ItFindsAndCallsAChainOfServices) {
  if (!Installed("grpcurl")) GTEST_SKIP() << "no grpcurl";
  constexpr char kChain[] = "tools/examples/chain/chain";
  Program stock({kChain, "stock", "0"});
  const std::string stock_at = absl::StrCat("127.0.0.1:", stock.ReadPort());
  Program orders({kChain, "orders", "0", stock_at});
  Program checkout({kChain, "checkout", "0", absl::StrCat("127.0.0.1:", orders.ReadPort())});
  const std::string at = absl::StrCat("127.0.0.1:", checkout.ReadPort());
  auto grpcurl = [](const std::string& words) {
    return Shell("grpcurl -plaintext " + words + " 2>&1 | tr -s ' \n' ' '", {"no_proxy=*"});
  };
  EXPECT_EQ(grpcurl(at + " list"),
            "chain.Checkout grpc.health.v1.Health grpc.reflection.v1.ServerReflection ");
  EXPECT_THAT(grpcurl(at + " describe"),
              HasSubstr("rpc Buy ( stream .chain.Order ) returns ( stream .chain.Receipt );"));
  EXPECT_THAT(grpcurl(at + " describe no.Such"), HasSubstr("Symbol not found"));
  EXPECT_THAT(grpcurl(at + " grpc.health.v1.Health/Check"), HasSubstr("\"SERVING\""));
  const std::string pears = R"(, "item": {"name": "pear", "count": 3}})";
  EXPECT_EQ(
      grpcurl(R"(-d '{"id": "a")" + pears + R"({"id": "b")" + pears + "' " + at +
              " chain.Checkout/Buy"),
      R"({ "id": "a", "cents": "120" } ERROR: Code: FailedPrecondition Message: too few are left )");
  EXPECT_THAT(grpcurl(stock_at + " chain.Stock/List"), HasSubstr(R"("pear", "count": 2)"));
  for (Program* each : {&stock, &orders, &checkout}) {
    each->Signal(SIGTERM);
    EXPECT_EQ(each->Wait(), 0);
  }
}

uint16_t PortIn(Program& server, std::string_view marker) {
  for (int line = 0; line < 5 && server.ReadLine().find(marker) == std::string::npos; ++line) {
  }
  return std::stoi(server.last_line().substr(server.last_line().rfind(':') + 1));
}

TEST_P(InteropTest, TheClientUsesOpensslsServer) {
  for (const char* version : {"-tls1_2", "-tls1_3"}) {
    Program server({"openssl", "s_server", "-www", version, "-accept", "127.0.0.1:0", "-cert",
                    files_ / "identity.pem", "-Verify", "1", "-CAfile", files_ / "root.pem"});
    const std::string url = absl::StrCat("https://127.0.0.1:", PortIn(server, "ACCEPT"));
    RunInFiber(
        [&] {
          http::Client client(
              {.tls = {.roots = authority_.root(), .identity = authority_.Issue("caller")}});
          EXPECT_THAT(client.Get(url)->body, ::testing::ContainsRegex("Subject: CN ?= ?caller"));
          EXPECT_TRUE(absl::IsUnauthenticated(
              http::Client({.tls = {.roots = tls::TestAuthority().root()}}).Get(url).status()));
        },
        Options());
  }
}

TEST_P(InteropTest, TheClientUsesPythonsServer) {
  for (const char* protocol : {"HTTP/1.0", "HTTP/1.1"}) {
    // TCPServer, unlike HTTPServer, makes no reverse look-up of its own address.
    Program server({"python3", "-u", "-c",
                    "import http.server, os, socketserver, sys\n"
                    "os.chdir(sys.argv[1])\n"
                    "handler = http.server.SimpleHTTPRequestHandler\n"
                    "handler.protocol_version = sys.argv[2]\n"
                    "server = socketserver.ThreadingTCPServer(('127.0.0.1', 0), handler)\n"
                    "print('port:', server.server_address[1])\n"
                    "server.serve_forever()",
                    files_.path(), protocol});
    const std::string url = absl::StrCat("http://127.0.0.1:", PortIn(server, "port:"));
    RunInFiber(
        [&] {
          http::Client client;
          for (int i = 0; i < 2; ++i) EXPECT_TRUE(client.Get(url + "/large")->body == large_);
          EXPECT_EQ(client.Fetch({.method = "HEAD", .url = url + "/large"})
                        ->headers.Get("content-length"),
                    "3000000");
          EXPECT_EQ(client.Get(url + "/missing")->status, 404);
          EXPECT_EQ(client.Fetch({.method = "POST", .url = url})->status, 501);
        },
        Options());
  }
}

}  // namespace
}  // namespace weft::testing
