// The system calls of a server's hot paths.

#include <sys/syscall.h>

#include <array>
#include <deque>
#include <functional>
#include <string>

#include "gtest/gtest.h"
#include "weft/coro/cancel.h"
#include "weft/coro/combine.h"
#include "weft/coro/event.h"
#include "weft/coro/patterns.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/loop/testing/process_state.h"
#include "weft/loop/testing/system_calls.h"
#include "weft/net/serve.h"

namespace weft::net {
namespace {

absl::Status EchoWithTimeouts(TcpStream& stream) {
  std::array<char, 256> buffer;
  for (;;) {
    const Timeout timeout(absl::Hours(1));
    WEFT_ASSIGN_OR_RETURN(const size_t size, ReadUnlessDrained(stream, buffer));
    if (size == 0) return absl::OkStatus();
    WEFT_RETURN_IF_ERROR(stream.WriteAll({buffer.data(), size}));
  }
}

absl::Status Ping(TcpStream& stream, int times) {
  for (std::array<char, 256> buffer; times > 0; --times) {
    WEFT_RETURN_IF_ERROR(stream.WriteAll("ping"));
    WEFT_RETURN_IF_ERROR(stream.Read(buffer).status());
  }
  return absl::OkStatus();
}

class ServerCostTest : public testing::FiberTest {
 protected:
  // The server and `body` share one loop.
  static void Count(const std::function<void(const testing::SystemCalls&, SocketAddress)>& body) {
    testing::CountSystemCalls([&](const testing::SystemCalls& calls) {
      auto main = [&] {
        TcpListener listener = *TcpListener::Bind("127.0.0.1:0");
        EXPECT_OK(WithService([&] { return Serve(listener, EchoWithTimeouts); },
                              [&] { body(calls, listener.address()); }));
      };
      testing::RunInFiber(main, Options({.loops = 1,
                                         .deadlock_threshold = absl::InfiniteDuration(),
                                         .release_idle_stacks = false}));
    });
  }
};
WEFT_ON_EACH_BACKEND(ServerCostTest);

TEST_P(ServerCostTest, ABusyServerMakesNoWastedCallsAndDoesNotAllocate) {
  Count([](const testing::SystemCalls& calls, const SocketAddress& address) {
    constexpr int kClients = 32;
    constexpr int kPings = 50;
    std::deque<TcpStream> clients;
    for (int i = 0; i < kClients; ++i) clients.push_back(*TcpStream::Connect(address));
    auto ping_all = [&] {
      EXPECT_OK(WithScope([&](Scope& scope) {
        for (TcpStream& client : clients)
          EXPECT_OK(scope.Spawn([&] { return Ping(client, kPings); }));
      }));
    };
    ping_all();
    const size_t before = calls.total();
    const size_t allocations = testing::Allocations();
    ping_all();
    EXPECT_EQ(testing::Allocations(), allocations);
    // A message is one write and one read on epoll. The ring carries many in each call.
    const double for_each_message = 1.0 * (calls.total() - before) / (2 * kClients * kPings);
    EXPECT_LT(for_each_message, GetParam() == BackendKind::kEpoll ? 2.2 : 0.3);
  });
}

TEST_P(ServerCostTest, EachConnectionIsOneAccept) {
  Count([](const testing::SystemCalls& calls, const SocketAddress& address) {
    for (int i = 0; i < 20; ++i) {
      TcpStream client = *TcpStream::Connect(address);
      EXPECT_OK(Ping(client, 1));
    }
    EXPECT_EQ(calls.of(SYS_accept4), 20U);
  });
}

TEST_P(ServerCostTest, AnIdleServerMakesNoCalls) {
  Count([](const testing::SystemCalls& calls, const SocketAddress& address) {
    TcpStream client = *TcpStream::Connect(address);
    EXPECT_OK(Ping(client, 2));
    EXPECT_OK(Sleep(absl::Milliseconds(1)));
    const size_t before = calls.total();
    EXPECT_OK(Sleep(absl::Milliseconds(100)));
    EXPECT_LE(calls.total() - before, 3U);  // Those of this sleep.
  });
}

}  // namespace
}  // namespace weft::net
