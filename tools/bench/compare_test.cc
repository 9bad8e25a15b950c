// Checks that the comparison runs and reports. It asserts no speed.

#include <string>
#include <vector>

#include "gtest/gtest.h"
#include "weft/loop/testing/process_state.h"
#include "weft/tools/testing/program.h"

namespace weft::testing {
namespace {

constexpr char kCompare[] = "tools/bench/compare";

TEST(CompareTest, ReportsARatioForEachRowAndCleansUp) {
  const TempDirectory files;
  const TempDirectory output;
  const std::string rows =
      "headline,echo_1m,http_pipelined,serve_1m,tls_churn,proxy,overload_queue,handshakes,"
      "newcomers,grpc_server_chat,grpc_client_tls";
  Program compare({kCompare, "--json", "--rounds=1", "--seconds=0.001",
                   "--directory=" + files.path(), "--chart=" + output / "chart.svg",
                   "--only=" + rows});
  const std::string printed = compare.ReadRest();
  ASSERT_EQ(compare.Wait(), 0) << printed;
  for (const std::string name : {"yield",
                                 "spawn",
                                 "channel",
                                 "timer",
                                 "post",
                                 "pool_1",
                                 "pool_64",
                                 "file_read",
                                 "echo",
                                 "echo_4000_bare_epoll",
                                 "http_hello",
                                 "websocket",
                                 "serve",
                                 "idle_memory",
                                 "tls_churn",
                                 "proxy",
                                 "overload_queue_10x",
                                 "handshakes_epoll",
                                 "newcomers_epoll",
                                 "grpc_server_chat",
                                 "grpc_client_tls"}) {
    const std::string start = R"({"name": ")" + name + R"(", "ratio": )";
    const size_t at = printed.find(start);
    ASSERT_NE(at, std::string::npos) << name << " is not in " << printed;
    EXPECT_GT(std::stod(printed.substr(at + start.size())), 0) << name;
  }
  EXPECT_NE(output.Read("chart.svg").find(">http_hello, nginx<"), std::string::npos);
  EXPECT_TRUE(std::filesystem::is_empty(files.path()));
}

// Only the system's packages have libh2o and h2load, so either may be missing.
TEST(CompareTest, ComparesWithH2oOrNamesThePackageToInstall) {
  const TempDirectory files;
  Program compare({kCompare, "--json", "--rounds=1", "--seconds=0.001",
                   "--directory=" + files.path(), "--only=h2o_*"});
  const std::string printed = compare.ReadRest();
  if (printed.find("is not installed; Debian has it in ") != std::string::npos) {
    EXPECT_EQ(compare.Wait(), 1);
    GTEST_SKIP() << printed;
  }
  ASSERT_EQ(compare.Wait(), 0) << printed;
  for (const std::string name : {"h2o_hello", "h2o_hello_browser", "h2o_hello_single"})
    EXPECT_NE(printed.find(R"({"name": ")" + name + '"'), std::string::npos) << printed;
}

TEST(CompareTest, AMistakeIsNamed) {
  const TempDirectory files;
  for (const auto& [flag, cause] : std::vector<std::pair<std::string, std::string>>{
           {"--only=yeild", "no experiment is called yeild. There are: yield"},
           {"--rounds=0", "--rounds is from 1"},
           {"--directory=/no/such", "cannot write in /no/such"},
           {"--nginx=/no/such", "/no/such did not start"},
           {"serve", "it takes only flags"},
       }) {
    Program compare({kCompare, "--only=http_hello", "--directory=" + files.path(), flag});
    const std::string printed = compare.ReadRest();
    EXPECT_NE(printed.find(cause), std::string::npos) << printed;
    EXPECT_EQ(compare.Wait(), 1);
  }
}

}  // namespace
}  // namespace weft::testing
