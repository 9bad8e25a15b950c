#include <csignal>
#include <string>
#include <thread>
#include <vector>

#include "gtest/gtest.h"
#include "weft/loop/testing/backends.h"
#include "weft/tools/testing/program.h"

namespace weft::testing {
namespace {

constexpr char kEcho[] = "tools/echo/echo";

using EchoTest = BackendTest;
WEFT_ON_EACH_BACKEND(EchoTest);

TEST_P(EchoTest, EchoesThenDrainsOnASignal) {
  const std::string backend = AbslUnparseFlag(GetParam());
  for (const int signal : {SIGINT, SIGTERM}) {
    Program echo({kEcho, "--port=0", "--threads=3", kNoStalls, "--backend=" + backend});
    const uint16_t port = echo.ReadPort();
    EXPECT_EQ(echo.last_line(),
              "listening on 127.0.0.1:" + std::to_string(port) + " (" + backend + ", 3 threads)");

    Client idle(port);
    idle.Send("x");
    EXPECT_EQ(idle.Receive(1), "x");
    Client bulk(port);
    const std::string sent = Pattern(size_t{4} << 20);
    const std::jthread writer([&] { bulk.Send(sent), bulk.CloseWrite(); });
    EXPECT_TRUE(bulk.ReceiveRest() == sent);

    echo.Signal(signal);
    EXPECT_EQ(idle.ReceiveRest(), "");
    EXPECT_EQ(idle.error(), 0);
    EXPECT_EQ(echo.ReadRest(), "");
    EXPECT_EQ(echo.Wait(), 0);
  }
}

TEST_P(EchoTest, DumpsItsFibersOnSigquitAndGoesOn) {
  Program echo(
      {kEcho, "--port=0", "--threads=2", kNoStalls, "--backend=" + AbslUnparseFlag(GetParam())});
  Client client(echo.ReadPort());
  client.Send("x");
  EXPECT_EQ(client.Receive(1), "x");
  echo.Signal(SIGQUIT);
  EXPECT_EQ(echo.ReadLine(), "6 fibers on 2 loops");
  client.Send("y");
  EXPECT_EQ(client.Receive(1), "y");
  echo.Signal(SIGTERM);
  const std::string dump = echo.ReadRest();
  for (const char* part :
       {"\"main\"", "waiting for accept", "\"127.0.0.1:", "weft::Stream::Read"}) {
    EXPECT_NE(dump.find(part), std::string::npos) << part << " is not in " << dump;
  }
  EXPECT_EQ(echo.Wait(), 0);
}

TEST(EchoFlags, AMistakeGetsOneLineThatNamesIt) {
  Program first({kEcho, "--port", "0", "--host=localhost"});
  const std::string port = std::to_string(first.ReadPort());
  for (const auto& [flag, cause] : std::vector<std::pair<std::string, std::string>>{
           {"--port=" + port, "127.0.0.1:" + port + ": Address already in use"},
           {"--port=65536", "--port=65536 is not from 0 to 65535"},
           {"--threads=-1", "--threads=-1"},
           {"--threads=99999", "--threads=99999"},
           {"--backend=kqueue", "expected auto, io_uring or epoll"},
           {"--host=example.test", "--host=example.test is not an address"},
           {"stray", "unexpected argument \"stray\""},
       }) {
    Program echo({kEcho, flag});
    EXPECT_NE(echo.ReadLine().find(cause), std::string::npos) << echo.last_line();
    EXPECT_EQ(echo.ReadRest(), "");
    EXPECT_EQ(echo.Wait(), 1);
  }
}

TEST(EchoFlags, GivesHelpAndItsVersion) {
  for (const auto& [flag, part] : {std::pair{"-h", "  --port=7000\n"},
                                   {"--help", "  --grace_period=10s\n"},
                                   {"--version", "echo (Weft) 0."}}) {
    Program echo({kEcho, flag});
    EXPECT_NE(echo.ReadRest().find(part), std::string::npos) << flag;
    EXPECT_EQ(echo.Wait(), 0);
  }
}

TEST(EchoFlags, SaysWhenARepeatOverridesAValue) {
  Program echo({kEcho, "--port=1", "--port=0"});
  EXPECT_EQ(echo.ReadLine(), "echo: --port is given more than once, and only the last counts");
  EXPECT_NE(echo.ReadPort(), 1);
}

}  // namespace
}  // namespace weft::testing
