#include "weft/net/tcp.h"

#include <unistd.h>

#include <array>
#include <memory>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "gtest/gtest.h"
#include "weft/coro/cancel.h"
#include "weft/coro/combine.h"
#include "weft/coro/io.h"
#include "weft/coro/testing/each_backend.h"

namespace weft::net {
namespace {

using testing::ErrnoIn;

WEFT_FIBER_SUITE(TcpTest);

WEFT_FIBER_TEST(TcpTest, BothEndsKnowTheirAddresses) {
  for (const char* address : {"localhost:0", "[::1]:0"}) {
    absl::StatusOr<TcpListener> listener = TcpListener::Bind(address);
    if (!listener.ok() && address[0] == '[') GTEST_SKIP() << listener.status();
    EXPECT_NE(listener->address().port(), 0);
    const TcpStream client = *TcpStream::Connect(listener->address().ToString());
    const TcpStream server = *listener->Accept();
    EXPECT_EQ(server.peer_address(), *client.LocalAddress());
    EXPECT_EQ(client.peer_address(), *server.LocalAddress());
  }
}

WEFT_FIBER_TEST(TcpTest, ErrorsNameTheCallAndTheAddress) {
  TcpListener listener = *TcpListener::Bind("127.0.0.1:0");
  const std::string address = listener.address().ToString();
  EXPECT_EQ(TcpListener::Bind(address).status().message(),
            "listen on " + address + ": Address already in use");
  EXPECT_OK(listener.Close());
  const absl::Status refused = TcpStream::Connect(address).status();
  EXPECT_EQ(refused.message(), "connect " + address + ": Connection refused");
  EXPECT_EQ(ErrnoOf(refused), ECONNREFUSED);
  EXPECT_TRUE(absl::IsInvalidArgument(TcpStream::Connect("no port").status()));
}

WEFT_FIBER_TEST(TcpTest, AcceptEndsOnATimeoutOrAClose) {
  TcpListener listener = *TcpListener::Bind("127.0.0.1:0");
  {
    const Timeout timeout(absl::Milliseconds(1));
    EXPECT_EQ(ErrnoIn(listener.Accept()), ETIMEDOUT);
  }
  EXPECT_OK(All([&] { EXPECT_EQ(ErrnoIn(listener.Accept()), ECANCELED); },
                [&] { return listener.Close(); }));
}

WEFT_FIBER_TEST(TcpTest, AConnectThatHangsTimesOut) {
  const TcpListener listener = *TcpListener::Bind("127.0.0.1:0", {.backlog = 0});
  std::vector<TcpStream> queued;
  for (int attempt = 0; attempt < 20; ++attempt) {
    const Timeout timeout(absl::Milliseconds(20));
    absl::StatusOr<TcpStream> stream = TcpStream::Connect(listener.address());
    if (ErrnoIn(stream) == ETIMEDOUT) return;
    queued.push_back(*std::move(stream));
  }
  ADD_FAILURE() << "the backlog never filled";
}

WEFT_FIBER_TEST(TcpTest, WaitsOnARawDescriptor) {
  TcpListener listener = *TcpListener::Bind("127.0.0.1:0");
  TcpStream client = *TcpStream::Connect(listener.address());
  const TcpStream server = *listener.Accept();
  EXPECT_OK(WaitWritable(server.descriptor().fd()));
  {
    const Timeout timeout(absl::Milliseconds(1));
    EXPECT_EQ(ErrnoIn(WaitReadable(server.descriptor().fd())), ETIMEDOUT);
  }
  EXPECT_OK(All([&] { return WaitReadable(server.descriptor().fd()); },
                [&] { return client.WriteAll("x"); }));
}

}  // namespace
}  // namespace weft::net
