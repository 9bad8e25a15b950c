// Connections that are idle, parked or moved, over times too long to watch for real.

#include <algorithm>
#include <array>
#include <cstddef>
#include <functional>
#include <optional>
#include <ranges>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "weft/coro/cancel.h"
#include "weft/coro/channel.h"
#include "weft/coro/combine.h"
#include "weft/coro/fiber.h"
#include "weft/coro/patterns.h"
#include "weft/coro/runtime.h"
#include "weft/coro/status.h"
#include "weft/coro/stream.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/coro/testing/memory_stream.h"
#include "weft/loop/instant.h"
#include "weft/loop/testing/process_state.h"
#include "weft/net/buffered_stream.h"
#include "weft/net/http/client.h"
#include "weft/net/http/tls_server.h"
#include "weft/net/input_buffer.h"
#include "weft/net/park.h"
#include "weft/net/sim/testing.h"
#include "weft/net/tls/certificates.h"

namespace weft::sim {
namespace {

using net::BufferedStream;
using net::TcpStream;

constexpr absl::Duration kIdleTimeout = absl::Minutes(1);

// Greets, and answers each line with its number and the loop's.
absl::Status Count(Stream& inner) {
  int& lines = net::ConnectionState<int>(-1);
  BufferedStream stream(inner);
  if (lines < 0) WEFT_RETURN_IF_ERROR(stream.WriteAll(absl::StrCat(++lines, "\n")));
  for (;;) {
    WEFT_ASSIGN_OR_RETURN(const bool more, net::WaitOrPark(stream, kIdleTimeout));
    if (!more) return stream.WriteAll("bye");
    WEFT_ASSIGN_OR_RETURN(const std::string_view line, stream.ReadUntil("\n"));
    if (line.empty()) return absl::OkStatus();
    if (line == "burn\n") Burn(absl::Microseconds(200));
    WEFT_RETURN_IF_ERROR(stream.WriteAll(absl::StrCat(++lines, " ", CurrentLoopIndex(), "\n")));
  }
}

class Parking : public ::testing::Test {
 protected:
  void AddServer(Simulation& sim, const std::function<absl::Status(TcpStream&)>& handler,
                 size_t loops = 2) {
    errors_.clear();
    drain_ = CancelHandle();
    auto main = [this, handler] {
      runtime_ = &Runtime::Current();
      const CancelOn block(drain_);
      net::TcpListener listener = *net::TcpListener::Bind("0.0.0.0:1");
      return net::Serve(listener, handler, {.on_error = [this](const absl::Status& error) {
                          errors_.push_back(error);
                        }});
    };
    sim.AddHost("server", main, {.loops = loops});
  }

  // With a pause, of any length that matters, at any point of each line.
  static absl::Status Talk(Simulation& sim, Stream& inner) {
    BufferedStream stream(inner, {.write_buffer = 0});
    EXPECT_EQ(stream.ReadUntil("\n").value_or(""), "0\n");
    for (int line = 1; line <= 6; ++line) {
      for (const std::string_view piece : {"he", "llo\n"}) {
        constexpr int kPauses[] = {0, 50, 1000, 1000, 3000};
        WEFT_RETURN_IF_ERROR(Sleep(absl::Milliseconds(kPauses[sim.Random(5)]) -
                                   absl::Microseconds(sim.Random(2000))));
        WEFT_RETURN_IF_ERROR(stream.WriteAll(piece));
      }
      EXPECT_THAT(stream.ReadUntil("\n").value_or(""),
                  ::testing::StartsWith(absl::StrCat(line, " ")));
    }
    const Instant start = Now();
    EXPECT_EQ(stream.ReadToEnd(9).value_or("cut"), "bye");
    EXPECT_LT(absl::AbsDuration(Now() - start - kIdleTimeout), absl::Seconds(1));
    return absl::OkStatus();
  }

  static char LoopOf(TcpStream& stream, std::string_view line) {
    EXPECT_OK(stream.WriteAll(line));
    std::string reply;
    for (char byte = 0; !absl::StrContains(reply, ' ') || byte != '\n'; reply += byte)
      if (stream.Read({&byte, 1}).value_or(0) == 0) return '?';
    return reply[reply.size() - 2];
  }

  const tls::TestAuthority authority_;
  const tls::ServerContext server_ =
      *tls::ServerContext::Create({.identities = {authority_.Issue("server")}});
  const tls::ClientContext client_ = *tls::ClientContext::Create({.roots = authority_.root()});
  const Runtime* runtime_ = nullptr;
  CancelHandle drain_;
  std::vector<absl::Status> errors_;
};

TEST_F(Parking, LosesNoByteAndKeepsItsStateAndTimeout) {
  ForSeeds(testing::kSanitized ? 20 : 200, [&](Simulation& sim) {
    const bool secure = sim.seed() % 4 == 0;
    AddServer(sim, [&, secure](TcpStream& tcp) -> absl::Status {
      if (!secure) return Count(tcp);
      auto& tls = net::ConnectionState<std::optional<tls::Stream>>();
      if (!tls) {
        WEFT_ASSIGN_OR_RETURN(tls, server_.Accept(tcp));
      }
      return Count(*tls);
    });
    WEFT_RETURN_IF_ERROR(sim.Run([&] {
      return ForEach(std::views::iota(0, 3), {}, [&](int) -> absl::Status {
        WEFT_ASSIGN_OR_RETURN(TcpStream tcp, TcpStream::Connect("server:1"));
        if (!secure) return Talk(sim, tcp);
        WEFT_ASSIGN_OR_RETURN(tls::Stream tls, client_.Connect(tcp, "server"));
        return Talk(sim, tls);
      });
    }));
    return errors_.empty() ? absl::OkStatus() : errors_[0];
  });
}

TEST_F(Parking, NeedsNoFiberAndEndsWithADrainOrACrash) {
  ForSeeds(20, [&](Simulation& sim) {
    AddServer(sim, Count);
    return sim.Run([&] {
      const size_t fibers = FibersOf(*runtime_);
      std::vector<TcpStream> crowd(30);
      for (TcpStream& stream : crowd) stream = *TcpStream::Connect("server:1");
      WEFT_RETURN_IF_ERROR(Sleep(absl::Seconds(2)));
      EXPECT_EQ(FibersOf(*runtime_), fibers);
      const bool crashes = sim.seed() % 2 == 0;
      crashes ? sim.Crash("server") : drain_.Cancel();
      WEFT_RETURN_IF_ERROR(Sleep(absl::Seconds(1)));
      EXPECT_EQ(sim.OpenSockets("server"), 0U);
      for (TcpStream& stream : crowd) {
        if (!crashes) EXPECT_EQ(stream.ReadToEnd(9).value_or("cut"), "0\nbye");
      }
      return absl::OkStatus();
    });
  });
}

TEST_F(Parking, ATlsStreamThatIsNotKeptIsNamed) {
  ForSeeds(1, [&](Simulation& sim) {
    AddServer(sim, [&](TcpStream& tcp) {
      tls::Stream tls = *server_.Accept(tcp);
      return Count(tls);
    });
    return sim.Run([&] {
      TcpStream tcp = *TcpStream::Connect("server:1");
      EXPECT_FALSE(client_.Connect(tcp, "server")->ReadToEnd(9).ok());
      EXPECT_THAT(errors_.at(0).message(), ::testing::HasSubstr("ConnectionState"));
      return absl::OkStatus();
    });
  });
}

TEST_F(Parking, ATimeoutCanBeAHeartbeat) {
  ForSeeds(5, [&](Simulation& sim) {
    AddServer(sim, [](TcpStream& stream) -> absl::Status {
      for (char byte = 0;;) {
        WEFT_ASSIGN_OR_RETURN(const bool more, net::WaitOrPark(stream, absl::Seconds(10)));
        if (more) return stream.Read({&byte, 1}).status();
        WEFT_RETURN_IF_ERROR(stream.WriteAll("."));
      }
    });
    return sim.Run([&] {
      TcpStream stream = *TcpStream::Connect("server:1");
      WEFT_RETURN_IF_ERROR(Sleep(absl::Seconds(35)));
      WEFT_RETURN_IF_ERROR(stream.WriteAll("x"));
      EXPECT_EQ(stream.ReadToEnd(9).value_or("cut"), "...");
      return absl::OkStatus();
    });
  });
}

TEST_F(Parking, IsNotForAHandlerWithOtherFibers) {
  ForSeeds(4, [&](Simulation& sim) {
    AddServer(sim, [&](TcpStream& stream) {
      auto read = [&] { return net::WaitOrPark(stream, kIdleTimeout).status(); };
      auto push = [&] {
        return Sleep(absl::Seconds(5)).ok() ? stream.WriteAll("news") : absl::OkStatus();
      };
      return sim.seed() % 2 == 0 ? All(read, push) : All(push, read);
    });
    return sim.Run([&] {
      EXPECT_EQ(TcpStream::Connect("server:1")->ReadToEnd(9).value_or("cut"), "news");
      return absl::OkStatus();
    });
  });
}

TEST_F(Parking, ATrickleOfATlsRecordDoesNotRestartTheTimeout) {
  ForSeeds(2, [&](Simulation& sim) {
    sim.AddHost("server", [&] {
      net::TcpListener listener = *net::TcpListener::Bind("0.0.0.0:1");
      return http::ServeTls(listener, server_,
                            [](http::Request&, http::Response&) { return absl::OkStatus(); });
    });
    return sim.Run([&] {
      TcpStream tcp = *TcpStream::Connect("server:1");
      const auto tls = client_.Connect(tcp, "server");
      EXPECT_OK(tcp.WriteAll("\x17\x03\x03\x10\x10"));
      for (int i = 0; i < 5 && Sleep(absl::Seconds(14)).ok(); ++i) tcp.WriteAll("x").IgnoreError();
      EXPECT_EQ(sim.OpenSockets("server"), 1U);
      return absl::OkStatus();
    });
  });
}

TEST_F(Parking, HttpConnectionsAreReusedAfterARest) {
  ForSeeds(10, [&](Simulation& sim) {
    const bool secure = sim.seed() % 2 == 0;
    sim.AddHost("server", [&] {
      runtime_ = &Runtime::Current();
      net::TcpListener listener = *net::TcpListener::Bind("0.0.0.0:1");
      auto peer = [](http::Request& request, http::Response& response) {
        return response.Send(request.peer_address().ToString());
      };
      return secure ? http::ServeTls(listener, server_, peer) : http::Serve(listener, peer);
    });
    return sim.Run([&] {
      const size_t fibers = FibersOf(*runtime_);
      http::Client client({.tls = {.roots = authority_.root()}});
      const std::string url = secure ? "https://server:1" : "http://server:1";
      const std::string peer = client.Get(url)->body;
      for (int i = 0; i < 3; ++i) {
        WEFT_RETURN_IF_ERROR(Sleep(absl::Seconds(20)));
        EXPECT_EQ(FibersOf(*runtime_), fibers);
        EXPECT_EQ(client.Get(url)->body, peer);
      }
      return absl::OkStatus();
    });
  });
}

TEST_F(Parking, ConnectionsAreSpreadEvenlyAndPairsAreSplitByChance) {
  ForSeeds(5, [&](Simulation& sim) {
    AddServer(sim, [](TcpStream& stream) {
      WEFT_RETURN_IF_ERROR(stream.WriteAll(absl::StrCat(" ", CurrentLoopIndex(), "\n")));
      return stream.ReadToEnd(9).status();
    });
    return sim.Run([&] {
      std::vector<TcpStream> streams(100);
      std::array<std::string, 2> loops;
      for (size_t i = 0; i < streams.size(); ++i)
        loops[i % 2] += LoopOf(streams[i] = *TcpStream::Connect("server:1"), "");
      EXPECT_EQ(std::ranges::count(loops[0] + loops[1], '0'), 50);
      EXPECT_THAT(std::ranges::count(loops[0], '0'),
                  ::testing::AllOf(::testing::Gt(12), ::testing::Lt(38)));
      return absl::OkStatus();
    });
  });
}

TEST_F(Parking, BusyConnectionsLeaveAnOverworkedLoop) {
  ForSeeds(2, [&](Simulation& sim) {
    AddServer(sim, Count);
    return sim.Run([&] {
      std::vector<TcpStream> all(8);
      std::vector<TcpStream*> busy;
      for (TcpStream& stream : all) {
        stream = *TcpStream::Connect("server:1");
        if (LoopOf(stream, "\n") == '0') busy.push_back(&stream);
      }
      bool moved = false;
      return ForEach(busy, {}, [&](TcpStream* stream) {
        for (int i = 0; i < 5000 && !moved; ++i) moved = LoopOf(*stream, "burn\n") == '1' || moved;
        EXPECT_TRUE(moved);
      });
    });
  });
}

// Regrowing is what shows that the memory had gone.
TEST(IdleMemory, AChannelAndAnInputBufferGiveItBackAndKeepItWhileBusy) {
  ForSeeds(1, [](Simulation& sim) {
    return sim.Run([] {
      Channel<int> channel(1024);
      auto allocations_after = [&](absl::Duration rest) {
        {
          const Timeout timeout(rest);
          EXPECT_FALSE(channel.Receive().ok());
        }
        const size_t before = testing::Allocations();
        for (int i = 0; i < 1024; ++i) EXPECT_EQ(channel.TrySend(i), TryResult::kDone);
        const size_t count = testing::Allocations() - before;
        for (int i = 0; i < 1024; ++i) EXPECT_EQ(*channel.Receive(), i);
        return count;
      };
      EXPECT_GT(allocations_after(absl::Milliseconds(1)), 0U);
      EXPECT_EQ(allocations_after(absl::Milliseconds(500)), 0U);
      EXPECT_GT(allocations_after(absl::Seconds(2)), 0U);

      const auto [near, far] = testing::MemoryStreamPair(1 << 20);
      net::InputBuffer buffer;
      EXPECT_OK(far->WriteAll(std::string(300'000, 'x') + "rest"));
      while (buffer.bytes().size() < 300'004) EXPECT_OK(buffer.Fill(*near));
      buffer.Consume(300'000);
      EXPECT_OK(All(
          [&] { return buffer.Fill(*near); },
          [&] { return Sleep(absl::Seconds(2)).ok() ? far->WriteAll("!") : absl::OkStatus(); }));
      EXPECT_EQ(buffer.bytes(), "rest!");
      EXPECT_LE(buffer.Room().size(), 4096U);
      return absl::OkStatus();
    });
  });
}

TEST_F(Parking, SurvivesAnyContextOnItsErrorButIsNotTriggeredByItsWords) {
  ForSeeds(4, [&](Simulation& sim) {
    std::string words;
    AddServer(sim, [&](TcpStream& tcp) {
      if (!words.empty() && net::FindConnectionState<int>() == nullptr)
        return absl::CancelledError(words);
      const absl::Status status = Count(tcp);
      if (status.ok()) return status;
      words = status.message();
      return sim.seed() % 2 == 0 ? Annotate(status, "session")
                                 : absl::InternalError("session: " + status.ToString());
    });
    return sim.Run([&] {
      WEFT_ASSIGN_OR_RETURN(TcpStream stream, TcpStream::Connect("server:1"));
      WEFT_RETURN_IF_ERROR(Talk(sim, stream));
      EXPECT_THAT(errors_, ::testing::IsEmpty());
      absl::StatusOr<TcpStream> second = TcpStream::Connect("server:1");
      if (second.ok()) EXPECT_FALSE(second->ReadToEnd(9).ok());
      EXPECT_EQ(errors_.size(), 1U);
      return absl::OkStatus();
    });
  });
}

}  // namespace
}  // namespace weft::sim
