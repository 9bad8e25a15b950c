// What a busy loop may not change, though it batches its work.

#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <deque>
#include <functional>
#include <string>
#include <thread>

#include "absl/time/clock.h"
#include "gtest/gtest.h"
#include "weft/loop/socket.h"
#include "weft/loop/testing/backends.h"
#include "weft/loop/testing/system_calls.h"
#include "weft/loop/timer.h"
#include "weft/loop/unique_fd.h"

namespace weft {
namespace {

class BatchingTest : public testing::LoopTest {
 protected:
  struct Reader {
    testing::Connection connection;
    testing::Recorded read;
    std::array<char, 8> buffer;
  };

  // Makes that many reads ready for the next turn.
  void MakeReady(int count, const std::function<void()>& before_sending = [] {}) {
    for (int i = 0; i < count; ++i) {
      Reader& reader = readers_.emplace_back(Connect());
      // Or many runs in a row would leave every port in TIME_WAIT.
      ASSERT_EQ(ResetOnClose(reader.connection.far), 0);
      reader.read.Start(loop(), IoRequest::Read(reader.connection.near, reader.buffer));
    }
    Settle();
    before_sending();
    for (Reader& reader : readers_) SendBehindTheLoop(reader.connection.far, "x");
  }

  int Completions() const {
    int sum = 0;
    for (const Reader& reader : readers_) sum += reader.read.completions;
    return sum;
  }

  std::deque<Reader> readers_;
};
WEFT_ON_EACH_BACKEND(BatchingTest);

TEST_P(BatchingTest, ResultsThatAreReadyBeatADueTimerHoweverManyTheyAre) {
  MakeReady(300);
  int before_the_timer = -1;
  Timer timer;
  timer.Start(loop(), absl::Milliseconds(1), [&] { before_the_timer = Completions(); });
  absl::SleepFor(absl::Milliseconds(2));
  loop().Run();
  EXPECT_EQ(before_the_timer, 300);
}

TEST_P(BatchingTest, NorDoesATimerThatComesDueDuringABatchBeatThem) {
  testing::Connection first = Connect();
  std::array<char, 8> buffer;
  Operation read;
  Timer timer;
  int before_the_timer = -1;
  loop().Start(read, IoRequest::Read(first.near, buffer), [&, this](IoResult) {
    timer.Start(loop(), absl::ZeroDuration(), [&, this] { before_the_timer = Completions(); });
  });
  MakeReady(300, [&] { SendBehindTheLoop(first.far, "x"); });
  loop().Run();
  EXPECT_EQ(before_the_timer, 300);
}

TEST_P(BatchingTest, NorDoesOneThatComesDueWhileACallbackHoldsTheLoop) {
  testing::Connection early = Connect(), late = Connect();
  std::array<char, 8> buffer;
  Operation first;
  testing::Recorded second;
  Timer timer;
  int before_the_timer = -1;
  second.Start(loop(), IoRequest::Read(late.near, buffer));
  const std::function<void()> hold = [&] {
    timer.Start(loop(), absl::Milliseconds(1), [&] { before_the_timer = second.completions; });
    SendBehindTheLoop(late.far, "x");
    absl::SleepFor(absl::Milliseconds(2));
  };
  loop().Start(first, IoRequest::Read(early.near, buffer), [&hold](IoResult) { hold(); });
  Settle();
  SendBehindTheLoop(early.far, "x");
  loop().Run();
  EXPECT_EQ(before_the_timer, 1);
}

// As after SIGSTOP and SIGCONT, the wait ends with EINTR and no results.
TEST_P(BatchingTest, NorDoesOneThatComesDueWhileTheThreadIsStopped) {
  testing::Connection connection = Connect();
  static int peer;
  peer = connection.far.fd();
  const auto previous = std::signal(SIGUSR1, [](int) {
    send(peer, "x", 1, 0);
    poll(nullptr, 0, 60);
  });
  std::array<char, 8> buffer;
  testing::Recorded read;
  read.Start(loop(), IoRequest::Read(connection.near, buffer));
  int before_the_timer = -1;
  Timer timer;
  timer.Start(loop(), absl::Milliseconds(50), [&] { before_the_timer = read.completions; });
  const Instant deadline = timer.deadline();
  std::atomic<bool> in_time = false;
  std::thread stopper([&, thread = pthread_self()] {
    absl::SleepFor(absl::Milliseconds(5));
    pthread_kill(thread, SIGUSR1);
    in_time = loop().Now() < deadline;
  });
  loop().Run();
  stopper.join();
  std::signal(SIGUSR1, previous);
  if (in_time) EXPECT_EQ(before_the_timer, 1);
}

TEST_P(BatchingTest, AResetThatAWriteTookStillReachesTheReader) {
  for (const bool busy : {false, true}) {
    testing::Connection connection = Connect();
    if (busy) MakeReady(16);
    loop().RunNoWait();
    ASSERT_EQ(ResetOnClose(connection.far), 0);
    connection.far.Close();
    testing::Recorded write;
    write.Start(loop(), IoRequest::Write(connection.near, "x"));
    std::array<char, 8> buffer;
    EXPECT_EQ(Await(IoRequest::Read(connection.near, buffer)).error(), ECONNRESET);
    loop().Run();
    EXPECT_FALSE(write.result.ok());
  }
}

TEST_P(BatchingTest, OtherWorkDoesNotShrinkTheShareOfIo) {
  MakeReady(300);
  Task task;
  loop().Defer(task, [] {});
  loop().RunOnce();
  EXPECT_EQ(Completions(), 300);
}

TEST_P(BatchingTest, AWriteThatIsPutOffStillGoesOutBeforeAClose) {
  testing::Connection connection = Connect();
  MakeReady(16);
  loop().RunOnce();
  testing::Recorded write;
  write.Start(loop(), IoRequest::Write(connection.near, "last words"));
  EXPECT_TRUE(Await(IoRequest::Close(connection.near)).ok());
  EXPECT_EQ(*write.result, 10U);
  std::string buffer(16, '\0');
  buffer.resize(*Await(IoRequest::Read(connection.far, buffer)));
  EXPECT_EQ(buffer, "last words");
}

TEST_P(BatchingTest, AWriteThatIsPutOffAndFindsNoRoomWaitsOrIsCancelled) {
  for (const bool cancel : {false, true}) {
    testing::Connection connection = Connect();
    ASSERT_EQ(SetOption(connection.near, SOL_SOCKET, SO_SNDBUF, 4096), 0);
    readers_.clear();
    MakeReady(16);
    loop().RunOnce();
    std::string bytes(4096, 'x');
    size_t sent = 0;
    for (ssize_t n = 0; (n = send(connection.near.fd(), bytes.data(), 4096, 0)) > 0;) sent += n;
    testing::Recorded write;
    write.Start(loop(), IoRequest::Write(connection.near, "y"));
    if (cancel) loop().Cancel(write.operation);
    for (; sent > 0; sent -= *Await(IoRequest::Read(
                         connection.far, {bytes.data(), std::min<size_t>(sent, 4096)}))) {
    }
    loop().Run();
    EXPECT_EQ(write.completions, 1);
    // An acknowledgement may have made room after all.
    ASSERT_TRUE(write.result.ok() || (cancel && write.result.error() == ECANCELED));
    ASSERT_EQ(ShutdownWrite(connection.near), 0);
    EXPECT_EQ(*Await(IoRequest::Read(connection.far, bytes)), write.result.ok() ? 1U : 0U);
  }
}

// io_uring moves a calm loop's waits to epoll, and a crowded one's back. Each wait spans such a
// move.
TEST_P(BatchingTest, WaitsSurviveAsALoopCalmsDownAndIsCrowdedAgain) {
  for (int i = 0; i < 24; ++i) readers_.emplace_back(Connect());
  auto start_all = [&] {
    for (Reader& reader : readers_) {
      reader.read.completions = 0;
      reader.read.Start(loop(), IoRequest::Read(reader.connection.near, reader.buffer));
    }
  };
  testing::Connection chatty = Connect();
  std::array<char, 8> buffer;
  for (const int calm_turns : {600, 0, 0, 0, 0, 0, 600, 0}) {
    start_all();
    for (int i = 0; i < calm_turns; ++i) {
      testing::Recorded read;
      read.Start(loop(), IoRequest::Read(chatty.near, buffer));
      SendBehindTheLoop(chatty.far, "x");
      while (read.completions == 0) loop().RunOnce();
      ASSERT_EQ(*read.result, 1U);
    }
    EXPECT_EQ(Completions(), 0);
    loop().Cancel(readers_[0].read.operation);
    for (size_t i = 1; i < readers_.size(); ++i)
      SendBehindTheLoop(readers_[i].connection.far, "ab");
    loop().Run();
    EXPECT_EQ(Completions(), 24);
    EXPECT_EQ(readers_[0].read.result.error(), ECANCELED);
    for (size_t i = 1; i < readers_.size(); ++i) ASSERT_EQ(*readers_[i].read.result, 2U);
  }
}

TEST_P(BatchingTest, ACalmLoopLeavesTheRingAlone) {
  testing::CountSystemCalls([](const testing::SystemCalls& calls) {
    const std::unique_ptr<Loop> loop = NewLoop();
    int ends[2];
    ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    const UniqueFd far(ends[1]);
    Descriptor near(Host::Kernel(), ends[0], Descriptor::Kind::kSocket);
    std::array<char, 8> buffer;
    // Moving this many idle waits must not pass for a crowd.
    std::deque<Reader> idle;
    for (int i = 0; i < 80; ++i) {
      ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
      Reader& reader = idle.emplace_back(
          testing::Connection{{Host::Kernel(), ends[0], Descriptor::Kind::kSocket},
                              {Host::Kernel(), ends[1], Descriptor::Kind::kSocket}});
      reader.read.Start(*loop, IoRequest::Read(reader.connection.near, reader.buffer));
    }
    size_t before = 0;
    for (int i = 0; i < 1440; ++i) {
      if (i == 1340) before = calls.of(SYS_io_uring_enter);
      testing::Recorded read;
      read.Start(*loop, IoRequest::Read(near, buffer));
      ASSERT_EQ(write(far.get(), "x", 1), 1);
      while (read.completions == 0) loop->RunOnce();
      ASSERT_EQ(*read.result, 1U);
    }
    EXPECT_EQ(calls.of(SYS_io_uring_enter), before);
    for (Reader& reader : idle) reader.connection.far.Close();
    loop->Run();
  });
}

TEST_P(BatchingTest, AcceptingOnASocketThatDoesNotListenFails) {
  testing::Connection connection = Connect();
  Descriptor accepted;
  EXPECT_EQ(Await(IoRequest::Accept(connection.near, accepted)).error(), EINVAL);
}

TEST_P(BatchingTest, PostsAndTimersNeedNoSystemCallWhileTheLoopIsAwake) {
  testing::CountSystemCalls([](const testing::SystemCalls& calls) {
    const std::unique_ptr<Loop> loop = NewLoop();
    loop->RunNoWait();
    Task task;
    Timer timer;
    const size_t before = calls.total();
    int ran = 0;
    for (int i = 0; i < 1000; ++i) {
      timer.Start(*loop, absl::Hours(1), [] {});
      loop->Post(task, [&ran] { ++ran; });
      loop->RunOnce();
    }
    EXPECT_EQ(calls.total(), before);
    EXPECT_EQ(ran, 1000);
  });
}

}  // namespace
}  // namespace weft
