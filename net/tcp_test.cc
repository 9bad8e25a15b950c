#include "weft/net/tcp.h"

#include <fcntl.h>
#include <netinet/tcp.h>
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
#include "weft/coro/per_loop.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/net/udp.h"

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
  TcpStream holder = *TcpStream::Connect(address);  // So that no other test listens on its port.
  const std::string deaf = LocalAddress(holder.descriptor())->ToString();
  const absl::Status refused = TcpStream::Connect(deaf).status();
  EXPECT_EQ(refused.message(), "connect " + deaf + ": Connection refused");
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

WEFT_FIBER_TEST(TcpTest, AListenerThatSharesItsPortIsHandedOnWithItsBacklog) {
  TcpListener kept = *TcpListener::Bind("127.0.0.1:0", {.reuse_port = true});
  TcpListener retiring = *TcpListener::Bind(kept.address(), {.reuse_port = true});
  EXPECT_OK(CallOn(1, [&] {
    const Timeout timeout(absl::Milliseconds(1));
    EXPECT_EQ(ErrnoIn(retiring.Accept()), ETIMEDOUT);
  }));
  std::vector<TcpStream> clients(32);
  for (TcpStream& client : clients) client = *TcpStream::Connect(kept.address());
  size_t served = 0;
  auto accept_on = [&](TcpListener& listener) {
    return [&] {
      while (served < clients.size() && listener.Accept().ok()) ++served;
    };
  };
  EXPECT_OK(Race(accept_on(kept), accept_on(retiring)));
  EXPECT_EQ(served, clients.size());
}

WEFT_FIBER_TEST(TcpTest, AFullBacklogOrDatagramQueueLetsOthersRun) {
  constexpr int kQueued = 120;  // Over a fiber's budget.
  TcpListener listener = *TcpListener::Bind("127.0.0.1:0");
  UdpSocket receiver = *UdpSocket::Bind("127.0.0.1:0");
  std::vector<TcpStream> clients(kQueued);
  for (TcpStream& client : clients) {
    client = *TcpStream::Connect(listener.address());
    EXPECT_OK(receiver.Send("x", receiver.address()));
  }
  std::array<char, 8> buffer;
  for (const bool accepts : {true, false}) {
    int taken = 0;
    auto hog = [&] {
      while (accepts ? listener.Accept().ok() : receiver.Receive(buffer).ok()) ++taken;
    };
    int before_another_ran = 0;
    EXPECT_OK(Race(hog, [&] { before_another_ran = taken; }));
    EXPECT_LT(before_another_ran, kQueued);
  }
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

TEST(HostAndPort, ParsesUsualSpellingsAndNamesMistakes) {
  auto parsed = [](std::string_view text, std::optional<uint16_t> port = {}) {
    const auto result = HostAndPort::Parse(text, port);
    return result.ok() ? result->ToString() : std::string(result.status().message());
  };
  for (const char* text : {"a.example:80", "my_host-1.:0", "127.0.0.1:65535", "[::1]:443"})
    EXPECT_EQ(parsed(text), text);
  EXPECT_EQ(parsed("[::1]", 8), "[::1]:8");
  for (const auto& [text, cause] : {std::pair{"host", "needs a port"},
                                    {"host:65536", "needs a port"},
                                    {"host:+1", "needs a port"},
                                    {"::1:80", "needs brackets"},
                                    {":80", "host name"},
                                    {"a b:80", "host name"},
                                    {"[::1:80", "host name"}}) {
    EXPECT_NE(parsed(text).find(cause), std::string::npos) << parsed(text);
  }
}

struct ListedAddresses : Resolver {
  Result<std::vector<SocketAddress>> Lookup(const std::string&, uint16_t) override {
    return addresses;
  }
  std::vector<SocketAddress> addresses;
};

TEST_P(TcpTest, ANameIsTriedFamilyByFamilyPastRefusalsAndSilence) {
  const auto resolver = std::make_shared<ListedAddresses>();
  auto at = [](const char* text) { return SocketAddress::Parse(text).value(); };
  testing::RunInFiber(
      [&] {
        resolver->addresses = {at("[::1]:1"), at("[::1]:2"), at("[::1]:3"), at("127.0.0.1:4"),
                               at("127.0.0.1:5")};
        std::string ports;
        const std::vector<SocketAddress> order = *Resolve({"service.test"});
        for (const SocketAddress& address : order) ports += std::to_string(address.port());
        EXPECT_EQ(ports, "14253");

        const TcpListener silent = *TcpListener::Bind("127.0.0.1:0", {.backlog = 0});
        const TcpStream fills_its_backlog = *TcpStream::Connect(silent.address());
        const TcpListener good = *TcpListener::Bind("127.0.0.1:0");
        const SocketAddress refusing = *fills_its_backlog.LocalAddress();  // No one can listen.
        resolver->addresses = {refusing, silent.address(), good.address()};
        EXPECT_EQ(TcpStream::Connect("service.test:1")->peer_address(), good.address());
        resolver->addresses = {refusing, refusing};
        EXPECT_EQ(ErrnoIn(TcpStream::Connect("service.test:1")), ECONNREFUSED);
        EXPECT_OK(TcpStream::Connect("localhost:" + std::to_string(good.address().port())));
      },
      Options({.loops = 1, .pool = {.resolver = resolver}}));
}

WEFT_FIBER_TEST(TcpTest, AdoptsInheritedSocketsAndSetsOptions) {
  TcpListener original = *TcpListener::Bind("127.0.0.1:0");
  auto copy = [](auto& socket) { return UniqueFd(dup(socket.descriptor().fd())); };
  TcpListener listener = *TcpListener::Adopt(copy(original));
  TcpStream client = *TcpStream::Connect(listener.address());
  TcpStream accepted = *listener.Accept();
  EXPECT_EQ(TcpStream::Adopt(copy(accepted))->peer_address(), *client.LocalAddress());
  EXPECT_TRUE(TcpListener::Adopt(copy(client))
                  .status()
                  .message()
                  .ends_with("it is not a listening TCP socket"));
  EXPECT_EQ(ErrnoIn(TcpListener::Adopt(UniqueFd(open("/dev/null", O_RDONLY)))), ENOTSOCK);

  EXPECT_OK(client.SetKeepAlive(absl::Seconds(40)));
  EXPECT_EQ(*GetSocketOption(client, IPPROTO_TCP, TCP_KEEPINTVL), 10);
  EXPECT_EQ(*GetSocketOption(accepted, IPPROTO_TCP, TCP_NODELAY), 1);
  EXPECT_EQ(ErrnoIn(SetSocketOption(client, SOL_SOCKET, -1, 1)), ENOPROTOOPT);
}

}  // namespace
}  // namespace weft::net
