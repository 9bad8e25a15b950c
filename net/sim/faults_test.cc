// Faults of processes, clocks and connections, and the mix of them all.

#include <netinet/tcp.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <set>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/match.h"
#include "absl/time/time.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "weft/coro/cancel.h"
#include "weft/coro/combine.h"
#include "weft/coro/fiber.h"
#include "weft/coro/file.h"
#include "weft/coro/paths.h"
#include "weft/coro/probes.h"
#include "weft/coro/status.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/loop/instant.h"
#include "weft/net/serve.h"
#include "weft/net/sim/for_seeds.h"

namespace weft::sim {
namespace {

using testing::ErrnoIn;
using testing::Forever;
using ::testing::HasSubstr;

absl::Status Sink(size_t& received) {
  WEFT_ASSIGN_OR_RETURN(net::TcpListener listener, net::TcpListener::Bind("0.0.0.0:7"));
  return net::Serve(listener, [&](net::TcpStream& stream) {
    char buffer[4096];
    while (const size_t size = stream.Read(buffer).value_or(0)) received += size;
    return absl::OkStatus();
  });
}

TEST(Processes, AKillClosesSocketsAndTheMachineRefusesNewOnes) {
  ForSeeds(20, [](Simulation& sim) {
    size_t received = 0;
    sim.AddHost("db", [&] { return Sink(received); });
    return sim.Run([&] {
      WEFT_ASSIGN_OR_RETURN(net::TcpStream stream, net::TcpStream::Connect("db:7"));
      sim.Kill("db");
      EXPECT_FALSE(sim.IsUp("db"));
      EXPECT_EQ(stream.ReadToEnd(1).value_or("error"), "");
      EXPECT_EQ(ErrnoIn(net::TcpStream::Connect("db:7")), ECONNREFUSED);
      sim.Crash("db");
      EXPECT_EQ(ErrnoIn(net::TcpStream::Connect("db:7")), ETIMEDOUT);
      sim.Restart("db");
      WEFT_RETURN_IF_ERROR(Sleep(absl::Seconds(1)));
      return net::TcpStream::Connect("db:7").status();
    });
  });
}

TEST(Processes, APausedHostsKernelStillTakesConnectionsAndBytes) {
  ForSeeds(20, [](Simulation& sim) {
    size_t received = 0;
    sim.AddHost("db", [&] { return Sink(received); });
    return sim.Run([&] {
      sim.Pause("db");
      WEFT_ASSIGN_OR_RETURN(net::TcpStream stream, net::TcpStream::Connect("db:7"));
      WEFT_RETURN_IF_ERROR(stream.WriteAll("abc"));
      WEFT_RETURN_IF_ERROR(Sleep(absl::Hours(1)));
      EXPECT_EQ(received, 0U);
      sim.Resume("db");
      WEFT_RETURN_IF_ERROR(Sleep(absl::Seconds(1)));
      EXPECT_EQ(received, 3U);
      sim.Pause("db");  // It must still be able to end.
      return absl::OkStatus();
    });
  });
}

TEST(Processes, AHostThatFailsCanBeRestartedWithoutEndingTheRun) {
  Simulation sim(1);
  sim.AddHost("db",
              [&] { return sim.Starts("db") < 4 ? absl::InternalError("not yet") : Forever(); },
              {.restart_on_error = true});
  EXPECT_OK(sim.Run([&] {
    WEFT_RETURN_IF_ERROR(Sleep(absl::Seconds(5)));
    EXPECT_TRUE(sim.IsUp("db"));
    return absl::OkStatus();
  }));
  EXPECT_EQ(sim.Starts("db"), 4U);
  EXPECT_THAT(sim.Trace(), HasSubstr("db: exit with INTERNAL: not yet"));
}

TEST(Clocks, JumpAndDriftOnOneHostAndLeaveTimersAlone) {
  Simulation sim(1);
  EXPECT_OK(sim.Run([&] {
    const absl::Time wall = CurrentLoop().host().WallTime();
    const Instant start = Now();
    sim.JumpClock("test", -absl::Hours(1));
    sim.SkewClock("test", 1.5);
    WEFT_RETURN_IF_ERROR(Sleep(absl::Minutes(10)));
    EXPECT_EQ(absl::Floor(CurrentLoop().host().WallTime() - wall, absl::Seconds(1)),
              -absl::Minutes(45));
    EXPECT_EQ(absl::Floor(Now() - start, absl::Seconds(1)), absl::Minutes(10));
    return absl::OkStatus();
  }));
}

TEST(OneWayPartition, LetsAFirstFlightThroughAndNoMoreUntilItHeals) {
  ForSeeds(20, [](Simulation& sim) {
    size_t received = 0;
    sim.AddHost("db", [&] { return Sink(received); });
    return sim.Run([&] {
      WEFT_ASSIGN_OR_RETURN(net::TcpStream stream, net::TcpStream::Connect("db:7"));
      sim.PartitionOneWay("db", "test");
      for (int i = 0; i < 100; ++i) WEFT_RETURN_IF_ERROR(stream.WriteAll(std::string(1000, 'x')));
      EXPECT_EQ(ErrnoIn(net::TcpStream::Connect("db:7")), ETIMEDOUT);
      EXPECT_THAT(received, ::testing::AllOf(::testing::Gt(10'000U), ::testing::Lt(20'000U)));
      sim.Heal("test", "db");
      WEFT_RETURN_IF_ERROR(Sleep(absl::Hours(1)));
      EXPECT_EQ(received, 100'000U);
      return stream.WriteAll("x");
    });
  });
}

TEST(SocketOptions, TheUserTimeoutEndsEveryWaitForThePeer) {
  for (const std::string_view fault : {"both ways", "one way", "set late", "paused"}) {
    size_t received = 0;
    Simulation sim(1);
    sim.AddHost("db", [&] { return Sink(received); });
    EXPECT_OK(sim.Run([&] {
      WEFT_ASSIGN_OR_RETURN(net::TcpStream stream, net::TcpStream::Connect("db:7"));
      auto set = [&] {
        EXPECT_OK(net::SetSocketOption(stream, IPPROTO_TCP, TCP_USER_TIMEOUT, 5000));
      };
      if (fault != "set late") set();
      fault == "paused"    ? sim.Pause("db")
      : fault == "one way" ? sim.PartitionOneWay("db", "test")
                           : sim.Partition("db", "test");
      absl::Status status = stream.WriteAll(std::string(fault == "paused" ? 1 << 20 : 1, 'x'));
      Sleep(absl::Milliseconds(100)).IgnoreError();
      if (fault == "set late") set();
      if (status.ok()) status = stream.ReadToEnd(1).status();
      EXPECT_EQ(ErrnoOf(status), ETIMEDOUT) << fault;
      EXPECT_EQ(absl::Trunc(sim.Elapsed(), absl::Seconds(1)), absl::Seconds(6)) << fault;
      return absl::OkStatus();
    }));
  }
}

TEST(SocketOptions, AreInheritedFromTheListener) {
  Simulation sim(1);
  absl::Status ended;
  sim.AddHost("db", [&] {
    net::TcpListener listener = *net::TcpListener::Bind("0.0.0.0:7");
    WEFT_RETURN_IF_ERROR(net::SetSocketOption(listener, SOL_SOCKET, SO_KEEPALIVE, 1));
    ended = listener.Accept()->ReadToEnd(1).status();
    return absl::OkStatus();
  });
  EXPECT_OK(sim.Run([&] {
    const absl::StatusOr<net::TcpStream> stream = net::TcpStream::Connect("db:7");
    sim.Partition("test", "db");
    return Sleep(absl::Hours(3));
  }));
  EXPECT_EQ(ErrnoOf(ended), ETIMEDOUT);
}

TEST(SocketOptions, OneThatIsNotModelledFailsTheRun) {
  const std::function<void(net::TcpListener&)> uses[] = {
      [](auto& socket) { net::SetSocketOption(socket, IPPROTO_TCP, TCP_CORK, 1).IgnoreError(); },
      [](auto& socket) {
        net::SetSocketOption(socket, SOL_SOCKET, SO_LINGER, linger{1, 5}).IgnoreError();
      },
      [](auto& socket) { net::GetSocketOption(socket, IPPROTO_TCP, TCP_MAXSEG).IgnoreError(); }};
  for (const auto& use : uses) {
    EXPECT_TRUE(absl::IsUnimplemented(Simulation(1).Run([&] {
      net::TcpListener listener = *net::TcpListener::Bind("0.0.0.0:7");
      return use(listener), absl::OkStatus();
    })));
  }
}

absl::Status Scribble() {
  WEFT_ASSIGN_OR_RETURN(const File file,
                        File::Open("/weft-log", {.flags = O_WRONLY | O_CREAT | O_TRUNC}));
  for (;;) {
    WEFT_RETURN_IF_ERROR(file.Write(std::string(4096, 'x')));
    WEFT_RETURN_IF_ERROR(file.Sync());
    WEFT_RETURN_IF_ERROR(Sleep(absl::Milliseconds(300)));
  }
}

TEST(WithFaults, UsesEveryKindAndThenHealsThemAll) {
  std::string traces;
  ForSeeds(150, [&](Simulation& sim) {
    size_t received = 0;
    for (const char* name : {"a", "b"})
      sim.AddHost(name, [&] { return Race(Scribble, [&] { return Sink(received); }); });
    const absl::Status status = sim.Run([&] {
      WEFT_RETURN_IF_ERROR(sim.WithFaults([] { return Sleep(absl::Seconds(5)); }));
      const size_t starts = sim.Starts("a") + sim.Starts("b");
      const Timeout timeout(absl::Milliseconds(100));
      for (const char* address : {"a:7", "b:7"})
        WEFT_RETURN_IF_ERROR(net::TcpStream::Connect(address)->WriteAll("x"));
      const Shield shield;
      WEFT_RETURN_IF_ERROR(Sleep(absl::Seconds(3)));
      EXPECT_EQ(received, 2U);
      EXPECT_EQ(sim.Starts("a") + sim.Starts("b"), starts);
      return absl::OkStatus();
    });
    traces += sim.Trace();
    return status;
  });
  for (const char* kind : {"power cut,", "power cut before sync", "power cut on all", "killed",
                           "paused", "partitioned from", "cannot send", "cannot hear", "are reset",
                           "lossy", "clock jumps", "clock runs", "with EIO", "ENOSPC", "longer"})
    EXPECT_TRUE(absl::StrContains(traces, kind)) << kind;
}

TEST(WithFaults, SparesHostsThatItWasNotGivenOrThatTheTestTookDown) {
  ForSeeds(50, [](Simulation& sim) {
    for (const char* name : {"a", "spared", "down"}) sim.AddHost(name, Scribble);
    return sim.Run([&] {
      sim.Crash("down");
      WEFT_RETURN_IF_ERROR(
          sim.WithFaults([] { return Sleep(absl::Seconds(5)); }, {.hosts = {"a", "down"}}));
      EXPECT_EQ(sim.Starts("spared") + sim.Starts("down"), 2U);
      return absl::OkStatus();
    });
  });
  Simulation alone(1);
  EXPECT_THAT(alone.Run([&] { return alone.WithFaults(Forever); }).message(),
              HasSubstr("needs a host"));
}

TEST(RunWithFaults, InterruptsAFirstStartAndARecovery) {
  for (const bool first_start : {true, false}) {
    auto test = [&](Simulation& sim) {
      bool stored = false;
      sim.AddHost("db", [&]() -> absl::Status {
        // The bugs: a directory that is there is taken for synced, or a file that fails for
        // missing.
        const absl::Status made = MakeDirectory("/weft-data");
        if (!made.ok() && !absl::IsAlreadyExists(made)) return made;
        if (made.ok() || !first_start) WEFT_RETURN_IF_ERROR(SyncDirectory("/"));
        const absl::Status read = ReadFile("/weft-data/state").status();
        if (!read.ok() && !absl::IsNotFound(read) && first_start) return read;
        EXPECT_TRUE(read.ok() || !stored || !sim.IsUp("db"));
        WEFT_RETURN_IF_ERROR(ReplaceFile("/weft-data/state", "x"));
        stored = true;
        return Forever();
      });
      return sim.RunWithFaults([] { return Sleep(absl::Seconds(10)); }, absl::OkStatus);
    };
    EXPECT_TRUE(FindFailure(200, test).has_value()) << first_start;
  }
}

TEST(FaultPoints, FireInSomeSeedsAndNeitherAfterHealingNorOutsideASimulation) {
  std::set<bool> fired_in_a_seed;
  ForSeeds(30, [&](Simulation& sim) {
    sim.AddHost("db", Forever);
    auto visit = [] {
      int fired = 0;
      for (int i = 0; i < 300; ++i) fired += FaultPoint("rare") ? 1 : 0;
      return fired;
    };
    EXPECT_EQ(visit(), 0);
    return sim.Run([&] {
      fired_in_a_seed.insert(visit() > 0);
      WEFT_RETURN_IF_ERROR(sim.WithFaults(absl::OkStatus));
      EXPECT_EQ(visit(), 0);
      return absl::OkStatus();
    });
  });
  EXPECT_EQ(fired_in_a_seed.size(), 2U);
  int evaluated = 0;
  WEFT_TRACE(++evaluated);
  EXPECT_EQ(evaluated, 0);
}

// Runs a host that takes a `step` every 100 ms and exits with its error, under faults of the disk.
absl::Status RunSteps(Simulation& sim, const std::function<absl::Status()>& step) {
  sim.AddHost("db", [&]() -> absl::Status {
    for (;;) {
      WEFT_RETURN_IF_ERROR(Sleep(absl::Milliseconds(100)));
      WEFT_RETURN_IF_ERROR(step());
    }
  });
  return sim.RunWithFaults([] { return Sleep(absl::Seconds(10)); }, [] { return absl::OkStatus(); },
                           {.power_cuts = false, .kills = false, .pauses = false});
}

TEST(Excuses, DoNotCoverAFailureThatMerelyFollowsAFault) {
  for (uint64_t seed = 1; seed <= 100; ++seed) {
    Simulation sim(seed);
    bool failed = false;
    absl::Status first_error;
    const absl::Status status = RunSteps(sim, [&] {
      if (FaultPoint("harmless")) Yield();
      InjectedFailure("ignored").IgnoreError();
      first_error.Update(ReplaceFile("/ignored", "x"));
      if (sim.Elapsed() < absl::Seconds(5) || std::exchange(failed, true)) return absl::OkStatus();
      return absl::DataLossError("invariant broken after " + first_error.ToString());
    });
    EXPECT_TRUE(absl::IsDataLoss(status)) << seed;
    EXPECT_EQ(sim.ExcusedExits(), 0U);
  }
}

TEST(Excuses, DoNotCoverABugBehindAFaultPoint) {
  auto step = [] {
    return FaultPoint("small batch") ? absl::DataLossError("bug") : absl::OkStatus();
  };
  EXPECT_TRUE(FindFailure(50, [&](Simulation& sim) { return RunSteps(sim, step); }).has_value());
}

TEST(Excuses, CoverTheFaultsOwnErrorInAnyContextAndAreCounted) {
  const std::function<absl::Status()> steps[] = {
      [] { return InjectedFailure("load"); },
      [] { return ReplaceFile("/data", std::string(5000, 'x')); },
      [] {
        const absl::Status status = ReplaceFile("/data", "x");
        return status.ok() ? status : absl::InternalError("saving: " + status.ToString());
      }};
  for (const auto& step : steps) {
    size_t excused = 0;
    ::testing::internal::CaptureStderr();
    ForSeeds(30, [&](Simulation& sim) {
      WEFT_RETURN_IF_ERROR(RunSteps(sim, step));
      EXPECT_GE(sim.ExcusedExits(), sim.Starts("db") - 1);
      excused += sim.ExcusedExits();
      return absl::OkStatus();
    });
    EXPECT_THAT(::testing::internal::GetCapturedStderr(), HasSubstr("were excused: "));
    EXPECT_GT(excused, 0U);
  }
}

}  // namespace
}  // namespace weft::sim
