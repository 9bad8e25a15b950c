#include "weft/loop/signal_watcher.h"

#include <pthread.h>

#include <csignal>
#include <latch>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/time/clock.h"
#include "gtest/gtest.h"
#include "weft/loop/testing/backends.h"
#include "weft/loop/timer.h"

namespace weft {
namespace {

using SignalTest = testing::LoopTest;
WEFT_ON_EACH_BACKEND(SignalTest);

TEST_P(SignalTest, HearsASignalThatLandsOnAForeignThread) {
  std::vector<int> heard;
  SignalWatcher watcher;
  ASSERT_EQ(watcher.Start(loop(), {SIGUSR1, SIGUSR2}, [&](int signal) { heard.push_back(signal); }),
            0);
  const std::jthread foreign([] { raise(SIGUSR1), raise(SIGUSR2); });
  RunUntil([&] { return heard.size() == 2; });
  EXPECT_EQ(heard, (std::vector{SIGUSR1, SIGUSR2}));
}

TEST_P(SignalTest, EveryLoopsWatcherHearsIt) {
  std::latch watching(2);
  std::atomic<int> heard = 0;
  auto watch = [&] {
    const std::unique_ptr<Loop> own = NewLoop();
    SignalWatcher watcher;
    EXPECT_EQ(watcher.Start(*own, {SIGUSR1}, [&](int) { ++heard, watcher.Stop(); }), 0);
    watching.count_down();
    own->Run();
  };
  {
    const std::jthread first(watch), second(watch);
    watching.wait();
    raise(SIGUSR1);
  }
  EXPECT_EQ(heard, 2);
}

TEST_P(SignalTest, StopIsImmediateAndRestoresTheDisposition) {
  std::signal(SIGUSR1, SIG_IGN);
  SignalWatcher watcher;
  ASSERT_EQ(watcher.Start(loop(), {SIGUSR1}, [](int) { ADD_FAILURE(); }), 0);
  raise(SIGUSR1);
  watcher.Stop();
  loop().Run();
  EXPECT_EQ(std::signal(SIGUSR1, SIG_DFL), SIG_IGN);
}

TEST_P(SignalTest, RefusesWhatCannotBeWatched) {
  SignalWatcher watcher;
  for (const int signal : {0, -1, 65, SIGKILL, SIGSTOP, SIGSEGV}) {
    EXPECT_EQ(watcher.Start(loop(), {SIGUSR1, signal}, [](int) {}), EINVAL);
    EXPECT_FALSE(watcher.active());
  }
}

TEST_P(SignalTest, ARepeatCanKillAStuckLoop) {
  auto signal_twice = [&] {
    SignalWatcher watcher;
    ASSERT_EQ(
        watcher.Start(loop(), {SIGINT, SIGTERM}, [](int) {}, SignalWatcher::Repeat::kKill), 0);
    raise(SIGINT);
    raise(SIGTERM);
  };
  EXPECT_EXIT(signal_twice(), ::testing::KilledBySignal(SIGTERM), "");
}

TEST_P(SignalTest, InterruptionsHarmNeitherASleepNorATransfer) {
  struct sigaction action = {}, previous = {};
  action.sa_handler = [](int) {};  // Without SA_RESTART.
  sigaction(SIGUSR2, &action, &previous);
  {
    const std::jthread storm([target = pthread_self()](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
        pthread_kill(target, SIGUSR2);
        absl::SleepFor(absl::Microseconds(500));
      }
    });
    const Instant start = loop().Now();
    Timer timer;
    timer.Start(loop(), absl::Milliseconds(50), [] {});
    loop().Run();
    EXPECT_GE(loop().Now() - start, absl::Milliseconds(50));

    testing::Connection connection = Connect();
    const std::string sent = testing::Pattern(size_t{4} << 20);
    std::string received(sent.size(), '\0');
    testing::Recorded write;
    for (size_t written = 0, read = 0; read < sent.size();) {
      if (!write.operation.pending()) written += *std::exchange(write.result, 0);
      if (!write.operation.pending() && written < sent.size()) {
        write.Start(loop(),
                    IoRequest::Write(connection.near, std::string_view(sent).substr(written)));
      }
      const size_t wanted = std::min<size_t>(sent.size() - read, 3000);
      read += *Await(IoRequest::Read(connection.far, {&received[read], wanted}));
    }
    loop().Run();
    EXPECT_TRUE(received == sent);
  }
  sigaction(SIGUSR2, &previous, nullptr);
}

}  // namespace
}  // namespace weft
