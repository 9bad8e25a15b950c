#include <csignal>
#include <optional>
#include <string>
#include <thread>

#include "gtest/gtest.h"
#include "weft/loop/testing/backends.h"
#include "weft/tools/testing/program.h"

namespace weft::testing {
namespace {

constexpr char kProxy[] = "tools/proxy/proxy";

std::string At(uint16_t port) { return "127.0.0.1:" + std::to_string(port); }

class ProxyTest : public BackendTest {
 protected:
  void Start(const std::string& upstreams) {
    proxy_.emplace(std::vector<std::string>{
        kProxy, "--port=0", "--metrics_port=0", "--threads=2", kNoStalls, kFullDrain,
        "--avoid_for=inf", "--backend=" + AbslUnparseFlag(GetParam()), "--upstream=" + upstreams});
    port_ = proxy_->ReadPort();
    metrics_port_ = std::stoi(proxy_->last_line().substr(proxy_->last_line().rfind(':') + 1));
  }

  std::optional<Program> proxy_;
  uint16_t port_ = 0;
  uint16_t metrics_port_ = 0;
};
WEFT_ON_EACH_BACKEND(ProxyTest);

TEST_P(ProxyTest, TakesTurnsAmongTheUpstreamsThatAreUp) {
  Acceptor first, second;
  const Acceptor deaf(false);
  const uint16_t dead = deaf.port();
  Start(At(dead) + ", " + At(first.port()) + ",localhost:" + std::to_string(second.port()));
  for (Acceptor* expected : {&first, &second, &first, &second}) {
    Client client(port_);
    expected->Accept().Send("reached");
    EXPECT_EQ(client.ReceiveRest(), "reached");
  }
  EXPECT_NE(proxy_->ReadLine().find("upstream " + At(dead) + " is down"), std::string::npos);
  Client metrics(metrics_port_);
  metrics.Send("GET /metrics HTTP/1.0\r\n\r\n");
  EXPECT_NE(metrics.ReceiveRest().find("proxy_connections_total{index=\"1\",upstream=\"" +
                                       At(first.port()) + "\"} 2\n"),
            std::string::npos);
}

TEST_P(ProxyTest, HonoursHalfCloseAndDrains) {
  Acceptor upstream;
  Start(At(upstream.port()));
  Client client(port_);
  client.Send("request");
  client.CloseWrite();
  Client server = upstream.Accept();
  EXPECT_EQ(server.ReceiveRest(), "request");

  proxy_->Signal(SIGTERM);
  const std::string reply = Pattern(size_t{8} << 20);
  const std::jthread writer([&] { server.Send(reply), server.CloseWrite(); });
  EXPECT_TRUE(client.ReceiveRest() == reply);
  EXPECT_EQ(client.error(), 0);
  EXPECT_EQ(proxy_->Wait(), 0);
}

TEST_P(ProxyTest, PassesOnAResetAndResetsWhenNothingIsUp) {
  std::optional<Acceptor> upstream(std::in_place);
  Start(At(upstream->port()));
  Client cut(port_);
  Client server = upstream->Accept();
  server.Send("x");
  EXPECT_EQ(cut.Receive(1), "x");
  server.Reset();
  cut.ReceiveRest();
  EXPECT_EQ(cut.error(), ECONNRESET);

  const Client direct(upstream->port());
  const Client holder = upstream->Accept();  // So that no other test can listen on its port.
  upstream.reset();
  Client refused(port_);
  refused.ReceiveRest();
  EXPECT_NE(refused.error(), 0);
}

TEST(ProxyFlags, TheGracePeriodBoundsADrain) {
  Acceptor upstream;
  Program proxy({kProxy, "--port=0", "--grace_period=1ms", "--upstream=" + At(upstream.port())});
  Client client(proxy.ReadPort());
  const Client server = upstream.Accept();
  proxy.Signal(SIGTERM);
  client.ReceiveRest();
  EXPECT_EQ(client.error(), ECONNRESET);
  EXPECT_EQ(proxy.Wait(), 0);
}

TEST(ProxyFlags, AnUpstreamThatIsDownGetsItsTurnAgainAfterTheTimeGiven) {
  Acceptor up;
  const Acceptor deaf(false);
  Program proxy({kProxy, "--port=0", "--avoid_for=0", kNoStalls, kFullDrain,
                 "--upstream=" + At(deaf.port()) + "," + At(up.port())});
  const uint16_t port = proxy.ReadPort();
  for (int turn = 0; turn < 4; ++turn) {
    Client client(port);
    up.Accept().Send("reached");
    EXPECT_EQ(client.ReceiveRest(), "reached");
  }
  proxy.Signal(SIGTERM);
  const std::string log = proxy.ReadRest();
  EXPECT_NE(log.find("is down"), log.rfind("is down")) << log;
}

TEST(ProxyFlags, EveryUpstreamThatIsGivenCounts) {
  Acceptor first, second;
  Program proxy(
      {kProxy, "--port=0", "--upstream=" + At(first.port()), "--upstream", At(second.port())});
  const uint16_t port = proxy.ReadPort();
  for (Acceptor* expected : {&first, &second}) {
    Client client(port);
    expected->Accept().Send("reached");
    EXPECT_EQ(client.ReceiveRest(), "reached");
  }
}

TEST(ProxyFlags, AMistakeGetsOneLineThatNamesIt) {
  for (const auto& [flag, cause] : {std::pair{"--threads=1", "is required"},
                                    {"--upstream=a:1,b", "\"b\" needs a port"},
                                    {"--upstream=::1:80", "needs brackets"},
                                    {"--upstream=http://127.0.0.1:80", "is a URL"},
                                    {"--upstream=a:80 b:81", "is not one HOST:PORT"},
                                    {"--upstream", "--upstream needs a value"},
                                    {"--stall_threshold=-1s", "must be positive"},
                                    {"--grace_period=5", "needs a unit, as in 5s"},
                                    {"--idle_timeout=soon", "not a time such as"},
                                    {"--grace_period=-1s", "cannot be negative"},
                                    {"--avoid_for=-1s", "cannot be negative"},
                                    {"--upstream=a:0", "port 0"}}) {
    Program proxy({kProxy, "--port=0", flag});
    EXPECT_NE(proxy.ReadLine().find(cause), std::string::npos) << proxy.last_line();
    EXPECT_EQ(proxy.Wait(), 1);
  }
}

}  // namespace
}  // namespace weft::testing
