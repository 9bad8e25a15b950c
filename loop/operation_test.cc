// The back-end contract, as seen through sockets.

#include "weft/loop/operation.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <deque>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "gtest/gtest.h"
#include "weft/loop/socket.h"
#include "weft/loop/testing/backends.h"
#include "weft/loop/testing/process_state.h"
#include "weft/loop/timer.h"

namespace weft {
namespace {

using testing::Connection;
using testing::Recorded;

class OperationTest : public testing::LoopTest {
 protected:
  // Writes until a write has to wait, and leaves that one pending. Returns the bytes written.
  size_t FillSendBuffer(Descriptor& socket, Recorded& write) {
    EXPECT_EQ(SetOption(socket, SOL_SOCKET, SO_SNDBUF, 16384), 0);
    for (size_t total = 0;; total += *write.result) {
      write.Start(loop(), IoRequest::Write(socket, filler_));
      TurnsIn(absl::Milliseconds(1));
      if (write.operation.pending()) return total;
    }
  }

  // A loop that spins turns thousands of times in 10 ms. One that sleeps is still interrupted once
  // for each ring that earlier tests closed on its thread.
  static constexpr uint64_t kSpinning = 100;

  uint64_t TurnsIn(absl::Duration time) {
    const uint64_t before = loop().turns();
    Timer timer;
    timer.Start(loop(), time, [] {});
    RunUntil([&] { return !timer.active(); });
    return loop().turns() - before;
  }

  std::string Read(Descriptor& from) {
    const IoResult size = Await(IoRequest::Read(from, buffer_));
    return size.ok() ? std::string(buffer_.data(), *size) : "error " + std::to_string(size.error());
  }
  void Write(Descriptor& to, std::string_view bytes) {
    EXPECT_EQ(*Await(IoRequest::Write(to, bytes)), bytes.size());
  }
  IoRequest ReadRequest(Descriptor& from) { return IoRequest::Read(from, buffer_); }

  std::array<char, 4096> buffer_{};
  const std::string filler_ = std::string(65536, 'x');
};
WEFT_ON_EACH_BACKEND_AND_SIM(OperationTest);

// For what needs real descriptors or threads.
using KernelOperationTest = OperationTest;
WEFT_ON_EACH_BACKEND(KernelOperationTest);

static_assert(sizeof(Operation) <= 128, "one is embedded in every waiting call");

TEST_P(OperationTest, ConnectsAcceptsAndTransfersOnIpv4AndIpv6) {
  for (const char* text : {"127.0.0.1:0", "[::1]:0"}) {
    const SocketAddress any_port = SocketAddress::Parse(text).value();
    Result<Descriptor> listener = Listen(loop().host(), any_port);
    if (!listener.ok() && any_port.family() == AF_INET6) GTEST_SKIP() << "no IPv6 loopback";
    Descriptor server;
    SocketAddress peer;
    Recorded accept;
    accept.Start(loop(), IoRequest::Accept(*listener, server, &peer));
    Descriptor client = *OpenSocket(loop().host(), any_port.family(), SOCK_STREAM);
    ASSERT_TRUE(Await(IoRequest::Connect(client, *LocalAddress(*listener))).ok());
    loop().Run();
    ASSERT_TRUE(accept.result.ok());
    EXPECT_EQ(peer, *LocalAddress(client));
    if (!simulated()) EXPECT_EQ(fcntl(server.fd(), F_GETFD), FD_CLOEXEC);

    const std::array<iovec, 2> pieces{{{const_cast<char*>("ab"), 2}, {const_cast<char*>("c"), 1}}};
    EXPECT_EQ(*Await(IoRequest::WriteVector(client, pieces)), 3U);
    EXPECT_EQ(Read(server), "abc");
  }
}

TEST_P(OperationTest, ARefusedConnectIsAnError) {
  const Connection holder = Connect();  // So that no other test can listen on its port.
  const SocketAddress deaf = *LocalAddress(holder.near);
  Descriptor socket = *OpenSocket(loop().host(), AF_INET, SOCK_STREAM);
  EXPECT_EQ(Await(IoRequest::Connect(socket, deaf)).error(), ECONNREFUSED);
}

TEST_P(KernelOperationTest, ASocketThatReachesItselfIsRefused) {
  Descriptor socket = *OpenSocket(loop().host(), AF_INET, SOCK_STREAM);
  const SocketAddress any_port = SocketAddress::Parse("127.0.0.1:0").value();
  ASSERT_EQ(bind(socket.fd(), any_port.data(), any_port.size()), 0);
  const SocketAddress own = *LocalAddress(socket);
  EXPECT_EQ(Await(IoRequest::Connect(socket, own)).error(), ECONNREFUSED);
  EXPECT_EQ(PeerAddress(socket).error(), ENOTCONN);
}

TEST_P(OperationTest, NeverCompletesInsideTheCallThatStartedOrCancelledIt) {
  Connection connection = Connect();
  Descriptor closed;
  Recorded write, read, bad;
  write.Start(loop(), IoRequest::Write(connection.near, "x"));
  read.Start(loop(), ReadRequest(connection.near));
  bad.Start(loop(), ReadRequest(closed));
  loop().Cancel(read.operation);
  loop().Cancel(read.operation);
  EXPECT_EQ(write.completions + read.completions + bad.completions, 0);
  loop().Run();
  EXPECT_EQ(write.completions * read.completions * bad.completions, 1);
  EXPECT_EQ(*write.result, 1U);
  EXPECT_EQ(read.result.error(), ECANCELED);
  EXPECT_EQ(bad.result.error(), EBADF);
}

TEST_P(OperationTest, CancellingLosesNoBytes) {
  Connection connection = Connect();
  const std::string sent = testing::Pattern(1500);
  std::string received;
  std::mt19937 random(1);
  for (const char& byte : sent) {
    Recorded read;
    const unsigned order = random() % 4;
    if (order == 0) Write(connection.far, {&byte, 1});
    read.Start(loop(), ReadRequest(connection.near));
    if (random() % 2 == 0) loop().RunNoWait();
    if (order == 1) Write(connection.far, {&byte, 1});
    Recorded write;
    if (order == 2) write.Start(loop(), IoRequest::Write(connection.far, {&byte, 1}));
    loop().Cancel(read.operation);
    if (order == 3) write.Start(loop(), IoRequest::Write(connection.far, {&byte, 1}));
    loop().Run();
    ASSERT_EQ(read.completions, 1);
    if (read.result.ok()) received.append(buffer_.data(), *read.result);
  }
  while (received.size() < sent.size()) received += Read(connection.near);
  EXPECT_EQ(received, sent);
}

TEST_P(OperationTest, ACancelledAcceptLosesNoConnection) {
  Descriptor listener = NewListener();
  Descriptor accepted;
  Recorded accept;
  accept.Start(loop(), IoRequest::Accept(listener, accepted));
  Settle();
  Descriptor client = *OpenSocket(loop().host(), AF_INET, SOCK_STREAM);
  const SocketAddress address = *LocalAddress(listener);
  Recorded connect;
  connect.Start(loop(), IoRequest::Connect(client, address));
  loop().Cancel(accept.operation);
  loop().Run();
  EXPECT_EQ(accept.result.ok(), accepted.is_open());
  if (!accept.result.ok()) ASSERT_TRUE(Await(IoRequest::Accept(listener, accepted)).ok());
  EXPECT_EQ(*PeerAddress(accepted), *LocalAddress(client));
}

TEST_P(OperationTest, ACancelledReadGivesItsBufferBack) {
  ReplaceLoop(2);
  Connection connection = Connect();
  std::array<Connection, 2> others{Connect(), Connect()};
  Recorded read;
  std::array<Recorded, 2> fillers;  // They leave the ring no room for the cancel.
  read.Start(loop(), ReadRequest(connection.near));
  Settle();
  for (const size_t i : {0, 1}) fillers[i].Start(loop(), ReadRequest(others[i].near));
  loop().Cancel(read.operation);
  RunUntil([&] { return !read.operation.pending(); });
  for (Recorded& filler : fillers) loop().Cancel(filler.operation);
  loop().Run();
  buffer_.fill('p');
  Write(connection.far, "late");
  Settle();
  EXPECT_EQ(buffer_[0], 'p');
  EXPECT_EQ(Read(connection.near), "late");
}

TEST_P(OperationTest, ALateCancelMissesTheNextUseOfTheOperation) {
  Connection connection = Connect();
  Recorded reused;
  reused.Start(loop(), IoRequest::Write(connection.near, "x"));
  loop().Cancel(reused.operation);
  loop().Run();
  reused.Start(loop(), ReadRequest(connection.near));
  Settle();
  Write(connection.far, "y");
  loop().Run();
  EXPECT_EQ(*reused.result, 1U);
}

TEST_P(OperationTest, CloseEndsPendingOperationsFirst) {
  for (const bool submitted : {false, true}) {
    Connection connection = Connect();
    Recorded read, write, late;
    FillSendBuffer(connection.near, write);
    read.Start(loop(), ReadRequest(connection.near));
    if (submitted) Settle();
    Recorded close;
    close.Start(loop(), IoRequest::Close(connection.near));
    late.Start(loop(), ReadRequest(connection.near));
    RunUntil([&] { return close.completions > 0; });
    EXPECT_TRUE(close.result.ok());
    EXPECT_FALSE(connection.near.is_open());
    EXPECT_FALSE(write.operation.pending());
    EXPECT_EQ(read.result.error(), ECANCELED);
    EXPECT_EQ(late.result.error(), EBADF);
    while (Read(connection.far).starts_with('x')) {
    }
    EXPECT_EQ(Read(connection.far), "");
  }
}

TEST_P(OperationTest, CloseKeepsTheNumberUntilBothDirectionsHaveEnded) {
  Connection connection = Connect();
  Recorded filling;
  FillSendBuffer(connection.near, filling);
  loop().Cancel(filling.operation);
  loop().Run();
  std::vector<bool> open;
  auto note = [&](IoResult) { open.push_back(connection.near.is_open()); };
  Operation read, write;
  loop().Start(read, ReadRequest(connection.near), note);
  loop().Start(write, IoRequest::Write(connection.near, filler_), note);
  EXPECT_TRUE(Await(IoRequest::Close(connection.near)).ok());
  EXPECT_EQ(open, (std::vector{true, false}));
}

TEST_P(OperationTest, ClosingAListenerFreesItsPort) {
  Descriptor listener = NewListener();
  const SocketAddress address = *LocalAddress(listener);
  EXPECT_EQ(Listen(loop().host(), address).error(), EADDRINUSE);
  Descriptor accepted;
  Recorded accept;
  accept.Start(loop(), IoRequest::Accept(listener, accepted));
  Settle();
  EXPECT_TRUE(Await(IoRequest::Close(listener)).ok());
  EXPECT_EQ(accept.result.error(), ECANCELED);
  EXPECT_TRUE(Listen(loop().host(), address).ok());
}

TEST_P(KernelOperationTest, AConnectThatHangsIsEndedByACloseAndNothingElse) {
  Descriptor listener =
      *Listen(loop().host(), *SocketAddress::Parse("127.0.0.1:0"), {.backlog = 0});
  const SocketAddress address = *LocalAddress(listener);
  std::deque<Descriptor> sockets;
  Recorded connect;
  do {  // Until the backlog is full.
    ASSERT_LT(sockets.size(), 20U);
    sockets.push_back(*OpenSocket(loop().host(), AF_INET, SOCK_STREAM));
    connect.Start(loop(), IoRequest::Connect(sockets.back(), address));
    TurnsIn(absl::Milliseconds(5));
  } while (!connect.operation.pending());

  // Changing the size of its buffers wakes whoever polls a socket.
  EXPECT_EQ(SetOption(sockets.back(), SOL_SOCKET, SO_SNDBUF, 1 << 20), 0);
  EXPECT_EQ(SetOption(sockets.back(), IPPROTO_TCP, TCP_NOTSENT_LOWAT, 1 << 20), 0);
  Settle();
  EXPECT_TRUE(connect.operation.pending());
  EXPECT_TRUE(Await(IoRequest::Close(sockets.back())).ok());
  EXPECT_EQ(connect.result.error(), ECANCELED);
}

TEST_P(KernelOperationTest, AWaitThatCannotBeSetUpLeavesNothingBehind) {
  for (const long call : {SYS_fcntl, SYS_epoll_ctl}) {
    Connection connection = Connect();
    const size_t baseline = testing::OpenDescriptors();
    std::thread([&] {
      const std::unique_ptr<Loop> own = NewLoop();
      testing::FailSystemCall(call, ENOMEM);
      Recorded first;  // Only a second wait on a descriptor needs a duplicate.
      first.Start(*own, IoRequest::Poll(connection.near.fd(), POLLPRI));
      auto poll = std::make_unique<Recorded>();
      poll->Start(*own, IoRequest::Poll(connection.near.fd(), POLLIN));
      own->Cancel(first.operation);
      own->Run();
      EXPECT_EQ(poll->result.error(), ENOMEM);
      poll.reset();
      ASSERT_EQ(write(connection.far.fd(), "x", 1), 1);
      Timer timer;
      timer.Start(*own, absl::Milliseconds(5), [] {});
      own->Run();
      EXPECT_LE(own->turns(), 4U);
    }).join();
    EXPECT_EQ(testing::OpenDescriptors(), baseline);
    EXPECT_EQ(Read(connection.near), "x");
  }
}

TEST_P(KernelOperationTest, AConnectionThatIsNotReadHoldsUpNoOther) {
  ReplaceLoop(4);
  Connection ignored = Connect();
  Recorded stuck;
  const size_t written = FillSendBuffer(ignored.near, stuck);
  for (int i = 0; i < 50; ++i) {
    Connection other = Connect();
    Write(other.near, "hello");
    EXPECT_EQ(Read(other.far), "hello");
  }
  EXPECT_LT(TurnsIn(absl::Milliseconds(10)), kSpinning);
  EXPECT_LT(written, size_t{32} << 20);  // Only the kernel's buffers took any.
  EXPECT_TRUE(Await(IoRequest::Close(ignored.near)).ok());
}

TEST_P(OperationTest, DataFollowedByEndOfStreamIsAllRead) {
  Connection connection = Connect();
  Recorded read;
  read.Start(loop(), ReadRequest(connection.near));
  Settle();
  SendBehindTheLoop(connection.far, "last");
  ASSERT_EQ(ShutdownWrite(connection.far), 0);
  loop().Run();
  EXPECT_EQ(*read.result, 4U);
  EXPECT_EQ(Read(connection.near), "");
  Write(connection.near, "reply");
  EXPECT_EQ(Read(connection.far), "reply");
}

TEST_P(KernelOperationTest, DataBehindAnUrgentByteIsRead) {
  Connection connection = Connect();
  Recorded read;
  read.Start(loop(), ReadRequest(connection.near));
  Settle();
  ASSERT_EQ(send(connection.far.fd(), "ab!", 3, MSG_OOB), 3);
  ASSERT_EQ(send(connection.far.fd(), "cd", 2, 0), 2);
  loop().Run();
  EXPECT_EQ(*read.result, 2U);
  EXPECT_EQ(Read(connection.near), "cd");
}

TEST_P(KernelOperationTest, AnUrgentByteDoesNotDefeatACancel) {
  Connection connection = Connect();
  ASSERT_EQ(send(connection.far.fd(), "!", 1, MSG_OOB), 1);
  ASSERT_TRUE(Await(IoRequest::Poll(connection.near.fd(), POLLPRI)).ok());
  Recorded read;
  read.Start(loop(), ReadRequest(connection.near));
  loop().Cancel(read.operation);
  loop().Run();
  EXPECT_EQ(read.result.error(), ECANCELED);
}

TEST_P(KernelOperationTest, AReceiverIdlesOnASocketWithAnErrorQueue) {
  const SocketAddress any_port = SocketAddress::Parse("127.0.0.1:0").value();
  Descriptor socket = *BindDatagram(loop().host(), any_port);
  Descriptor deaf = *BindDatagram(loop().host(), any_port);
  ASSERT_TRUE(Await(IoRequest::Connect(deaf, *LocalAddress(deaf))).ok());
  ASSERT_EQ(SetOption(socket, IPPROTO_IP, IP_RECVERR, 1), 0);
  ASSERT_TRUE(Await(IoRequest::Send(socket, "x", {.address = *LocalAddress(deaf)})).ok());
  Envelope envelope;
  const IoRequest request = IoRequest::Receive(socket, buffer_, envelope);
  ASSERT_EQ(Await(request).error(), ECONNREFUSED);

  ASSERT_TRUE(Await(IoRequest::Connect(deaf, *LocalAddress(socket))).ok());
  const size_t baseline = testing::OpenDescriptors();
  for (const bool cancel : {true, false}) {
    Recorded receive;
    receive.Start(loop(), request);
    EXPECT_LT(TurnsIn(absl::Milliseconds(20)), kSpinning);
    if (cancel) loop().Cancel(receive.operation);
    if (!cancel) SendBehindTheLoop(deaf, "y");
    loop().Run();
    EXPECT_EQ(receive.result.error(), cancel ? ECANCELED : 0);
    EXPECT_EQ(testing::OpenDescriptors(), baseline);
  }
}

TEST_P(OperationTest, AWriterIdlesOnAHalfClosedSocket) {
  Connection connection = Connect();
  ASSERT_EQ(ShutdownWrite(connection.far), 0);
  const size_t threads = testing::Threads();
  Recorded write;
  size_t written = FillSendBuffer(connection.near, write);
  EXPECT_LT(TurnsIn(absl::Milliseconds(20)), kSpinning);
  EXPECT_LE(testing::Threads(), threads);

  size_t read = 0;
  while (write.operation.pending()) read += Read(connection.far).size();
  written += *write.result;
  while (read < written) read += Read(connection.far).size();
  EXPECT_EQ(read, written);

  FillSendBuffer(connection.near, write);
  EXPECT_TRUE(Await(IoRequest::Close(connection.near)).ok());
}

TEST_P(OperationTest, WritingToAClosedPeerIsAnErrorNotASignal) {
  Connection connection = Connect();
  connection.far.Close();
  const iovec piece{buffer_.data(), 1};
  while (Await(IoRequest::Write(connection.near, "x")).ok()) {
  }
  EXPECT_EQ(Await(IoRequest::Write(connection.near, "x")).error(), EPIPE);
  EXPECT_EQ(Await(IoRequest::WriteVector(connection.near, {&piece, 1})).error(), EPIPE);
}

TEST_P(OperationTest, AResetIsNotEndOfStream) {
  Connection connection = Connect();
  ASSERT_EQ(ResetOnClose(connection.far), 0);
  connection.far.Close();
  EXPECT_EQ(Await(ReadRequest(connection.near)).error(), ECONNRESET);
  EXPECT_EQ(Await(ReadRequest(connection.near)).error(), ECONNRESET);
}

TEST_P(KernelOperationTest, NorIsAnyOtherWayToLoseAConnectionThatAWriteHearsOf) {
  for (const int error : {ETIMEDOUT, EHOSTUNREACH, ECONNREFUSED, EACCES}) {
    Connection connection = Connect();
    connection.far.Close();  // Having told its error once, the kernel shows the same as this.
    std::thread([&] {
      const std::unique_ptr<Loop> own = NewLoop();
      testing::FailSystemCall(SYS_sendto, error);
      Recorded write;
      write.Start(*own, IoRequest::Write(connection.near, "x"));
      own->Run();
      EXPECT_EQ(write.result.error(), error);
    }).join();
    EXPECT_EQ(Await(ReadRequest(connection.near)).error(), error);
  }
}

TEST_P(KernelOperationTest, AClosedDuplicateDoesNotWakeTheLoop) {
  Connection connection = Connect();
  Recorded read;
  read.Start(loop(), ReadRequest(connection.near));
  Settle();
  const int number = connection.near.fd();
  const UniqueFd copy(dup(number));
  EXPECT_TRUE(Await(IoRequest::Close(connection.near)).ok());
  Write(connection.far, "x");
  EXPECT_LT(TurnsIn(absl::Milliseconds(10)), kSpinning);

  // If epoll still knew the socket by this number, it would refuse to wait for it again.
  Descriptor again(loop().host(), dup2(copy.get(), number), Descriptor::Kind::kTcp);
  EXPECT_EQ(Read(again), "x");
  read.Start(loop(), ReadRequest(again));
  Settle();
  Write(connection.far, "y");
  loop().Run();
  EXPECT_EQ(read.result.error(), 0);
}

TEST_P(KernelOperationTest, AReusedNumberSeesNothingOfItsPredecessor) {
  std::array<Connection, 2> old{Connect(), Connect()};
  Connection fresh = Connect();
  Recorded read;
  for (Connection& connection : old) {  // After one wait, epoll knows it.
    read.Start(loop(), ReadRequest(connection.near));
    Settle();
    Write(connection.far, "x");
    loop().Run();
  }

  // Both have events in one batch, and the first's callback replaces the second.
  Descriptor reused;
  auto replace = [&] {
    const int number = old[1].near.fd();
    old[1].near.Close();
    ASSERT_EQ(dup2(fresh.near.fd(), number), number);
    reused = Descriptor(loop().host(), number, Descriptor::Kind::kTcp);
    read.Start(loop(), ReadRequest(reused));
  };
  Operation first;
  loop().Start(first, ReadRequest(old[0].near), [&replace](IoResult) { replace(); });
  Settle();
  for (Connection& connection : old) ASSERT_EQ(shutdown(connection.far.fd(), SHUT_WR), 0);
  RunUntil([&] { return !first.pending(); });
  Settle();
  EXPECT_TRUE(read.operation.pending());
  Write(fresh.far, "new");
  loop().Run();
  EXPECT_EQ(*read.result, 3U);
}

TEST_P(KernelOperationTest, AnIdleDescriptorMovesBetweenLoopsAndOutlivesThem) {
  const size_t baseline = testing::OpenDescriptors();
  {
    Connection connection = Connect();
    auto read_on = [&](Loop& here) {
      Recorded read;
      read.Start(here, ReadRequest(connection.near));
      here.RunNoWait();
      ASSERT_EQ(write(connection.far.fd(), "ab", 2), 2);
      here.Run();
      EXPECT_EQ(*read.result, 2U);
    };
    for (int round = 0; round < 3; ++round) {
      read_on(loop());
      std::thread([&] { read_on(*NewLoop()); }).join();
    }
  }
  EXPECT_EQ(testing::OpenDescriptors(), baseline);
}

TEST_P(OperationTest, ABurstLargerThanTheRingCompletesOnce) {
  ReplaceLoop(2);
  constexpr size_t kCount = 300;
  std::vector<Connection> connections;
  connections.reserve(kCount);
  for (size_t i = 0; i < kCount; ++i) connections.push_back(Connect());
  std::deque<Recorded> reads(kCount);
  std::vector<char> bytes(kCount);
  for (size_t i = 0; i < kCount; ++i) {
    reads[i].Start(loop(), IoRequest::Read(connections[i].near, {&bytes[i], 1}));
  }
  for (size_t i = 0; i < kCount; i += 2) SendBehindTheLoop(connections[i].far, "x");
  for (size_t i = 1; i < kCount; i += 2) loop().Cancel(reads[i].operation);
  loop().Run();
  for (size_t i = 0; i < kCount; ++i) {
    ASSERT_EQ(reads[i].completions, 1);
    ASSERT_EQ(reads[i].result.error(), i % 2 == 0 ? 0 : ECANCELED);
  }

  const Loop::Hold hold(loop());
  const std::jthread waker([this] { loop().Post([this] { loop().Stop(); }); });
  loop().Run();
}

TEST_P(KernelOperationTest, SteadyTransfersDoNotAllocate) {
  Connection connection = Connect();
  size_t before = 0;
  for (int round = 0; round < 100; ++round) {
    if (round == 2) before = testing::Allocations();
    Recorded read, write;
    read.Start(loop(), ReadRequest(connection.near));
    write.Start(loop(), IoRequest::Write(connection.far, "x"));
    loop().Run();
  }
  EXPECT_EQ(testing::Allocations(), before);
}

TEST_P(OperationTest, MisuseNamesTheRule) {
  Connection connection = Connect();
  Recorded read, second;
  read.Start(loop(), ReadRequest(connection.near));
  EXPECT_DEATH(read.operation.~Operation(), "cannot be destroyed before it completes");
  EXPECT_DEATH(second.Start(loop(), ReadRequest(connection.near)), "one reader and one writer");
  EXPECT_DEATH(ReplaceLoop(2), "must outlive its operations");
  EXPECT_DEATH(connection.near.Close(), "while an operation on it is pending");
  EXPECT_DEATH(std::thread([&] { loop().Cancel(read.operation); }).join(), "belongs to one thread");
  loop().Cancel(read.operation);
  loop().Run();
}

}  // namespace
}  // namespace weft
