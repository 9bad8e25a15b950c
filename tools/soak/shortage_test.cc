// More clients than there are descriptors or stacks for. All must be served in the end.

#include <cstddef>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "gtest/gtest.h"
#include "weft/loop/host.h"
#include "weft/loop/testing/process_state.h"
#include "weft/tools/soak/subject.h"

namespace weft::testing {
namespace {

constexpr size_t kClients = 600;

class ShortageTest : public BackendTest {
 protected:
  void SetUp() override { SkipIfRefused(); }

  static Subject Start(const std::string& program, const std::string& last,
                       const char* files = "hard") {
    return Subject({"bash", "-c", R"(ulimit -n "$0" && exec "$@")", files, program, "--port=0",
                    "--threads=2", BackendFlag(GetParam()), last});
  }

  // All connect and ask at once. Each then has a thread, since they are served in no fixed order.
  static void Throng(uint16_t port, absl::FunctionRef<std::string(size_t)> request,
                     absl::FunctionRef<void(Client)> finish) {
    std::vector<std::thread> threads;
    for (size_t i = 0; i < kClients; ++i) {
      Client client(port);
      client.Send(request(i));
      threads.emplace_back(finish, std::move(client));
    }
    for (std::thread& thread : threads) thread.join();
  }
};
WEFT_ON_EACH_BACKEND(ShortageTest);

TEST_P(ShortageTest, OfDescriptorsMakesClientsWaitAndFailsNone) {
  if (Host::Kernel().CountDescriptors().open == 0) GTEST_SKIP() << "this needs Linux 6.2";
  const TempDirectory site;
  const std::string contents = Pattern(1 << 20);
  for (int i = 0; i < 50; ++i) site.Write(absl::StrCat(i), contents);
  for (const bool proxied : {false, true}) {
    const Subject serve = Start("tools/serve/serve", site.path(), proxied ? "hard" : "256");
    const Subject proxy =
        Start("tools/proxy/proxy", absl::StrCat("--upstream=127.0.0.1:", serve.port()), "256");
    auto request = [](size_t i) { return absl::StrCat("GET /", i % 50, " HTTP/1.0\r\n\r\n"); };
    Throng((proxied ? proxy : serve).port(), request, [&](Client client) {
      absl::SleepFor(absl::Milliseconds(200));
      const std::string reply = client.ReceiveRest();
      EXPECT_TRUE(reply.ends_with(contents)) << proxied << reply.substr(0, 40);
    });
  }
}

TEST_P(ShortageTest, OfDescriptorsClosesIdleHttpConnectionsForNewcomers) {
  const Subject server = Start("tools/bench/servers/mixed", kNoStalls, "64");
  std::vector<Client> clients;
  while (clients.size() < 70) {
    clients.emplace_back(server.port()).Send("GET / HTTP/1.1\r\nHost: h\r\n\r\n");
    ASSERT_EQ(clients.back().Receive(12), "HTTP/1.1 200");
  }
  EXPECT_TRUE(clients[0].ReceiveRest().ends_with("Hello, World!"));
  clients.back().Send("GET /deep HTTP/1.0\r\n\r\n");
  EXPECT_TRUE(clients.back().ReceiveRest().ends_with("deep"));
}

TEST_P(ShortageTest, OfDescriptorsClosesIdleHttp2ConnectionsWithoutARoundTrip) {
  const Subject server = Start("tools/bench/servers/mixed", kNoStalls, "64");
  const std::string settings("\0\0\0\4\0\0\0\0\0", 9);
  // GET http://h/, with END_STREAM and END_HEADERS.
  const std::string request("\0\0\6\1\5\0\0\0\1\x82\x86\x84\1\1h", 15);
  std::vector<Client> clients;
  while (clients.size() < 70) {
    clients.emplace_back(server.port())
        .Send(absl::StrCat("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", settings, request));
    ASSERT_EQ(clients.back().Receive(4).back(), '\4');
  }
  // The GOAWAY names the client's one stream, and no PING follows it.
  const std::string go_away("\0\0\x08\7\0\0\0\0\0\0\0\0\1\0\0\0\0", 17);
  EXPECT_TRUE(clients[0].ReceiveRest().ends_with("Hello, World!" + go_away));
}

TEST_P(ShortageTest, OfAddressSpaceMakesClientsWaitAndPasses) {
  if (kSanitized) GTEST_SKIP() << "a sanitizer needs unlimited address space";
  const Subject echo = Start("tools/echo/echo", kNoStalls);
  for (const rlim_t spare : {rlim_t{100} << 20, RLIM_INFINITY}) {
    echo.LimitAddressSpace(spare);
    Throng(
        echo.port(), [](size_t) { return "x"; },
        [](Client client) {
          EXPECT_EQ(client.Receive(1), "x");
          absl::SleepFor(absl::Milliseconds(200));
        });
  }
}

}  // namespace
}  // namespace weft::testing
