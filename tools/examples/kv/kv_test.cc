// The store under a mix of faults, and each planted bug under the same test.

#include <cstdio>
#include <map>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "gtest/gtest.h"
#include "weft/coro/cancel.h"
#include "weft/coro/combine.h"
#include "weft/coro/status.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/loop/testing/process_state.h"
#include "weft/net/sim/for_seeds.h"
#include "weft/tools/examples/kv/client.h"
#include "weft/tools/examples/kv/replica.h"

namespace kv {
namespace {

constexpr const char* kReplicas[] = {"a", "b", "c"};
constexpr int kKeys = 4;
constexpr int kAppends = 5;  // By each client.

using Values = std::map<std::string, std::string>;

absl::Status ReplicaMain(const std::string& name, Bug bug) {
  WEFT_ASSIGN_OR_RETURN(auto listener, weft::net::TcpListener::Bind("0.0.0.0:7000"));
  ReplicaOptions options{.table = {.directory = "/kv-data", .slack = 600, .bug = bug}};
  if (name == "a") options.backups = {"b:7000", "c:7000"};
  return RunReplica(listener, options);
}

// Each reply must end up as the start of the key's last value.
absl::Status Write(weft::sim::Simulation& sim, char name,
                   std::multimap<std::string, std::string>& replies, Values& sent) {
  Client client("a:7000");
  for (int i = 0; i < kAppends; ++i) {
    const std::string key = absl::StrCat("key", sim.Random(kKeys));
    const std::string text = absl::StrCat("<", std::string(1, name), i, " was here>");
    WEFT_ASSIGN_OR_RETURN(const std::string value, client.Append(key, text));
    if (!absl::StrContains(value, text))
      return absl::DataLossError(absl::StrCat(key, " lacks what was just appended"));
    replies.emplace(key, value);
    sent[key] += text;
  }
  return absl::OkStatus();
}

absl::Status Check(const std::string& replica,
                   const std::multimap<std::string, std::string>& replies, const Values& sent) {
  for (const auto& [key, texts] : sent) {
    WEFT_ASSIGN_OR_RETURN(const std::string value, Client(replica + ":7000").Get(key));
    if (value.size() > texts.size())
      return absl::DataLossError(absl::StrCat(key, " has more than was appended, on ", replica));
    for (auto [reply, end] = replies.equal_range(key); reply != end; ++reply) {
      if (value.size() < texts.size() || !value.starts_with(reply->second))
        return absl::DataLossError(
            absl::StrCat(key, " has lost what was acknowledged, on ", replica));
    }
  }
  return absl::OkStatus();
}

absl::Status AppendUnderFaults(weft::sim::Simulation& sim, Bug bug) {
  for (const std::string name : kReplicas)
    sim.AddHost(name, [=] { return ReplicaMain(name, bug); });
  std::multimap<std::string, std::string> replies;
  Values sent;
  auto client = [&](char name) { return [&, name] { return Write(sim, name, replies, sent); }; };
  auto check = [&] {
    const weft::Timeout progress(absl::Minutes(1));
    // The backups first, since a read from the primary mends them.
    for (const char* replica : {"c", "b", "a"}) WEFT_RETURN_IF_ERROR(Check(replica, replies, sent));
    return absl::OkStatus();
  };
  return sim.RunWithFaults([&] { return weft::All(client('x'), client('y'), client('z')); }, check);
}

TEST(Kv, KeepsAllThatItAcknowledgedForTenThousandSeeds) {
  weft::sim::ForSeedsOnEveryCore(
      weft::testing::kSanitized ? 50 : 10'000,
      [](weft::sim::Simulation& sim) { return AppendUnderFaults(sim, Bug::kNone); });
}

using PlantedBug = ::testing::TestWithParam<Bug>;

TEST_P(PlantedBug, IsFoundWithinTwoHundredSeedsAndShrunk) {
  if (weft::testing::kSanitized && GetParam() != Bug::kAcknowledgeEarly)
    GTEST_SKIP() << "a seed does the same in every build, and these are slow";
  const std::optional<weft::sim::Failure> failure = weft::sim::FindFailure(
      200, [](weft::sim::Simulation& sim) { return AppendUnderFaults(sim, GetParam()); });
  if (!failure) FAIL() << "no seed found it";
  std::fputs(failure->report.c_str(), stdout);
  EXPECT_TRUE(absl::IsDataLoss(failure->status));
  EXPECT_FALSE(failure->faults.empty());
}

INSTANTIATE_TEST_SUITE_P(, PlantedBug,
                         ::testing::Values(Bug::kAcknowledgeEarly, Bug::kNoDirectorySync,
                                           Bug::kRenameBeforeSync, Bug::kTrustTornTail,
                                           Bug::kRetryFailedSync, Bug::kRepeatOnRetry));

WEFT_TEST(Kv, RunsOnARealDiskAndKeepsOutASecondServer) {
  const weft::testing::TempDirectory directory;
  const ReplicaOptions options{.table = {.directory = directory / "data"}};
  for (const std::string expected : {"\t\n", "\t\n\t\n"}) {
    weft::net::TcpListener listener = *weft::net::TcpListener::Bind("127.0.0.1:0");
    Client client(listener.address().ToString());
    EXPECT_OK(weft::Race([&] { return RunReplica(listener, options); },
                         [&] {
                           EXPECT_EQ(client.Append("key", "\t\n").value_or(""), expected);
                           EXPECT_TRUE(absl::IsInvalidArgument(
                               client.Append("key", std::string(kMaxLine / 2, 'x')).status()));
                           EXPECT_TRUE(absl::IsUnavailable(Table(options.table).Open()));
                           return absl::OkStatus();
                         }));
  }
}

}  // namespace
}  // namespace kv
