// Serve, TLS and both sides of HTTP, over a network that stalls, resets and loses hosts.

#include <map>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "weft/coro/combine.h"
#include "weft/coro/patterns.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/net/buffered_stream.h"
#include "weft/net/copy.h"
#include "weft/net/http/client.h"
#include "weft/net/http/tls_server.h"
#include "weft/net/linger.h"
#include "weft/net/serve.h"
#include "weft/net/sim/for_seeds.h"
#include "weft/net/tls/certificates.h"

namespace weft::sim {
namespace {

class HttpUnderFaults : public ::testing::Test {
 protected:
  // Plain on port 80, and TLS on 443.
  void AddWeb(Simulation& sim,
              std::function<absl::Status(http::Request&, http::Response&)> handler) const {
    auto main = [this, handler = std::move(handler)] {
      WEFT_ASSIGN_OR_RETURN(net::TcpListener plain, net::TcpListener::Bind("0.0.0.0:80"));
      WEFT_ASSIGN_OR_RETURN(net::TcpListener secure, net::TcpListener::Bind("0.0.0.0:443"));
      return All([&] { return http::Serve(plain, handler); },
                 [&] { return http::ServeTls(secure, server_, handler); });
    };
    sim.AddHost("web", main, {.loops = 2});
  }
  static void AddRaw(Simulation& sim, std::function<absl::Status(net::TcpStream&)> handler) {
    sim.AddHost("web", [handler = std::move(handler)] {
      WEFT_ASSIGN_OR_RETURN(net::TcpListener listener, net::TcpListener::Bind("0.0.0.0:443"));
      return net::Serve(listener, handler);
    });
  }

  const tls::TestAuthority authority_;
  const tls::ServerContext server_ =
      *tls::ServerContext::Create({.identities = {authority_.Issue("web")}});
  const tls::ClientOptions trusting_{.roots = authority_.root()};
  const tls::ClientContext client_ = *tls::ClientContext::Create(trusting_);
};

TEST_F(HttpUnderFaults, AReplyIsRightOrAnErrorAPostRunsAtMostOnceAndNothingLeaks) {
  ForSeeds(testing::kSanitized ? 30 : 400, [&](Simulation& sim) {
    std::map<std::string, int> runs;
    AddWeb(sim, [&](http::Request& request, http::Response& response) {
      WEFT_ASSIGN_OR_RETURN(const std::string body, request.ReadAll());
      ++runs[std::string(request.path())];
      WEFT_RETURN_IF_ERROR(response.Write(request.path()));
      WEFT_RETURN_IF_ERROR(Sleep(absl::Milliseconds(sim.Random(5))));
      return response.Write(body);
    });
    auto disturb = [&] {
      for (int i = 0; i < 4; ++i) {
        WEFT_RETURN_IF_ERROR(Sleep(absl::Milliseconds(sim.Random(40))));
        const uint64_t fault = sim.Random(3);
        if (fault == 0) sim.ResetConnections("test", "web");
        if (fault == 1) sim.Restart("web");
        if (fault != 2) continue;
        sim.Partition("test", "web");
        WEFT_RETURN_IF_ERROR(Sleep(absl::Seconds(sim.Random(100))));
        sim.Heal("test", "web");
      }
      return absl::OkStatus();
    };
    return sim.Run([&] {
      {
        http::Client client({.tls = trusting_});
        const std::string origin = sim.Random(4) == 0 ? "https://web" : "http://web";
        int calls = 0;
        auto call = [&](std::string_view method) {
          const std::string path = absl::StrCat("/", ++calls);
          const std::string body = testing::Pattern(sim.Random(20'000));
          const absl::StatusOr<http::Reply> reply =
              client.Fetch({.method = method, .url = origin + path, .body = body});
          const bool answered = reply.ok() && reply->status == 200;
          EXPECT_TRUE(!answered || reply->body == path + body);
          EXPECT_LE(runs[path], method == "POST" ? 1 : 2);
          return answered;
        };
        auto work = [&] {
          for (int i = 0; i < 5; ++i) call(sim.Random(2) == 0 ? "POST" : "PUT");
        };
        WEFT_RETURN_IF_ERROR(All(work, work, work, disturb));
        WEFT_RETURN_IF_ERROR(Sleep(absl::Seconds(1)));
        EXPECT_TRUE(call("PUT")) << "it did not recover";
      }
      WEFT_RETURN_IF_ERROR(Sleep(absl::Minutes(10)));
      EXPECT_EQ(sim.OpenSockets("web"), 2u);
      EXPECT_EQ(sim.OpenSockets("test"), 0u);
      return absl::OkStatus();
    });
  });
}

TEST_F(HttpUnderFaults, ALateCloseNotifyDoesNotCutTheReplyShort) {
  const std::string body = testing::Pattern(1'000'000);
  ForSeeds(5, [&](Simulation& sim) {
    AddWeb(sim, [&](http::Request&, http::Response& response) { return response.Send(body); });
    return sim.Run([&] {
      WEFT_ASSIGN_OR_RETURN(net::TcpStream tcp, net::TcpStream::Connect("web:443"));
      WEFT_ASSIGN_OR_RETURN(tls::Stream stream, client_.Connect(tcp, "web"));
      WEFT_RETURN_IF_ERROR(stream.WriteAll("GET / HTTP/1.0\r\n\r\n"));
      WEFT_RETURN_IF_ERROR(Sleep(absl::Seconds(1)));
      WEFT_RETURN_IF_ERROR(stream.CloseWrite());
      WEFT_ASSIGN_OR_RETURN(const std::string reply, stream.ReadToEnd(2 * body.size()));
      EXPECT_TRUE(reply.ends_with(body));
      return absl::OkStatus();
    });
  });
}

TEST_F(HttpUnderFaults, ATlsClientThatOnlyWritesLosesNothingToUnreadInput) {
  const std::string body = testing::Pattern(500'000);
  ForSeeds(5, [&](Simulation& sim) {
    absl::StatusOr<std::string> heard;
    AddRaw(sim, [&](net::TcpStream& tcp) {
      WEFT_ASSIGN_OR_RETURN(tls::Stream stream, server_.Accept(tcp));
      WEFT_RETURN_IF_ERROR(stream.WriteAll("as a session ticket would be"));
      heard = stream.ReadToEnd(body.size());
      return absl::OkStatus();
    });
    return sim.Run([&] {
      WEFT_ASSIGN_OR_RETURN(net::TcpStream tcp, net::TcpStream::Connect("web:443"));
      WEFT_ASSIGN_OR_RETURN(tls::Stream stream, client_.Connect(tcp, "web"));
      WEFT_RETURN_IF_ERROR(stream.WriteAll(body));
      WEFT_RETURN_IF_ERROR(stream.Close());
      WEFT_RETURN_IF_ERROR(Sleep(absl::Seconds(5)));
      EXPECT_TRUE(heard.value_or("") == body) << heard.status();
      return absl::OkStatus();
    });
  });
}

TEST_F(HttpUnderFaults, AStrayTlsRecordIsNeverTheNextCallersReply) {
  ForSeeds(20, [&](Simulation& sim) {
    AddRaw(sim, [&](net::TcpStream& tcp) {
      WEFT_ASSIGN_OR_RETURN(tls::Stream stream, server_.Accept(tcp));
      WEFT_RETURN_IF_ERROR(net::BufferedStream(stream).ReadUntil("\r\n\r\n").status());
      WEFT_RETURN_IF_ERROR(stream.WritePieces(
          {"HTTP/1.1 204 None\r\n\r\n", "HTTP/1.1 408 Stray\r\nContent-Length: 0\r\n\r\n"}));
      stream.ReadToEnd(1000).IgnoreError();
      return absl::OkStatus();
    });
    return sim.Run([&] {
      http::Client client({.tls = trusting_});
      for (int i = 0; i < 2; ++i) {
        EXPECT_EQ(client.Get("https://web/").value().status, 204);
        WEFT_RETURN_IF_ERROR(Sleep(absl::Seconds(1)));
      }
      return absl::OkStatus();
    });
  });
}

TEST_F(HttpUnderFaults, AnEarlyAcceptanceDoesNotCutTheUploadShort) {
  const std::string body = testing::Pattern(1'000'000);
  ForSeeds(5, [&](Simulation& sim) {
    std::string heard;
    AddRaw(sim, [&](net::TcpStream& tcp) {
      WEFT_RETURN_IF_ERROR(tcp.WriteAll("HTTP/1.1 202 Accepted\r\nContent-Length: 0\r\n\r\n"));
      heard = tcp.ReadToEnd(2 * body.size()).value_or("");
      return absl::OkStatus();
    });
    WEFT_RETURN_IF_ERROR(sim.Run([&] {
      EXPECT_EQ(http::Client()
                    .Fetch({.method = "POST", .url = "http://web:443/", .body = body})
                    .value()
                    .status,
                202);
      return Sleep(absl::Seconds(5));
    }));
    EXPECT_TRUE(heard.ends_with(body));
    return absl::OkStatus();
  });
}

TEST_F(HttpUnderFaults, ARefusedUploadThatNeverEndsGetsItsReplyAndIsClosed) {
  ForSeeds(3, [&](Simulation& sim) {
    AddWeb(sim, [](http::Request& request, http::Response&) { return request.ReadAll().status(); });
    return sim.Run([&] {
      WEFT_ASSIGN_OR_RETURN(net::TcpStream tcp, net::TcpStream::Connect("web:80"));
      const Instant start = Now();
      auto upload = [&] {
        EXPECT_OK(tcp.WriteAll("PUT / HTTP/1.1\r\nHost: web\r\nContent-Length: 99999999\r\n\r\n"));
        while (tcp.WriteAll("more").ok() && Sleep(absl::Milliseconds(10)).ok()) {
        }
      };
      auto listen = [&] {
        EXPECT_THAT(tcp.ReadToEnd(1000).value_or(""), ::testing::StartsWith("HTTP/1.1 413"));
      };
      WEFT_RETURN_IF_ERROR(All(upload, listen));
      EXPECT_GT(Now() - start, absl::Seconds(2));
      EXPECT_LT(Now() - start, absl::Seconds(3));
      return absl::OkStatus();
    });
  });
}

TEST_F(HttpUnderFaults, LingeringEndsEvenIfCloseNotifyCannotBeSent) {
  ForSeeds(1, [&](Simulation& sim) {
    AddRaw(sim, [&](net::TcpStream& tcp) {
      WEFT_RETURN_IF_ERROR(server_.Accept(tcp).status());
      return testing::Forever();
    });
    return sim.Run([&] {
      WEFT_ASSIGN_OR_RETURN(net::TcpStream tcp, net::TcpStream::Connect("web:443"));
      WEFT_ASSIGN_OR_RETURN(tls::Stream stream, client_.Connect(tcp, "web"));
      for (const Timeout full(absl::Seconds(5)); stream.WriteSome(std::string(65536, 'x')).ok();) {
      }
      const Instant start = Now();
      net::Linger(stream);
      EXPECT_EQ(absl::ToInt64Minutes(Now() - start), 2);
      return absl::OkStatus();
    });
  });
}

TEST_F(HttpUnderFaults, TheServersTimeRunsFromWhenTheRequestHasArrived) {
  ForSeeds(3, [&](Simulation& sim) {
    AddWeb(sim, [](http::Request&, http::Response& response) { return response.Send("late"); });
    return sim.Run([&] {
      http::Client client({.io_timeout = absl::Seconds(3)});
      for (const absl::Duration each_way : {absl::Seconds(1), absl::Milliseconds(2900)}) {
        sim.SetLink("test", "web", {.min_latency = each_way, .max_latency = each_way});
        WEFT_RETURN_IF_ERROR(client.Get("http://web/").status());
      }
      sim.Partition("test", "web");
      const Instant start = Now();
      EXPECT_EQ(testing::ErrnoIn(client.Get("http://web/")), ETIMEDOUT);
      EXPECT_LT(Now() - start, absl::Seconds(4));
      return absl::OkStatus();
    });
  });
}

TEST_F(HttpUnderFaults, ADrippedBodyRunsOutOfTimeAndASteadyOneDoesNot) {
  ForSeeds(3, [&](Simulation& sim) {
    AddWeb(sim, [](http::Request& request, http::Response&) { return request.ReadAll().status(); });
    return sim.Run([&] {
      for (const auto& [piece, answer] : {std::pair{1, "HTTP/1.1 408"}, {8192, "HTTP/1.1 200"}}) {
        WEFT_ASSIGN_OR_RETURN(net::TcpStream tcp, net::TcpStream::Connect("web:80"));
        WEFT_RETURN_IF_ERROR(tcp.WriteAll(absl::StrCat(
            "PUT / HTTP/1.1\r\nHost: web\r\nConnection: close\r\nContent-Length: ", 10 * piece,
            "\r\n\r\n")));
        auto drip = [&] {
          for (int i = 0; i < 10 && Sleep(absl::Seconds(13)).ok(); ++i)
            tcp.WriteAll(std::string(piece, 'x')).IgnoreError();
          return testing::Forever();
        };
        EXPECT_THAT(WithService(drip, [&] { return tcp.ReadToEnd(1000); }).value_or(""),
                    ::testing::StartsWith(answer));
      }
      return absl::OkStatus();
    });
  });
}

TEST_F(HttpUnderFaults, ACopyEndsWhenOnePeerDiesAndTheOtherOnlyWrites) {
  ForSeeds(3, [&](Simulation& sim) {
    return sim.Run([&] {
      net::TcpListener listener = *net::TcpListener::Bind("127.0.0.1:0");
      net::TcpStream deaf = *net::TcpStream::Connect(listener.address());
      net::TcpStream front = *listener.Accept();
      net::TcpStream dying = *net::TcpStream::Connect(listener.address());
      net::TcpStream back = *listener.Accept();
      const std::string flood(size_t{4} << 20, 'x');
      return All([&] { EXPECT_FALSE(deaf.WriteAll(flood).ok()); },
                 [&] {
                   const Timeout timeout(absl::Seconds(5));
                   EXPECT_FALSE(dying.WriteAll(flood).ok());
                   return dying.Close();
                 },
                 [&] {
                   EXPECT_EQ(testing::ErrnoIn(net::CopyBothWays(front, back)), ECONNRESET);
                   return front.Close();
                 });
    });
  });
}

}  // namespace
}  // namespace weft::sim
