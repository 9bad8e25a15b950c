// The simulation itself: seeds, time, faults, and how a run fails.

#include "weft/net/sim/simulation.h"

#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <memory>
#include <regex>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/crc/crc32c.h"
#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest-spi.h"
#include "gtest/gtest.h"
#include "weft/coro/channel.h"
#include "weft/coro/combine.h"
#include "weft/coro/event.h"
#include "weft/coro/file_watch.h"
#include "weft/coro/io.h"
#include "weft/coro/lookup.h"
#include "weft/coro/offload.h"
#include "weft/coro/paths.h"
#include "weft/coro/subprocess.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/net/http/client.h"
#include "weft/net/http/tls_server.h"
#include "weft/net/serve.h"
#include "weft/net/sim/for_seeds.h"
#include "weft/net/tls/certificates.h"
#include "weft/net/udp.h"
#include "weft/threadpool/thread_pool.h"

namespace weft::sim {
namespace {

using testing::ErrnoIn;
using testing::Forever;
using ::testing::HasSubstr;

absl::Status EchoMain() {
  WEFT_ASSIGN_OR_RETURN(net::TcpListener listener, net::TcpListener::Bind("0.0.0.0:7"));
  return net::Serve(listener, [](net::TcpStream& stream) {
    char buffer[64];
    while (const size_t size = stream.Read(buffer).value_or(0)) {
      if (!stream.WriteAll({buffer, size}).ok()) break;
    }
    return absl::OkStatus();
  });
}

absl::Status Ping(Stream& stream) {
  char byte = 0;
  WEFT_RETURN_IF_ERROR(stream.WriteAll("p"));
  WEFT_RETURN_IF_ERROR(stream.Read({&byte, 1}).status());
  return byte == 'p' ? absl::OkStatus() : absl::DataLossError("no echo");
}

std::string TraceOfHttps(uint64_t seed) {
  const tls::TestAuthority authority;
  const auto context = *tls::ServerContext::Create({.identities = {authority.Issue("web")}});
  Simulation sim(seed);
  auto web = [&] {
    net::TcpListener listener = *net::TcpListener::Bind("[::]:443");
    return http::ServeTls(listener, context, [](http::Request& request, http::Response& response) {
      WEFT_RETURN_IF_ERROR(Offload([] {}));
      return response.Send(request.path());
    });
  };
  sim.AddHost("web", web, {.loops = 3});
  EXPECT_OK(sim.Run([&] {
    http::Client client({.tls = {.roots = authority.root()}});
    auto get = [&] { EXPECT_EQ(client.Get("https://web/a").value().body, "/a"); };
    return All(get, get, get);
  }));
  return sim.Trace();
}

TEST(Seeds, OneSeedGivesOneTraceWhateverTheKeys) {
  EXPECT_EQ(TraceOfHttps(1), TraceOfHttps(1));
  EXPECT_NE(TraceOfHttps(1), TraceOfHttps(2));
}

// Every build that runs this must agree. A deliberate change of the model changes the number.
TEST(Seeds, TheTraceIsTheSameInEveryProcessAndBuild) {
  Simulation sim(7);
  sim.AddHost("echo", EchoMain, {.loops = 3});
  auto talk = [] {
    WEFT_ASSIGN_OR_RETURN(net::TcpStream stream, net::TcpStream::Connect("echo:7"));
    WEFT_RETURN_IF_ERROR(stream.WriteAll(std::string(5000, 'x')));
    WEFT_RETURN_IF_ERROR(stream.CloseWrite());
    return stream.ReadToEnd(5000).status();
  };
  EXPECT_OK(sim.Run([&] { return All(talk, talk, talk); }));
  // Compilers differ in what they tell of where a fiber was spawned.
  const std::string trace = std::regex_replace(sim.Trace(), std::regex(R"( \(\w+\.\w+:\d+\))"), "");
  EXPECT_EQ(static_cast<uint32_t>(absl::ComputeCrc32c(trace)), 3251139766u);
}

TEST(Seeds, DecideTheOrderOfFibersAndJobsAndTheRandomNumbers) {
  std::set<std::string> fibers;
  std::set<std::string> jobs;
  std::set<uint64_t> numbers;
  for (uint64_t seed = 1; seed <= 100; ++seed) {
    std::string ran;
    std::string done;
    auto step = [&](char name) {
      return [&, name] {
        ran += name;
        return Offload([&] { done += name; });
      };
    };
    EXPECT_OK(Simulation(seed).Run([&] {
      numbers.insert(CurrentLoop().host().Random());
      return All(step('a'), step('b'), step('c'));
    }));
    fibers.insert(ran);
    jobs.insert(done);
  }
  EXPECT_EQ(fibers.size(), 6u);
  EXPECT_EQ(jobs.size(), 6u);
  EXPECT_EQ(numbers.size(), 100u);
}

TEST(SeedsDeathTest, AFailureNamesItsSeedWhichTheEnvironmentReplays) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  // In a process of its own, as it changes the environment.
  auto replay = [] {
    unsetenv("WEFT_SEED");
    unsetenv("WEFT_SEEDS");
    EXPECT_NONFATAL_FAILURE(ForSeeds(9,
                                     [](Simulation& sim) {
                                       return sim.seed() == 5 ? absl::InternalError("bug")
                                                              : absl::OkStatus();
                                     }),
                            "WEFT_SEED=5");
    if (::testing::Test::HasFailure()) _exit(0);
    setenv("WEFT_SEED", "1234", 1);
    ForSeeds(9, [](Simulation& sim) { return sim.Run([]() -> absl::Status { std::abort(); }); });
  };
  EXPECT_DEATH(replay(), "Seed 1234 failed. Replay it with WEFT_SEED=1234");
}

TEST(VirtualTime, PassesForSleepsAndScriptedJobs) {
  ForSeeds(5, [](Simulation& sim) {
    auto test = [&] {
      const Instant start = Now();
      EXPECT_OK(Sleep(absl::Hours(3)));
      EXPECT_OK(Offload([] {}));
      EXPECT_EQ(absl::Trunc(Now() - start, absl::Seconds(1)), absl::Minutes(185));
      const Timeout timeout(absl::Seconds(1));
      EXPECT_TRUE(absl::IsDeadlineExceeded(Lookup("elsewhere", 1).status()));
      return absl::OkStatus();
    };
    return sim.Run(test, {.job_time = [](Lane) { return absl::Minutes(5); }});
  });
}

TEST(Faults, APartitionStallsTcpUntilItHeals) {
  ForSeeds(50, [](Simulation& sim) {
    sim.AddHost("echo", EchoMain);
    return sim.Run([&] {
      EXPECT_FALSE(Lookup("example.com", 80).ok());
      EXPECT_EQ(ErrnoIn(net::TcpStream::Connect("echo:8")), ECONNREFUSED);
      WEFT_ASSIGN_OR_RETURN(net::TcpStream stream, net::TcpStream::Connect("echo:7"));
      sim.Partition("test", "echo");
      const Instant heal = Now() + absl::Minutes(1);
      EXPECT_OK(All(
          [&] {
            EXPECT_OK(Ping(stream));
            EXPECT_GT(Now(), heal);
          },
          [&] {
            EXPECT_OK(SleepUntil(heal));
            sim.Heal("test", "echo");
          }));
      sim.Partition("test", "echo");
      EXPECT_EQ(ErrnoIn(Ping(stream)), ETIMEDOUT);
      return absl::OkStatus();
    });
  });
}

TEST(Faults, KeepAliveFindsAPeerThatHasGone) {
  ForSeeds(20, [](Simulation& sim) {
    sim.AddHost("echo", EchoMain);
    return sim.Run([&] {
      WEFT_ASSIGN_OR_RETURN(net::TcpStream stream, net::TcpStream::Connect("echo:7"));
      WEFT_RETURN_IF_ERROR(stream.SetKeepAlive(absl::Seconds(8)));
      EXPECT_OK(Sleep(absl::Minutes(1)));
      EXPECT_OK(Ping(stream));
      const bool restarts = sim.Random(2) == 0;
      restarts ? sim.Restart("echo") : sim.Crash("echo");
      const Timeout timeout(absl::Seconds(17));
      EXPECT_EQ(ErrnoIn(stream.ReadToEnd(1)), restarts ? ECONNRESET : ETIMEDOUT);
      EXPECT_FALSE(timeout.expired());
      return absl::OkStatus();
    });
  });
}

TEST(Faults, ASteadyWriterHearsThatItsPeerHasClosed) {
  ForSeeds(20, [](Simulation& sim) {
    sim.AddHost("rude", [] {
      net::TcpListener listener = *net::TcpListener::Bind("0.0.0.0:7");
      return net::Serve(listener, [](net::TcpStream&) { return Sleep(absl::Seconds(1)); });
    });
    sim.SetLink("test", "rude", {absl::Milliseconds(50), absl::Milliseconds(50)});
    return sim.Run([&] {
      WEFT_ASSIGN_OR_RETURN(net::TcpStream stream, net::TcpStream::Connect("rude:7"));
      const Timeout timeout(absl::Seconds(2));
      while (stream.WriteAll("x").ok()) Sleep(absl::Milliseconds(10)).IgnoreError();
      return CheckCancelled();
    });
  });
}

TEST(Faults, WhatAClosedSocketHadYetToSendDiesWithItsHost) {
  ForSeeds(20, [](Simulation& sim) {
    sim.AddHost("late", [&] {
      net::TcpListener listener = *net::TcpListener::Bind("0.0.0.0:7");
      return net::Serve(listener, [&](net::TcpStream& stream) {
        WEFT_RETURN_IF_ERROR(Sleep(absl::Seconds(1)));
        sim.Partition("test", "late");
        return stream.WriteAll("lost");
      });
    });
    return sim.Run([&] {
      WEFT_ASSIGN_OR_RETURN(net::TcpStream stream, net::TcpStream::Connect("late:7"));
      EXPECT_OK(Sleep(absl::Seconds(2)));
      sim.Restart("late");
      sim.Heal("test", "late");
      const Timeout timeout(absl::Minutes(1));
      EXPECT_TRUE(absl::IsDeadlineExceeded(stream.ReadToEnd(10).status()));
      return absl::OkStatus();
    });
  });
}

TEST(Seeds, DecideWhichReadyChannelASelectTakes) {
  std::set<size_t> taken;
  for (uint64_t seed = 1; seed <= 20; ++seed) {
    EXPECT_OK(Simulation(seed).Run([&] {
      Channel<int> a(1);
      Channel<int> b(1);
      int value = 0;
      taken.insert(Select(a.Sending(value), b.Sending(value)).value());
      return absl::OkStatus();
    }));
  }
  EXPECT_EQ(taken.size(), 2u);
}

TEST(Failure, PollingLetsTimePassButNotForEver) {
  const absl::Status status = Simulation(1).Run([] {
    bool woke = false;
    auto poll = [&] {
      while (!woke) Yield();
    };
    return All(poll, [&] {
      woke = Sleep(absl::Milliseconds(100)).ok();
      return absl::AbortedError("woke");
    });
  });
  EXPECT_EQ(status.message(), "test: woke");
  auto spin = [] {
    for (;;) WEFT_RETURN_IF_ERROR(Sleep(absl::ZeroDuration()));
    return absl::OkStatus();
  };
  EXPECT_THAT(Simulation(1).Run(spin).message(), HasSubstr("livelock"));
}

TEST(Faults, AResetReachesBothEnds) {
  ForSeeds(50, [](Simulation& sim) {
    sim.AddHost("echo", EchoMain);
    return sim.Run([&] {
      WEFT_ASSIGN_OR_RETURN(net::TcpStream stream, net::TcpStream::Connect("echo:7"));
      EXPECT_OK(Ping(stream));
      sim.ResetConnections("test", "echo");
      EXPECT_OK(Sleep(absl::Seconds(1)));
      EXPECT_EQ(sim.OpenSockets("echo"), 1u);
      EXPECT_EQ(ErrnoIn(stream.WriteAll("x")), ECONNRESET);
      // The write has taken the error, and still this must not look like a clean end.
      EXPECT_EQ(ErrnoIn(stream.ReadToEnd(1)), ECONNRESET);
      return absl::OkStatus();
    });
  });
}

TEST(Faults, DatagramsAreLostDoubledAndReordered) {
  ForSeeds(5, [](Simulation& sim) {
    std::string heard;
    sim.AddHost("sink", [&] {
      net::UdpSocket socket = *net::UdpSocket::Bind("0.0.0.0:9");
      for (char buffer[8];;) {
        WEFT_ASSIGN_OR_RETURN(const IncomingDatagram datagram, socket.Receive(buffer));
        heard += datagram.bytes();
      }
      return absl::OkStatus();
    });
    sim.SetLink("test", "sink", {.max_latency = absl::Seconds(1), .loss = 0.3, .duplication = 0.3});
    WEFT_RETURN_IF_ERROR(sim.Run([&] {
      WEFT_ASSIGN_OR_RETURN(net::UdpSocket socket, net::UdpSocket::Connect("sink:9"));
      for (char name = 0; name < 120; ++name) WEFT_RETURN_IF_ERROR(socket.Send({&name, 1}));
      return Sleep(absl::Seconds(2));
    }));
    const size_t distinct = std::set<char>(heard.begin(), heard.end()).size();
    EXPECT_GT(distinct, 30u);
    EXPECT_LT(distinct, 120u);
    EXPECT_LT(distinct, heard.size());
    EXPECT_FALSE(std::ranges::is_sorted(heard));
    return absl::OkStatus();
  });
}

TEST(Faults, ACrashIsSilentUnwindsThroughShieldsAndARestartResets) {
  ForSeeds(100, [](Simulation& sim) {
    const auto owned = std::make_shared<int>(0);
    auto stubborn = [&] {
      const auto hold = std::make_unique<std::shared_ptr<int>>(owned);
      const Shield shield;
      return ++**hold == 1 ? Forever() : absl::OkStatus();
    };
    sim.AddHost("echo", [&] { return All(EchoMain, stubborn); }, {.loops = 2});
    return sim.Run([&] {
      WEFT_ASSIGN_OR_RETURN(net::TcpStream stream, net::TcpStream::Connect("echo:7"));
      EXPECT_OK(Ping(stream));
      sim.Crash("echo");
      {
        const Timeout timeout(absl::Seconds(30));
        EXPECT_TRUE(absl::IsDeadlineExceeded(Ping(stream)));
      }
      EXPECT_EQ(owned.use_count(), 1);
      EXPECT_EQ(sim.OpenSockets("echo"), 0u);
      sim.Restart("echo");
      EXPECT_EQ(ErrnoIn(stream.ReadToEnd(1)), ECONNRESET);
      EXPECT_OK(Sleep(absl::Seconds(1)));
      WEFT_ASSIGN_OR_RETURN(stream, net::TcpStream::Connect("echo:7"));
      return Ping(stream);
    });
  });
}

TEST(Faults, ReplaceFileKeepsTheOldContentsWhicheverCallFails) {
  const std::string path = ::testing::TempDir() + "/simulated-file";
  ForSeeds(3, [&](Simulation& sim) {
    return sim.Run([&] {
      WEFT_RETURN_IF_ERROR(ReplaceFile(path, "old"));
      for (const char* call : {"open", "write", "sync", "rename"}) {
        sim.FailFiles("test", {.call = call, .error = ENOSPC});
        EXPECT_EQ(ErrnoIn(ReplaceFile(path, "new")), ENOSPC) << call;
        sim.MendFiles("test");
        EXPECT_EQ(ReadFile(path).value(), "old");
      }
      return Unlink(path);
    });
  });
}

TEST(Failure, ADeadlockOrTheTimeLimitEndsTheRunWithADump) {
  auto stuck = [] {
    Event never;
    return WithScope([&](Scope& scope) {
      return scope.Spawn({.name = "waiter"}, [&] { return never.Wait(); });
    });
  };
  const absl::Status deadlock = Simulation(1).Run(stuck);
  EXPECT_THAT(deadlock.message(), HasSubstr("nothing can ever run again"));
  EXPECT_THAT(deadlock.message(), HasSubstr("waiter"));

  const absl::Status endless = Simulation(1, {.time_limit = absl::Minutes(1)}).Run([] {
    while (true) WEFT_RETURN_IF_ERROR(Sleep(absl::Seconds(1)));
    return absl::OkStatus();
  });
  EXPECT_THAT(endless.message(), HasSubstr("time limit of 1m"));
  EXPECT_THAT(endless.message(), HasSubstr("host test"));
}

TEST(Failure, AHostsErrorNamesTheHost) {
  Simulation sim(1);
  sim.AddHost("db", [] { return absl::InternalError("no schema"); });
  EXPECT_EQ(sim.Run(Forever).message(), "db: no schema");
}

TEST(Failure, WhatIsNotModelledFailsTheRunEvenIfItsErrorIsIgnored) {
  const std::pair<const char*, std::function<void()>> cases[] = {
      {"a child process", [] { Subprocess::Spawn({.command = {"true"}}).IgnoreError(); }},
      {"file watching", [] { FileWatch::Open({"."}).IgnoreError(); }},
      {"raw descriptor", [] { WaitReadable(0).IgnoreError(); }},
      {"a real socket", [] { net::TcpListener::Adopt(UniqueFd(dup(2))).IgnoreError(); }},
      {"a thread pool of its own",
       [] {
         ThreadPool pool;
         Work work;
         Event done;
         pool.Submit(
             CurrentLoop(), work, Lane::kFast, [](const auto&) {}, [&](int) { done.Set(); });
         const Shield shield;
         done.Wait().IgnoreError();
       }},
      {"a Unix socket", [] { net::UnixListener::Bind("@weft-simulated").IgnoreError(); }},
  };
  for (const auto& [what, use] : cases) {
    const absl::Status status = Simulation(1).Run([&] { return use(), absl::OkStatus(); });
    EXPECT_TRUE(absl::IsUnimplemented(status)) << what;
    EXPECT_THAT(status.message(), HasSubstr(what));
  }
}

TEST(Failure, LoopbackNeverReachesTheRealMachine) {
  const net::TcpListener real = *net::TcpListener::Bind("127.0.0.1:0");
  EXPECT_EQ(
      ErrnoIn(Simulation(1).Run([&] { return net::TcpStream::Connect(real.address()).status(); })),
      ECONNREFUSED);
}

TEST(FailureDeathTest, WaitingInsideAPoolJobIsNamed) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_DEATH(Simulation(1)
                   .Run([] { return Offload([] { return Sleep(absl::Seconds(1)); }); })
                   .IgnoreError(),
               "fiber");
  auto until_stopped = [](const std::stop_token& stop) {
    while (!stop.stop_requested()) usleep(1000);
  };
  EXPECT_DEATH(Simulation(1).Run([&] { return Offload(until_stopped); }).IgnoreError(),
               "does not model waiting inside");
}

}  // namespace
}  // namespace weft::sim
