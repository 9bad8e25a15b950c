// Searching seeds, and reading what was found.

#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "gmock/gmock.h"
#include "gtest/gtest-spi.h"
#include "gtest/gtest.h"
#include "weft/coro/file.h"
#include "weft/coro/probes.h"
#include "weft/coro/scope.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/net/sim/for_seeds.h"
#include "weft/net/tcp.h"

namespace weft::sim {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::ElementsAre;
using testing::Forever;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

// Of its many faults, only the two that take "a" and "b" down matter.
absl::Status LoseTwoHosts(Simulation& sim) {
  for (const char* name : {"a", "b", "c"}) sim.AddHost(name, Forever);
  return sim.Run([&] {
    for (int i = 0; i < 20; ++i) {
      sim.JumpClock("c", absl::Seconds(i));
      if (i == 5) sim.Crash("a");
      if (i == 9 && sim.seed() >= 3) sim.Kill("b");
    }
    return sim.IsUp("a") || sim.IsUp("b") ? absl::OkStatus()
                                          : absl::UnavailableError("no host is left");
  });
}

TEST(Shrinking, LeavesOnlyTheFaultsThatMatterAndTheReportLeadsWithThem) {
  const Failure failure = FindFailure(10, LoseTwoHosts).value_or(Failure());
  EXPECT_THAT(failure.faults, ElementsAre(HasSubstr("a: power cut"), HasSubstr("b: killed")));
  EXPECT_THAT(failure.report,
              StartsWith("Seed 3 failed. It needs only 2 of its 22 faults:\n  1.0"));
  EXPECT_EQ(failure.replay, "3:0:t12,t7");
  EXPECT_THAT(failure.trace, Not(HasSubstr("clock")));
}

TEST(Shrinking, DoesNotTradeOneFailureForAnother) {
  auto test = [](Simulation& sim) {
    sim.AddHost("db", Forever);
    return sim.Run([&] {
      sim.Crash("db");
      if (sim.IsUp("db")) return absl::InternalError("the crash did nothing");
      return FaultPoint("wrong answer") ? absl::InternalError("two and two made five")
                                        : absl::OkStatus();
    });
  };
  EXPECT_THAT(FindFailure(200, test).value_or(Failure()).faults,
              ElementsAre(HasSubstr("power cut"), HasSubstr("wrong answer")));
}

TEST(Shrinking, KeepsTheFaultsOfATestThatExpectsTheirEffect) {
  auto test = [](Simulation& sim) {
    sim.AddHost("db", Forever);
    return sim.Run([&] {
      sim.Partition("test", "db");
      EXPECT_TRUE(absl::IsAborted(net::TcpStream::Connect("db:7").status()));
      return absl::OkStatus();
    });
  };
  EXPECT_THAT(FindFailure(1, test).value_or(Failure()).faults,
              ElementsAre(HasSubstr("partitioned from db")));
}

TEST(Shrinking, FollowsAFailedExpectation) {
  auto test = [](Simulation& sim) {
    EXPECT_OK(LoseTwoHosts(sim));
    return absl::OkStatus();
  };
  EXPECT_EQ(FindFailure(10, test).value_or(Failure()).faults.size(), 2U);
}

TEST(Shrinking, SaysWhereARunThatDoesNotRepeatGoesAnotherWay) {
  int runs = 0;
  auto test = [&](Simulation& sim) {
    return sim.Run([&] {
      WEFT_TRACE("run ", ++runs);
      return absl::InternalError("bug");
    });
  };
  EXPECT_THAT(FindFailure(1, test).value_or(Failure()).report,
              AllOf(HasSubstr("went differently"), HasSubstr("run 1\n"), HasSubstr("run 2\n")));
}

// These change the environment, or depend on it.
class Searching : public ::testing::Test {
 protected:
  void SetUp() override {
    for (const char* name : {"WEFT_SEED", "WEFT_SEEDS", "WEFT_TRACE"}) {
      if (std::getenv(name) != nullptr) GTEST_SKIP() << name << " is set";
    }
    owns_environment_ = true;
  }
  ~Searching() override {
    for (const char* name : {"WEFT_SEED", "WEFT_SEEDS"}) {
      if (owns_environment_) unsetenv(name);
    }
  }

 private:
  bool owns_environment_ = false;
};

TEST_F(Searching, AShrunkRunReplaysOnceAndLeavesItsTraceAndTimeline) {
  setenv("WEFT_SEED", "3:0:t12,t7", 1);
  int runs = 0;
  EXPECT_NONFATAL_FAILURE(ForSeeds(1, [&](Simulation& sim) { return ++runs, LoseTwoHosts(sim); }),
                          "b: killed\nUNAVAILABLE");
  EXPECT_EQ(runs, 1);
  const char* const outputs = std::getenv("TEST_UNDECLARED_OUTPUTS_DIR");
  const std::string stem =
      absl::StrCat(outputs != nullptr ? outputs : ::testing::TempDir(),
                   "/Searching.AShrunkRunReplaysOnceAndLeavesItsTraceAndTimeline.3");
  for (const char* ending : {".txt", ".json"}) EXPECT_EQ(unlink((stem + ending).c_str()), 0);
  setenv("WEFT_SEED", "3:x", 1);
  EXPECT_NONFATAL_FAILURE(ForSeeds(1, LoseTwoHosts), "is not a whole number");
}

TEST_F(Searching, EveryCoreFindsTheLowestSeedThatFails) {
  auto test = [](Simulation& sim) {
    return sim.seed() >= 777 ? absl::InternalError("bug") : absl::OkStatus();
  };
  EXPECT_NONFATAL_FAILURE(ForSeedsOnEveryCore(100'000, test), "Seed 777 failed");
  setenv("WEFT_SEEDS", "1000", 1);
  EXPECT_NONFATAL_FAILURE(ForSeeds(5, test), "Seed 777 failed");
}

using SearchingDeathTest = Searching;

TEST_F(SearchingDeathTest, AWorkerThatAbortsIsReportedWithItsFaults) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  auto test = [](Simulation& sim) {
    if (!LoseTwoHosts(sim).ok()) std::abort();
    return absl::OkStatus();
  };
  EXPECT_DEATH(ForSeedsOnEveryCore(100, test),
               "WEFT_SEED=3\nIts faults:\n  1.0.* c: the wall clock");
}

TEST_F(Searching, AStateThatNoSeedReachesFailsTheTest) {
  auto reach_at = [](uint64_t seed) {
    return [seed](Simulation& sim) {
      return sim.Run([&] { return Sometimes("rare", sim.seed() == seed), absl::OkStatus(); });
    };
  };
  ForSeeds(50, reach_at(33));
  ForSeedsOnEveryCore(50, reach_at(33));
  EXPECT_NONFATAL_FAILURE(ForSeedsOnEveryCore(50, reach_at(51)),
                          "None of 50 seeds reached \"rare\"");
  EXPECT_NONFATAL_FAILURE(
      ForSeeds(5, [](Simulation& sim) { return sim.MustReach("far"), absl::OkStatus(); }),
      "reached \"far\"");
}

TEST_F(Searching, HostsThatAreNeverRunFailTheTest) {
  EXPECT_NONFATAL_FAILURE(
      ForSeeds(1, [](Simulation& sim) { return sim.AddHost("db", Forever), absl::OkStatus(); }),
      "never called Run");
}

TEST(Tracing, NamesTheHostFiberPathConnectionAndErrorAndKeepsTextAsText) {
  Simulation sim(1);
  sim.AddHost("db", Forever);
  EXPECT_OK(sim.Run([] {
    return WithScope([](Scope& scope) {
      return scope.Spawn({.name = "loader"}, [] {
        File::Open("/weft-missing").IgnoreError();
        net::TcpStream::Connect("10.0.0.2:7").IgnoreError();
        WEFT_TRACE("a \"b\"\n", 3, "\xff");
      });
    });
  }));
  EXPECT_THAT(
      sim.Trace(),
      AllOf(
          ContainsRegex(
              R"(test, fiber 1 \(loader\): open /weft-missing: ENOENT \(No such file or directory\), after [0-9]+us)"),
          HasSubstr("(loader): connect test:32768-db:7: ECONNREFUSED"),
          HasSubstr("(loader): a \"b\"\\n3\uFFFD\n")));
  EXPECT_THAT(
      sim.Timeline(),
      AllOf(
          HasSubstr(R"("pid":2,"tid":2,"name":"process_name","args":{"name":"db"}})"),
          HasSubstr(
              R"json("pid":1,"tid":3,"name":"thread_name","args":{"name":"fiber 1 (loader)"}})json"),
          HasSubstr(R"({"ph":"X","pid":1,"tid":3,"name":"open /weft-missing: ENOENT)"),
          HasSubstr(R"("name":"a \"b\"\u000a3)")));
}

}  // namespace
}  // namespace weft::sim
