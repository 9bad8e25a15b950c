// Datagrams, Unix sockets, and writes that go on until they are done.

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <string>
#include <utility>

#include "gtest/gtest.h"
#include "weft/loop/full_write.h"
#include "weft/loop/pipe.h"
#include "weft/loop/socket.h"
#include "weft/loop/testing/backends.h"
#include "weft/loop/testing/process_state.h"

namespace weft {
namespace {

using testing::Recorded;

class MessageTest : public testing::LoopTest {
 protected:
  Descriptor NewUdp() {
    return *BindDatagram(loop().host(), SocketAddress::Parse("127.0.0.1:0").value());
  }
  std::string Receive(Descriptor& socket) {
    return {buffer_.data(), *Await(IoRequest::Receive(socket, buffer_, envelope_))};
  }

  std::array<char, 8> buffer_{};
  Envelope envelope_;
};
WEFT_ON_EACH_BACKEND_AND_SIM(MessageTest);

// For what needs real descriptors or threads.
using KernelMessageTest = MessageTest;
WEFT_ON_EACH_BACKEND(KernelMessageTest);

TEST_P(MessageTest, DatagramsKeepTheirBoundsAndReportTruncation) {
  Descriptor sender = NewUdp(), receiver = NewUdp();
  Recorded first;
  first.Start(loop(), IoRequest::Receive(receiver, buffer_, envelope_));
  Settle();
  const SocketAddress to = *LocalAddress(receiver);
  for (const std::string_view text : {"one", "", "far too long", "last"}) {
    ASSERT_EQ(*Await(IoRequest::Send(sender, text, {.address = to})), text.size());
  }
  loop().Run();
  EXPECT_EQ(*first.result, 3U);
  EXPECT_EQ(Receive(receiver), "");
  EXPECT_EQ(Receive(receiver), "far too ");
  EXPECT_TRUE(envelope_.truncated);
  EXPECT_EQ(Receive(receiver), "last");
  EXPECT_FALSE(envelope_.truncated);
  EXPECT_EQ(envelope_.address, *LocalAddress(sender));

  EXPECT_EQ(*Await(IoRequest::Send(receiver, "reply", envelope_)), 5U);
  EXPECT_EQ(Receive(sender), "reply");
  EXPECT_EQ(Await(IoRequest::Send(sender, std::string(70'000, 'x'), envelope_)).error(), EMSGSIZE);
  EXPECT_EQ(BindDatagram(loop().host(), to).error(), EADDRINUSE);
}

TEST_P(MessageTest, AConnectedUdpSocketHearsThatNobodyListens) {
  Descriptor socket = NewUdp(), holder = NewUdp();
  const SocketAddress deaf = *LocalAddress(holder);
  // It then hears only itself, and no other test can take its port.
  ASSERT_TRUE(Await(IoRequest::Connect(holder, deaf)).ok());
  ASSERT_TRUE(Await(IoRequest::Connect(socket, deaf)).ok());
  Recorded receive;
  receive.Start(loop(), IoRequest::Receive(socket, buffer_, envelope_));
  EXPECT_TRUE(Await(IoRequest::Write(socket, "x")).ok());
  loop().Run();
  EXPECT_EQ(receive.result.error(), ECONNREFUSED);
}

TEST_P(KernelMessageTest, UnixSocketsListenOnPathsAndAbstractNames) {
  const testing::TempDirectory directory("/tmp");  // The test's own has too long a path.
  for (const std::string& name : {directory / "socket", "@" + directory.path()}) {
    const SocketAddress address = SocketAddress::Unix(name).value();
    Descriptor listener = *Listen(loop().host(), address);
    EXPECT_EQ(LocalAddress(listener)->ToString(), name);
    Descriptor client = *OpenSocket(loop().host(), AF_UNIX, SOCK_STREAM), server;
    ASSERT_TRUE(Await(IoRequest::Connect(client, address)).ok());
    ASSERT_TRUE(Await(IoRequest::Accept(listener, server)).ok());
    EXPECT_TRUE(Await(IoRequest::Write(client, "hi")).ok());
    EXPECT_EQ(Receive(server), "hi");
  }
}

TEST_P(KernelMessageTest, AFullUnixDatagramReceiverIsAnErrorNotASpin) {
  const Envelope to{
      .address =
          SocketAddress::Unix("@weft-full-" + std::to_string(loop().host().Random())).value()};
  const Descriptor receiver = *BindDatagram(loop().host(), to.address);
  Descriptor sender = *OpenSocket(loop().host(), AF_UNIX, SOCK_DGRAM);
  int error = 0;
  while (error == 0) error = Await(IoRequest::Send(sender, "x", to)).error();
  EXPECT_EQ(error, ENOBUFS);
}

TEST_P(KernelMessageTest, PassesDescriptorsAndReadsWhatFollowsThem) {
  const size_t baseline = testing::OpenDescriptors();
  {
    auto [near, far] = *OpenSocketPair();
    Pipe pipe = *OpenPipe();
    Envelope sent;
    sent.descriptors.emplace_back(dup(pipe.write_end.fd()));
    EXPECT_EQ(Await(IoRequest::Send(near, "", sent)).error(), EINVAL);
    Descriptor udp = NewUdp();
    EXPECT_EQ(Await(IoRequest::Send(udp, "x", sent)).error(), EINVAL);

    EXPECT_EQ(*Await(IoRequest::Send(near, "a", sent)), 1U);
    EXPECT_EQ(*Await(IoRequest::Write(near, "b")), 1U);
    EXPECT_EQ(Receive(far), "a");
    ASSERT_EQ(envelope_.descriptors.size(), 1U);
    EXPECT_EQ(fcntl(envelope_.descriptors[0].get(), F_GETFD), FD_CLOEXEC);
    Descriptor passed = *Adopt(std::move(envelope_.descriptors[0]));
    EXPECT_EQ(Receive(far), "b");
    EXPECT_EQ(*Await(IoRequest::Write(passed, "xy")), 2U);
    EXPECT_EQ(*Await(IoRequest::Read(pipe.read_end, buffer_)), 2U);
  }
  EXPECT_EQ(testing::OpenDescriptors(), baseline);
}

TEST_P(KernelMessageTest, AReadThatStopsShortAtADescriptorIsNotTheLast) {
  auto [near, far] = *OpenSocketPair();
  Recorded read, send;
  read.Start(loop(), IoRequest::Read(far, buffer_));
  Settle();
  envelope_.descriptors.emplace_back(dup(0));
  send.Start(loop(), IoRequest::Send(near, "a", envelope_));
  ASSERT_EQ(write(near.fd(), "b", 1), 1);
  loop().Run();
  ASSERT_EQ(*read.result, 1U);
  EXPECT_EQ(*Await(IoRequest::Read(far, buffer_)), 1U);
  EXPECT_EQ(buffer_[0], 'b');
}

TEST_P(KernelMessageTest, AdoptTellsKindsApartAndRefusesFiles) {
  EXPECT_EQ(Adopt(UniqueFd(socket(AF_INET, SOCK_STREAM, 0)))->kind(), Descriptor::Kind::kTcp);
  EXPECT_EQ(Adopt(UniqueFd(socket(AF_INET, SOCK_DGRAM, 0)))->kind(), Descriptor::Kind::kSocket);
  EXPECT_EQ(Adopt(UniqueFd(open("/proc/self/exe", O_RDONLY))).error(), EPERM);
  EXPECT_EQ(Adopt(UniqueFd()).error(), EBADF);
}

TEST_P(KernelMessageTest, AFullWriteGoesOnUntilDoneOrCancelled) {
  Pipe pipe = *OpenPipe();
  const std::string sent = testing::Pattern(500'000);
  int error = -1;
  FullWrite write;
  write.Start(loop(), pipe.write_end, sent, [&](int outcome) { error = outcome; });
  std::string received;
  for (std::string buffer(30'000, '\0'); received.size() < sent.size();) {
    received.append(buffer, 0, *Await(IoRequest::Read(pipe.read_end, buffer)));
  }
  loop().Run();
  EXPECT_EQ(error, 0);
  EXPECT_TRUE(received == sent);

  write.Start(loop(), pipe.write_end, sent, [&](int outcome) { error = outcome; });
  write.Cancel();
  loop().Run();
  EXPECT_EQ(error, ECANCELED);
  EXPECT_GT(write.written(), 0U);
}

TEST_P(MessageTest, ASocketOnEveryAddressRepliesFromTheOneThatWasAsked) {
  Descriptor server = *BindDatagram(loop().host(), SocketAddress::Parse("0.0.0.0:0").value());
  Descriptor client = NewUdp(), other = NewUdp();
  for (const char* host : {"127.0.0.2", "127.0.0.1"}) {
    const SocketAddress asked = SocketAddress::FromHost(host, LocalAddress(server)->port()).value();
    ASSERT_TRUE(Await(IoRequest::Send(client, "query", {.address = asked})).ok());
    EXPECT_EQ(Receive(server), "query");
    const Envelope back{.address = envelope_.address};
    EXPECT_EQ(back.address, *LocalAddress(client));
    ASSERT_TRUE(Await(IoRequest::Send(server, "reply", back)).ok());
    EXPECT_EQ(Receive(client), "reply");
    EXPECT_EQ(envelope_.address, asked);
    ASSERT_TRUE(Await(IoRequest::Send(other, "aside", back)).ok());
    EXPECT_EQ(Receive(client), "aside");
    EXPECT_EQ(envelope_.address, *LocalAddress(other));
  }
}

}  // namespace
}  // namespace weft
