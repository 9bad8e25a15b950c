// Waits on descriptors that Weft does not own, and reads and writes on pipes.

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <deque>
#include <memory>
#include <string>

#include "gtest/gtest.h"
#include "weft/loop/poll_watcher.h"
#include "weft/loop/socket.h"
#include "weft/loop/testing/backends.h"
#include "weft/loop/testing/process_state.h"
#include "weft/loop/unique_fd.h"

namespace weft {
namespace {

using testing::Recorded;
using PollTest = testing::LoopTest;
WEFT_ON_EACH_BACKEND(PollTest);

struct RawPipe {
  RawPipe() {
    int fds[2];
    EXPECT_EQ(pipe2(fds, O_NONBLOCK | O_CLOEXEC), 0);
    out = UniqueFd(fds[0]);
    in = UniqueFd(fds[1]);
  }
  UniqueFd out, in;
};

TEST_P(PollTest, StaysReadyAfterAPartialRead) {
  const RawPipe pipe;
  Recorded wait;
  wait.Start(loop(), IoRequest::Poll(pipe.out.get(), POLLIN));
  Settle();
  ASSERT_TRUE(wait.operation.pending());
  ASSERT_EQ(write(pipe.in.get(), "ab", 2), 2);
  loop().Run();
  EXPECT_EQ(*wait.result, unsigned{POLLIN});
  char byte = 0;
  ASSERT_EQ(read(pipe.out.get(), &byte, 1), 1);
  EXPECT_EQ(*Await(IoRequest::Poll(pipe.out.get(), POLLIN)), unsigned{POLLIN});
}

TEST_P(PollTest, KeepsNothingForAReusedNumber) {
  const size_t baseline = testing::OpenDescriptors();
  {
    const RawPipe old, fresh;
    const int number = old.out.get();
    Recorded first, second;
    first.Start(loop(), IoRequest::Poll(number, POLLIN));
    ASSERT_EQ(dup2(fresh.out.get(), number), number);
    second.Start(loop(), IoRequest::Poll(number, POLLIN));
    ASSERT_EQ(write(fresh.in.get(), "x", 1), 1);
    RunUntil([&] { return second.completions > 0; });
    Settle();
    EXPECT_TRUE(first.operation.pending());
    loop().Cancel(first.operation);
    loop().Run();
    EXPECT_EQ(first.result.error(), ECANCELED);
  }
  EXPECT_EQ(testing::OpenDescriptors(), baseline);
}

TEST_P(PollTest, ACancelledWaitsEventDoesNotEndTheNext) {
  const RawPipe old, fresh;
  const UniqueFd keeps_it_open(dup(old.out.get()));
  Recorded first, second;
  first.Start(loop(), IoRequest::Poll(old.out.get(), POLLIN));
  loop().Cancel(first.operation);
  loop().Run();
  ASSERT_GE(dup2(fresh.out.get(), old.out.get()), 0);
  second.Start(loop(), IoRequest::Poll(old.out.get(), POLLIN));
  ASSERT_EQ(write(old.in.get(), "x", 1), 1);
  Settle();
  EXPECT_TRUE(second.operation.pending());
  ASSERT_EQ(write(fresh.in.get(), "x", 1), 1);
  loop().Run();
  EXPECT_EQ(*second.result, unsigned{POLLIN});
}

TEST_P(PollTest, SharesADescriptorWithTheLoopsOwnWaitsInEitherOrder) {
  for (const bool poll_first : {true, false}) {
    testing::Connection connection = Connect();
    Recorded poll, own;
    if (poll_first) poll.Start(loop(), IoRequest::Poll(connection.near.fd(), POLLIN));
    own.Start(loop(), IoRequest::Readable(connection.near));
    if (!poll_first) poll.Start(loop(), IoRequest::Poll(connection.near.fd(), POLLIN));
    Settle();
    EXPECT_TRUE(poll.operation.pending() && own.operation.pending());
    ASSERT_EQ(write(connection.far.fd(), "x", 1), 1);
    loop().Run();
    EXPECT_TRUE(poll.result.ok() && own.result.ok());
    std::array<char, 8> buffer;
    EXPECT_EQ(*Await(IoRequest::Read(connection.near, buffer)), 1U);
  }
}

TEST_P(PollTest, ManyWaitOnOneDescriptorAndHearItsHangUp) {
  RawPipe pipe;
  std::deque<Recorded> waits(150);
  for (Recorded& wait : waits) wait.Start(loop(), IoRequest::Poll(pipe.out.get(), POLLIN));
  Settle();
  pipe.in = {};
  loop().Run();
  for (const Recorded& wait : waits) ASSERT_EQ(*wait.result, unsigned{POLLHUP});
}

TEST_P(PollTest, ReportsOnlyWhatWasAskedFor) {
  testing::Connection connection = Connect();
  Recorded urgent;
  urgent.Start(loop(), IoRequest::Poll(connection.near.fd(), POLLPRI));
  ASSERT_EQ(ShutdownWrite(connection.far), 0);
  EXPECT_EQ(*Await(IoRequest::Poll(connection.near.fd(), POLLRDHUP)), unsigned{POLLRDHUP});
  Settle();
  EXPECT_TRUE(urgent.operation.pending());
  loop().Cancel(urgent.operation);
  loop().Run();
}

TEST_P(PollTest, AFileIsAlwaysReadyAndABadNumberIsAnError) {
  const testing::TempDirectory directory;
  const UniqueFd file(open(directory.Write("file", "").c_str(), O_RDONLY | O_CLOEXEC));
  EXPECT_EQ(*Await(IoRequest::Poll(file.get(), POLLIN)), unsigned{POLLIN});
  EXPECT_EQ(Await(IoRequest::Poll(-1, POLLIN)).error(), EBADF);
  EXPECT_EQ(Await(IoRequest::Poll(999'999, POLLIN)).error(), EBADF);
}

TEST_P(PollTest, AWatcherCallsBackOnlyWhileTheDescriptorIsReady) {
  const RawPipe pipe;
  std::string seen;
  PollWatcher watcher;
  watcher.Start(loop(), pipe.out.get(), POLLIN, [&](IoResult) {
    char byte = '?';
    EXPECT_EQ(read(pipe.out.get(), &byte, 1), 1);
    seen += byte;
  });
  for (const char* expected : {"ab", "abab"}) {
    ASSERT_EQ(write(pipe.in.get(), "ab", 2), 2);
    Settle();
    EXPECT_EQ(seen, expected);
  }
}

TEST_P(PollTest, StoppingAWatcherIsImmediate) {
  const RawPipe pipe;
  PollWatcher first, idle;
  auto second = std::make_unique<PollWatcher>();
  first.Start(loop(), pipe.in.get(), POLLOUT, [&](IoResult) { second.reset(), first.Stop(); });
  second->Start(loop(), pipe.in.get(), POLLOUT, [](IoResult) { ADD_FAILURE(); });
  idle.Start(loop(), pipe.out.get(), POLLIN, [](IoResult) { ADD_FAILURE(); });
  loop().RunOnce();
  idle.Stop();
  ReplaceLoop(8);  // Nothing of theirs is left for the old one to finish.
  EXPECT_EQ(second, nullptr);
}

TEST_P(PollTest, APipeEndsWithEndOfStreamOrAnErrorNeverASignal) {
  RawPipe first, second;
  Descriptor reader(loop().host(), first.out.Release(), Descriptor::Kind::kPipe);
  std::array<char, 8> buffer;
  Recorded read;
  read.Start(loop(), IoRequest::Read(reader, buffer));
  Settle();
  first.in = {};
  loop().Run();
  EXPECT_EQ(*read.result, 0U);

  Descriptor writer(loop().host(), second.in.Release(), Descriptor::Kind::kPipe);
  second.out = {};
  EXPECT_EQ(Await(IoRequest::Write(writer, "x")).error(), EPIPE);
}

}  // namespace
}  // namespace weft
