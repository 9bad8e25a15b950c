#include <cstdint>
#include <cstdlib>
#include <map>
#include <ranges>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "weft/coro/background_runtime.h"
#include "weft/coro/cancel.h"
#include "weft/coro/combine.h"
#include "weft/coro/event.h"
#include "weft/coro/fiber.h"
#include "weft/coro/patterns.h"
#include "weft/coro/per_loop.h"
#include "weft/coro/status.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/loop/instant.h"
#include "weft/loop/testing/process_state.h"
#include "weft/net/grpc/health.h"
#include "weft/net/grpc/internal/target.h"
#include "weft/net/grpc/testing.h"
#include "weft/net/http/tls_server.h"
#include "weft/net/tls/certificates.h"
#include "weft/net/unix.h"

namespace weft::grpc {
namespace {

using ChannelTest = SimulatedTest;
using sim::Simulation;

TEST(TargetTest, UsualSpellingsAreTakenAndOthersExplained) {
  for (const char* good :
       {"a.test:1", " a.test:1\n", "dns:///a.test:1", "dns:a.test:1", "[::1]:1",
        "ipv4:127.0.0.1:1,127.0.0.2:1", "ipv6:[::1]:1", "a:1, b:2", "http://a.test/", "unix:a.sock",
        "unix:///a.sock", "unix-abstract:a", "dns:53"})
    EXPECT_OK(Channel::Create(good)) << good;
  for (const char* bad : {"", "a.test", "a.test:http", "xds:///a", "dns://8.8.8.8/a:1",
                          "unix:", "a:1,", "http://a.test/path"})
    EXPECT_THAT(Channel::Create(bad).status().message(), HasSubstr("the gRPC target")) << bad;
}

TEST(TargetTest, ASchemeWithoutAPortMeans443) {
  for (const auto& [text, authority] : {std::pair{"dns:a.test", "a.test:443"},
                                        {"dns:///a.test", "a.test:443"},
                                        {"ipv4:127.0.0.1", "127.0.0.1:443"},
                                        {"ipv6:[::1]", "[::1]:443"},
                                        {"dns:53", "dns:53"}}) {
    const auto target = internal::Target::Create(text, {});
    ASSERT_OK(target);
    EXPECT_EQ((*target)->options.authority, authority);
  }
}

TEST_F(ChannelTest, CallsTakeTurnsAmongTheServersThatAreUp) {
  std::map<std::string, int> calls;
  notes_.say = [&](ServerCall& call, const Note&, Note&) {
    return ++calls[dynamic_cast<const net::SocketStream&>(call.request().stream())
                       .LocalAddress()
                       ->host()],
           absl::OkStatus();
  };
  Run([&](const NotesClient&, Simulation& sim) {
    for (const char* name : {"b", "c"}) sim.AddHost(name, [this] { return Serve(); });
    const NotesClient client(*Channel::Create("server:80,b:80,c:80,nowhere:80"));
    auto shares = [&] {
      for (int i = 0; i < 40; ++i)
        client.Say({}).IgnoreError(), Sleep(absl::Seconds(1)).IgnoreError();
      calls.clear();
      for (int i = 0; i < 30; ++i) EXPECT_OK(client.Say({}));
      const auto counts = std::views::values(calls);
      return std::vector(counts.begin(), counts.end());
    };
    EXPECT_THAT(shares(), ElementsAre(10, 10, 10));
    sim.Crash("b");
    EXPECT_THAT(shares(), ElementsAre(15, 15));
    sim.Restart("b");
    EXPECT_THAT(shares(), ElementsAre(10, 10, 10));
  });
}

TEST_F(ChannelTest, WithNoServerCallsFailAtOnceOrWaitAndAttemptsBackOff) {
  Run([&](const NotesClient&, Simulation& sim) {
    int attempts = 0;
    sim.AddHost("late", [&] {
      net::TcpListener listener = *net::TcpListener::Bind("0.0.0.0:80");
      {
        const Timeout rude(absl::Minutes(1));
        while (listener.Accept().ok()) ++attempts;
      }
      return http::Serve(listener, server_);
    });
    const NotesClient client(*Channel::Create("late:80"));
    for (const Instant end = Now() + absl::Seconds(50); Now() < end;
         Sleep(absl::Milliseconds(20)).IgnoreError()) {
      const Timeout timeout(absl::Milliseconds(100));
      EXPECT_TRUE(absl::IsUnavailable(client.Say({}).status()));
    }
    EXPECT_TRUE(attempts >= 12 && attempts <= 26) << attempts;
    const Timeout timeout(absl::Seconds(16));
    EXPECT_OK(client.Say({}, {.wait_for_ready = true}));
    EXPECT_THAT(NotesClient(*Channel::Create("nowhere:80")).Say({}).status().ToString(),
                HasSubstr("UNAVAILABLE: gRPC to nowhere:80: "));
  });
}

TEST_F(ChannelTest, AddressesThatDropPacketsEachGetOneChance) {
  Run([&](const NotesClient&, Simulation& sim) {
    for (const char* name : {"a", "b", "c", "d", "e", "f"}) {
      sim.AddHost(name, Forever);
      sim.Partition("test", name);
    }
    const NotesClient client(*Channel::Create("a:1,b:1,c:1,d:1,e:1,f:1"));
    for (int i = 0; i < 30; ++i) {
      const Timeout timeout(absl::Seconds(16));
      EXPECT_TRUE(absl::IsUnavailable(client.Say({}).status()));
      EXPECT_OK(Sleep(absl::Milliseconds(500)));
    }
  });
}

TEST_F(ChannelTest, ASilentServerIsGivenUpAndAnIdleConnectionClosed) {
  serving_.limits.idle_timeout = absl::InfiniteDuration();
  Run([](const NotesClient& client, Simulation& sim) {
    EXPECT_OK(client.Say({}));
    sim.Partition("test", "server");
    const Instant start = Now();
    EXPECT_THAT(client.Say({}).status().ToString(),
                ::testing::AllOf(HasSubstr("UNAVAILABLE"), HasSubstr("did not answer a PING")));
    EXPECT_EQ(absl::ToInt64Seconds(Now() - start), 30);
    sim.Heal("test", "server");
    EXPECT_OK(client.Say({}));
    EXPECT_OK(Sleep(absl::Minutes(6)));
    EXPECT_EQ(sim.OpenSockets("test"), 0);
    EXPECT_OK(client.Say({}));
  });
}

TEST_F(ChannelTest, ADrainMovesEveryKindOfCallToTheOtherServer) {
  int served = 0;
  server_.Intercept([&](ServerCall&, auto next) { return ++served, next(); });
  serving_.limits.max_streams = 5;
  Run(
      [&](const NotesClient&, Simulation& sim) {
        const CancelHandle stop;
        sim.AddHost("leaving", [this, stop] {
          const CancelOn block(stop);
          return Serve();
        });
        const NotesClient client(*Channel::Create("leaving:80,server:80"));
        served = 0;
        const uint64_t last = sim.Random(80);
        EXPECT_OK(ForEach(std::views::iota(0U, 90U), {.all_loops = true}, [&](uint64_t i) {
          if (i == last) stop.Cancel();
          if (i % 3 == 0) return client.Say({}).status();
          if (i % 3 == 1)
            return client.List(NoteOf("", 1),
                               [](Reader<Note>& notes) { return notes.Read().status(); });
          return client.Join([](RequestWriter<Note>& notes) { return notes.Write({}); }).status();
        }));
        EXPECT_EQ(served, 90);
      },
      testing::kSanitized ? 10 : 60);
}

TEST_F(ChannelTest, ItOpensFewConnectionsAndServesWaitingCallsInOrder) {
  serving_.limits.max_streams = 4;
  std::vector<int> begun;
  notes_.say = [&](ServerCall&, const Note& request, Note&) {
    begun.push_back(request.count());
    return Sleep(absl::Milliseconds(100));
  };
  Run([&](const NotesClient& client, Simulation& sim) {
    begun.clear();
    EXPECT_OK(ForEach(std::views::iota(0, 400), {.limit = 400}, [&](int i) {
      WEFT_RETURN_IF_ERROR(Sleep(absl::Microseconds(i + 1)));
      return client.Say(NoteOf("", i)).status();
    }));
    EXPECT_EQ(sim.OpenSockets("test"), 4);
    // Only the 16 that are under way together can change places.
    for (int place = 0; place < 400; ++place) EXPECT_LT(std::abs(begun[place] - place), 16);
  });
}

TEST_F(ChannelTest, ARollingRestartFailsNoCall) {
  Run(
      [&](const NotesClient&, Simulation& sim) {
        const CancelHandle stop;
        sim.AddHost("first", [this, stop] {
          const CancelOn block(stop);
          return Serve();
        });
        sim.AddHost("second", [this] {
          WEFT_RETURN_IF_ERROR(Sleep(absl::Seconds(4)));
          return Serve();
        });
        const NotesClient client(*Channel::Create("first:80,second:80"));
        EXPECT_OK(Sleep(absl::Milliseconds(10)));
        const Instant handover = Now() + absl::Milliseconds(4010 + sim.Random(200));
        EXPECT_OK(CallOnAll([&] {
          while (Now() < handover + absl::Seconds(1)) {
            if (Now() >= handover) stop.Cancel();
            EXPECT_OK(client.Say({}));
            EXPECT_OK(Sleep(absl::Milliseconds(20)));
          }
        }));
      },
      10);
}

TEST_F(ChannelTest, HealthFollowsSetAndTheDrain) {
  namespace v1 = ::grpc::health::v1;
  Health health(server_);
  Run([&](const NotesClient&, Simulation& sim) {
    const CancelHandle stop;
    sim.AddHost("leaving", [this, stop] {
      const CancelOn block(stop);
      return Serve();
    });
    const v1::HealthClient client(*Channel::Create("leaving:80", {.wait_for_ready = true}));
    v1::HealthCheckRequest request;
    EXPECT_EQ(client.Check(request)->status(), v1::HealthCheckResponse::SERVING);
    request.set_service("other");
    EXPECT_TRUE(absl::IsNotFound(client.Check(request).status()));
    request.set_service("weft.test.Notes");
    std::vector<int> seen;
    EXPECT_TRUE(absl::IsUnavailable(
        client.Watch(request, [&](Reader<v1::HealthCheckResponse>& changes) -> absl::Status {
          for (;;) {
            WEFT_ASSIGN_OR_RETURN(const auto change, changes.Read());
            seen.push_back(change->status());
            seen.size() < 3 ? health.Set(request.service(), seen.size() == 2) : stop.Cancel();
          }
        })));
    EXPECT_THAT(seen, ElementsAre(1, 2, 1, 2));
  });
}

WEFT_FIBER_SUITE(TransportTest);

// The server runs on another thread, and answers each PING while the client's loop is held.
WEFT_FIBER_TEST(TransportTest, KeepAliveDoesNotBlameTheServerForAHeldLoop) {
  constexpr absl::Duration kPingTimeout = absl::Milliseconds(200);
  Notes notes;
  Event enough;
  notes.say = [&](ServerCall&, const Note&, Note&) { return enough.Wait(); };
  Server server;
  server.AddService(notes);
  net::TcpListener listener = *net::TcpListener::Bind("127.0.0.1:0");
  const std::string target = listener.address().ToString();
  const auto other = *BackgroundRuntime::Start({.loops = 1});
  ASSERT_OK(other->Spawn([&] { return http::Serve(listener, server); }));
  const NotesClient client(*Channel::Create(
      target, {.keepalive_interval = absl::Milliseconds(10), .keepalive_timeout = kPingTimeout}));
  EXPECT_OK(client.List({}, [](Reader<Note>&) { return absl::OkStatus(); }));
  auto hold_the_loop = [&] {
    for (int turns = 0; turns < 8; ++turns) {
      absl::SleepFor(kPingTimeout + absl::Milliseconds(20));
      Yield();
    }
    enough.Set();
  };
  EXPECT_OK(All([&] { return client.Say({}).status(); }, hold_the_loop));
}

WEFT_FIBER_TEST(TransportTest, AllLoopsShareAChannelOverTcpTlsOrAUnixSocket) {
  Notes notes;
  Server server;
  server.AddService(notes);
  const tls::TestAuthority authority;
  const auto context = *tls::ServerContext::Create({.identities = {authority.Issue("notes.test")}});
  net::TcpListener plain = *net::TcpListener::Bind("127.0.0.1:0");
  net::TcpListener secure = *net::TcpListener::Bind("127.0.0.1:0");
  const testing::TempDirectory directory("/tmp");
  net::UnixListener local = *net::UnixListener::Bind(directory / "socket");
  auto serve = [&] {
    return All([&] { return http::Serve(plain, server); },
               [&] { return http::ServeTls(secure, context, server); },
               [&] { return http::Serve(local, server); });
  };
  EXPECT_OK(WithService(serve, [&] {
    const tls::ClientOptions trust{.roots = authority.root()};
    for (const auto& channel : {Channel::Create(plain.address().ToString()),
                                Channel::Create("unix:" + directory / "socket"),
                                Channel::Create(secure.address().ToString(),
                                                {.tls = trust, .authority = "notes.test"})}) {
      const NotesClient client(*channel);
      EXPECT_OK(ForEach(std::views::iota(0, 600), {.limit = 600, .all_loops = true}, [&](int i) {
        const std::string text(i % 50 == 0 ? 200'000 : i, 'x');
        EXPECT_OK(client.Chat([&](Reader<Note>& replies, RequestWriter<Note>& requests) {
          WEFT_RETURN_IF_ERROR(CallOn(i % 2, [&] { return requests.Write(NoteOf(text)); }));
          EXPECT_TRUE((*replies.Read())->text() == text);
          return absl::OkStatus();
        }));
      }));
    }
    EXPECT_THAT(NotesClient(*Channel::Create(secure.address().ToString(), {.tls = trust}))
                    .Say({})
                    .status()
                    .message(),
                HasSubstr("certificate is refused"));
    EXPECT_THAT(
        NotesClient(*Channel::Create(secure.address().ToString())).Say({}).status().message(),
        HasSubstr("did not answer in HTTP/2"));
  }));
}

}  // namespace
}  // namespace weft::grpc
