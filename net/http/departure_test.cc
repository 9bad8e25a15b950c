// A handler is cancelled when its client leaves.

#include <sys/socket.h>

#include <array>
#include <atomic>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "weft/coro/event.h"
#include "weft/coro/fiber.h"
#include "weft/coro/patterns.h"
#include "weft/coro/status.h"
#include "weft/coro/stream.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/loop/instant.h"
#include "weft/net/http/testing.h"
#include "weft/net/http/tls_server.h"
#include "weft/net/sim/for_seeds.h"
#include "weft/net/tls/certificates.h"

namespace weft::http {
namespace {

using DepartureTest = ServedTest;
WEFT_ON_EACH_BACKEND(DepartureTest);

TEST_P(DepartureTest, CancelsALongPollWhetherTheClientClosesOrResets) {
  std::atomic<int> started = 0, ended = 0;
  auto handler = [&](Request&, Response&) {
    ++started;
    const absl::Status status = testing::Forever();
    return ++ended, status;
  };
  LogResponses();
  Run(handler, [&] {
    // The last leaves more unread than the server reads ahead, and a request that must not start.
    std::array streams = {Dial(Get("GET /")), Dial(Get("GET /")),
                          Dial(Post("", std::string(70'000, 'x')) + kGet)};
    testing::WaitUntil([&] { return started == 3; });
    streams[0].Abort();
    streams = {};
    testing::WaitUntil([&] { return ended == 3; });
  });
  EXPECT_EQ(started, 3);
  EXPECT_THAT(log_, ElementsAre("/ 499 cut", "/ 499 cut", "/ 499 cut"));
  EXPECT_THAT(errors_, IsEmpty());
}

TEST_P(DepartureTest, StillReportsTheFailureOfWorkThatHadToFinish) {
  Event started;
  auto handler = [&](Request&, Response& response) {
    started.Set();
    testing::Forever().IgnoreError();
    const Shield shield;
    EXPECT_OK(Sleep(absl::Milliseconds(1)));
    EXPECT_FALSE(response.Send("to nobody").ok());
    return absl::InternalError("the transfer failed");
  };
  LogResponses();
  Run(handler, [&] {
    net::TcpStream stream = Dial(kGet);
    EXPECT_OK(started.Wait());
    stream.Abort();
  });
  EXPECT_THAT(log_, ElementsAre("/p 499 cut"));
  EXPECT_THAT(errors_, ElementsAre(EndsWith("the transfer failed")));
}

TEST_P(DepartureTest, DoesNotStartARequestThatWasResetWhileItWaited) {
  std::atomic<int> started = 0;
  options_.serve.max_connections = 1;
  Run([&](Request& request, Response& response) { return ++started, Hello(request, response); },
      [&] {
        net::TcpStream first = Dial("");
        for (int i = 0; i < 5; ++i) Dial(kGet).Abort();
        net::TcpStream half_closed = Dial(kGet);
        EXPECT_OK(half_closed.CloseWrite());
        EXPECT_OK(first.Close());
        EXPECT_EQ(WithoutDates(*ReadToEnd(half_closed)), Ok("hello"));
      });
  EXPECT_EQ(started, 1);
}

TEST_P(DepartureTest, NorOneThatWasResetWhileTheLoopWasHeld) {
  int started = 0;
  auto ask = [&] {
    net::TcpStream stream = Dial(kGet);
    ReadThrough(stream, "hello");
    // Without a wait, so the server sees the request and the reset together.
    ASSERT_GT(send(stream.descriptor().fd(), kGet, sizeof kGet - 1, 0), 0);
    stream.Abort();
    stream = {};
    absl::SleepFor(absl::Milliseconds(20));
    EXPECT_OK(Sleep(absl::Milliseconds(10)));
  };
  auto handler = [&](Request& request, Response& response) {
    return ++started, Hello(request, response);
  };
  testing::RunInFiber([&] { return WithService([&] { return Serve(listener_, handler); }, ask); },
                      Options({.loops = 1}));
  EXPECT_EQ(started, 1);
}

// In virtual time, where the promises can be checked to the millisecond.
struct Visit {
  bool tls = false;
  absl::Duration work;  // Of the handler, before it answers.
  bool reply_first = false;
  bool closes = true;  // Or else it half-closes, and reads the reply.
  absl::Duration stays;
};

struct Outcome {
  std::optional<absl::Duration> cancelled_after;  // From the client's leaving.
  std::string reply;
};

absl::StatusOr<Outcome> Play(sim::Simulation& sim, const Visit& visit) {
  static const auto* const authority = new tls::TestAuthority;
  Outcome outcome;
  Instant left;
  auto handler = [&](Request& request, Response& response) {
    if (visit.reply_first) WEFT_RETURN_IF_ERROR(Hello(request, response));
    const absl::Status status = Sleep(visit.work);
    if (!status.ok()) outcome.cancelled_after = Now() - left;
    return status.ok() && !visit.reply_first ? Hello(request, response) : status;
  };
  sim.AddHost("web", [&]() -> absl::Status {
    WEFT_ASSIGN_OR_RETURN(auto listener, net::TcpListener::Bind("0.0.0.0:80"));
    if (!visit.tls) return Serve(listener, handler);
    WEFT_ASSIGN_OR_RETURN(const auto context,
                          tls::ServerContext::Create({.identities = {authority->Issue("web")}}));
    return ServeTls(listener, context, handler);
  });
  WEFT_RETURN_IF_ERROR(sim.Run([&]() -> absl::Status {
    WEFT_RETURN_IF_ERROR(Sleep(absl::Seconds(1)));
    WEFT_ASSIGN_OR_RETURN(net::TcpStream tcp, net::TcpStream::Connect("web:80"));
    std::optional<tls::Stream> secure;
    if (visit.tls) {
      WEFT_ASSIGN_OR_RETURN(const auto context,
                            tls::ClientContext::Create({.roots = authority->root()}));
      WEFT_ASSIGN_OR_RETURN(secure, context.Connect(tcp, "web"));
    }
    Stream& stream = secure ? static_cast<Stream&>(*secure) : tcp;
    WEFT_RETURN_IF_ERROR(stream.WriteAll(kGet));
    WEFT_RETURN_IF_ERROR(Sleep(visit.stays));
    left = Now();
    // Beneath any TLS, so without close_notify.
    WEFT_RETURN_IF_ERROR(visit.closes ? tcp.Close() : tcp.CloseWrite());
    for (char byte = 0; !visit.closes && stream.Read({&byte, 1}).value_or(0) > 0;)
      outcome.reply += byte;
    return Sleep(absl::Minutes(2));
  }));
  return outcome;
}

TEST(Departures, AreNoticedWithinASecondWheneverTheyCome) {
  for (const bool tls : {false, true}) {
    sim::ForSeeds(20, [tls](sim::Simulation& sim) -> absl::Status {
      const absl::Duration stays = absl::Milliseconds(sim.Random(2) * sim.Random(3000));
      WEFT_ASSIGN_OR_RETURN(
          const Outcome outcome,
          Play(sim,
               {.tls = tls, .work = absl::Minutes(1), .stays = stays + absl::Milliseconds(20)}));
      EXPECT_LT(outcome.cancelled_after.value_or(absl::Hours(1)), absl::Seconds(1));
      return absl::OkStatus();
    });
  }
}

TEST(Departures, SpareAPromptHandlerOfAClientThatHalfCloses) {
  for (const bool tls : {false, true}) {
    sim::ForSeeds(10, [tls](sim::Simulation& sim) -> absl::Status {
      WEFT_ASSIGN_OR_RETURN(
          const Outcome outcome,
          Play(sim, {.tls = tls, .work = absl::Milliseconds(700), .closes = false}));
      EXPECT_EQ(WithoutDates(outcome.reply), Ok("hello"));
      return absl::OkStatus();
    });
  }
}

TEST(Departures, SpareWorkThatFollowsAWholeReply) {
  sim::ForSeeds(10, [](sim::Simulation& sim) -> absl::Status {
    WEFT_ASSIGN_OR_RETURN(const Outcome outcome, Play(sim, {.work = absl::Minutes(1),
                                                            .reply_first = true,
                                                            .stays = absl::Milliseconds(200)}));
    EXPECT_EQ(outcome.cancelled_after, std::nullopt);
    return absl::OkStatus();
  });
}

}  // namespace
}  // namespace weft::http
