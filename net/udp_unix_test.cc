#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <string>
#include <vector>

#include "gtest/gtest.h"
#include "weft/coro/cancel.h"
#include "weft/coro/combine.h"
#include "weft/coro/patterns.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/loop/testing/process_state.h"
#include "weft/net/serve.h"
#include "weft/net/udp.h"
#include "weft/net/unix.h"

namespace weft::net {
namespace {

using testing::ErrnoIn;

WEFT_FIBER_SUITE(UdpTest);
WEFT_FIBER_SUITE(UnixTest);

WEFT_FIBER_TEST(UdpTest, AnswersASenderAndReportsTruncation) {
  UdpSocket server = *UdpSocket::Bind("localhost:0");
  UdpSocket client = *UdpSocket::Connect(server.address().ToString());
  std::array<char, 4> buffer;
  {
    const Timeout timeout(absl::Milliseconds(1));
    EXPECT_EQ(ErrnoIn(server.Receive(buffer)), ETIMEDOUT);
  }
  EXPECT_OK(client.Send("too long"));
  const IncomingDatagram query = *server.Receive(buffer);
  EXPECT_EQ(query.bytes(), "too ");
  EXPECT_TRUE(query.truncated);
  EXPECT_EQ(query.from, client.address());
  EXPECT_OK(server.Send("", query.from));
  EXPECT_EQ(client.Receive(buffer)->size, 0U);
  EXPECT_EQ(ErrnoIn(client.Send(std::string(70'000, 'x'))), EMSGSIZE);
  EXPECT_EQ(ErrnoIn(server.Send("to nobody")), EDESTADDRREQ);
  EXPECT_EQ(UdpSocket::Adopt(UniqueFd(dup(server.descriptor().fd())))->address(), server.address());

  // It then hears only itself, and no other test can take its port.
  const UniqueFd holder(dup(server.descriptor().fd()));
  ASSERT_EQ(connect(holder.get(), server.address().data(), server.address().size()), 0);
  EXPECT_OK(All([&] { EXPECT_EQ(ErrnoIn(server.Receive(buffer)), ECANCELED); },
                [&] { return server.Close(); }));
  EXPECT_OK(client.Send("x"));
  EXPECT_EQ(ErrnoIn(client.Receive(buffer)), ECONNREFUSED);
}

WEFT_FIBER_TEST(UdpTest, BatchesKeepOrderAndTakeFewCalls) {
  UdpSocket sender = *UdpSocket::Bind("127.0.0.1:0");
  UdpSocket receiver = *UdpSocket::Bind("127.0.0.1:0");
  const std::string sent = testing::Pattern(100);
  std::vector<OutgoingDatagram> out;
  for (const char& byte : sent) out.push_back({{&byte, 1}, receiver.address()});
  const uint64_t before = CurrentLoop().stats().operations;
  EXPECT_OK(sender.SendBatch(out));
  EXPECT_EQ(CurrentLoop().stats().operations - before, 2U);

  std::string received(100, '\0');
  std::vector<IncomingDatagram> in;
  for (char& byte : received) in.push_back({.buffer = {&byte, 1}});
  for (std::span rest(in); !rest.empty();) rest = rest.subspan(*receiver.ReceiveBatch(rest));
  EXPECT_EQ(received, sent);
  EXPECT_EQ(in.back().from, sender.address());
}

WEFT_FIBER_TEST(UnixTest, ServesOnPathsAndAbstractNames) {
  const testing::TempDirectory directory("/tmp");  // The test's own has too long a path.
  for (const std::string& name : {directory / "socket", "@" + directory.path()}) {
    UnixListener listener = *UnixListener::Bind(name);
    auto greet = [](UnixStream& stream) {
      return stream.WriteAll(std::to_string(stream.PeerCredentials()->pid));
    };
    EXPECT_OK(WithService(
        [&] { return Serve(listener, greet); },
        [&] { EXPECT_EQ(*UnixStream::Connect(name)->ReadToEnd(20), std::to_string(getpid())); }));
  }
  EXPECT_TRUE(absl::IsInvalidArgument(UnixListener::Bind(std::string(108, 'x')).status()));
  EXPECT_EQ(ErrnoIn(UnixStream::Connect(directory / "missing")), ENOENT);
}

WEFT_FIBER_TEST(UnixTest, ReplacesOnlyASocketFileThatNobodyListensOn) {
  const testing::TempDirectory directory("/tmp");
  UnixListener first = *UnixListener::Bind(directory / "socket");
  EXPECT_EQ(ErrnoIn(UnixListener::Bind(directory / "socket")), EADDRINUSE);
  EXPECT_EQ(UnixListener::Adopt(UniqueFd(dup(first.descriptor().fd())))->address(),
            first.address());
  EXPECT_OK(first.Close());
  EXPECT_OK(UnixListener::Bind(directory / "socket"));
  EXPECT_EQ(ErrnoIn(UnixListener::Bind(directory.Write("file", "data"))), EADDRINUSE);
  EXPECT_EQ(directory.Read("file"), "data");
}

WEFT_FIBER_TEST(UnixTest, PassesDescriptors) {
  auto [near, far] = *UnixStream::Pair();
  auto [kept, passed] = *UnixStream::Pair();
  EXPECT_EQ(ErrnoIn(near.WriteWithDescriptors("", {passed.descriptor().fd()})), EINVAL);
  EXPECT_OK(near.WriteWithDescriptors("here", {passed.descriptor().fd()}));
  EXPECT_OK(passed.Close());
  std::array<char, 8> buffer;
  std::vector<UniqueFd> descriptors;
  EXPECT_EQ(*far.ReadWithDescriptors(buffer, descriptors), 4U);
  EXPECT_OK(UnixStream::Adopt(std::move(descriptors.at(0)))->WriteAll("through"));
  EXPECT_EQ(*kept.ReadToEnd(20), "through");
}

WEFT_FIBER_TEST(UdpTest, AConnectedClientHearsAServerThatIsOnEveryAddress) {
  std::vector<UdpSocket> servers;
  servers.push_back(*UdpSocket::Bind("0.0.0.0:0"));
  if (auto both = UdpSocket::Bind("[::]:0"); both.ok()) servers.push_back(*std::move(both));
  UniqueFd inherited(socket(AF_INET, SOCK_DGRAM, 0));
  const SocketAddress any = SocketAddress::Parse("0.0.0.0:0").value();
  ASSERT_EQ(bind(inherited.get(), any.data(), any.size()), 0);
  const uint16_t port = Host::Kernel().LocalAddress(inherited.get())->port();
  UdpSocket early = *UdpSocket::Connect(SocketAddress::FromHost("127.0.0.2", port).value());
  ASSERT_OK(early.Send("query"));  // As under socket activation.
  servers.push_back(*UdpSocket::Adopt(std::move(inherited)));
  std::array<char, 8> buffer;
  const Timeout timeout(absl::Seconds(30));
  ASSERT_OK(servers.back().Send("reply", servers.back().Receive(buffer)->from));
  ASSERT_OK(early.Receive(buffer));
  for (UdpSocket& server : servers) {
    for (const char* host : {"127.0.0.2", "127.0.0.1", "::1"}) {
      auto client =
          UdpSocket::Connect(SocketAddress::FromHost(host, server.address().port()).value());
      if (host[0] == ':' && (!client.ok() || server.address().family() == AF_INET)) continue;
      ASSERT_OK(client->Send("query"));
      ASSERT_OK(server.Send("reply", server.Receive(buffer)->from));
      ASSERT_OK(client->Receive(buffer)) << server.address().ToString() << " at " << host;
    }
  }
}

}  // namespace
}  // namespace weft::net
