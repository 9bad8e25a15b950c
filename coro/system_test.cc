// The straight-line faces of processes, signals, tickers, file watches and name look-up.

#include <sys/wait.h>

#include <csignal>
#include <latch>
#include <memory>
#include <string>

#include "gtest/gtest.h"
#include "weft/coro/cancel.h"
#include "weft/coro/combine.h"
#include "weft/coro/file_watch.h"
#include "weft/coro/lookup.h"
#include "weft/coro/paths.h"
#include "weft/coro/signals.h"
#include "weft/coro/subprocess.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/coro/ticker.h"
#include "weft/loop/pipe.h"
#include "weft/loop/testing/process_state.h"

namespace weft {
namespace {

using testing::ErrnoIn;

WEFT_FIBER_SUITE(SystemTest);

bool HasChildren() {
  siginfo_t info;
  return waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) == 0;
}

WEFT_FIBER_TEST(SystemTest, CaptureFeedsAndCollectsWithoutDeadlock) {
  const std::string input = testing::Pattern(1'000'000);
  const Captured both = *Capture({.command = {"sh", "-c", "cat; echo done >&2; exit 4"}}, input);
  EXPECT_TRUE(both.output == input);
  EXPECT_EQ(both.errors, "done\n");
  EXPECT_EQ(both.status.code, 4);
  EXPECT_TRUE(Capture({.command = {"true"}}, input)->status.ok());
  EXPECT_EQ(Capture({.command = {"weft-no-such"}}).status().message(),
            "spawn weft-no-such: No such file or directory");
}

WEFT_FIBER_TEST(SystemTest, ATimeoutOrTooMuchOutputEndsAndReapsTheChild) {
  const size_t baseline = testing::OpenDescriptors();
  EXPECT_TRUE(absl::IsResourceExhausted(Capture({.command = {"yes"}}, "", 100'000).status()));
  for (const int micros : {0, 100, 20'000}) {
    const Timeout timeout(absl::Microseconds(micros));
    EXPECT_EQ(ErrnoIn(Capture({.command = {"sleep", "1000"}})), ETIMEDOUT);
    EXPECT_FALSE(HasChildren());
  }
  EXPECT_EQ(testing::OpenDescriptors(), baseline);
}

WEFT_FIBER_TEST(SystemTest, CancellingReachesAGroupWhoseLeaderHasEnded) {
  Pipe pipe = *OpenPipe();
  DescriptorStream witness(std::move(pipe.read_end));
  const ProcessOptions options{.command = {"sh", "-c", "sleep 1000 & echo >&2"},
                               .errors = Stdio::Fd(pipe.write_end.fd()),
                               .new_process_group = true,
                               .kill_after = absl::Milliseconds(20)};
  char byte = 0;
  EXPECT_OK(
      Race([&] { return Capture(options).status(); },
           [&] { return witness.Read({&byte, 1}).IgnoreError(), Sleep(absl::Milliseconds(20)); }));
  pipe.write_end.Close();
  EXPECT_EQ(*witness.ReadToEnd(1), "");
}

WEFT_FIBER_TEST(SystemTest, AChildsPipesAreStreams) {
  Subprocess cat =
      *Subprocess::Spawn({.command = {"cat"}, .input = Stdio::Pipe(), .output = Stdio::Pipe()});
  EXPECT_OK(cat.input().WriteAll("piped"));
  EXPECT_OK(cat.input().CloseWrite());
  EXPECT_EQ(*cat.output().ReadToEnd(100), "piped");
  EXPECT_TRUE(cat.Wait()->ok());
  EXPECT_EQ(ErrnoIn(cat.Signal(SIGTERM)), ESRCH);
}

WEFT_FIBER_TEST(SystemTest, SignalsAreKeptUntilAskedFor) {
  Signals signals;
  EXPECT_EQ(ErrnoIn(signals.Watch({SIGKILL})), EINVAL);
  ASSERT_OK(signals.Watch({SIGUSR1, SIGHUP}));
  raise(SIGUSR1);
  EXPECT_OK(Sleep(absl::Milliseconds(1)));
  EXPECT_EQ(*signals.Next(), SIGUSR1);
  {
    const Timeout timeout(absl::Milliseconds(1));
    EXPECT_EQ(ErrnoIn(signals.Next()), ETIMEDOUT);
  }
  EXPECT_OK(All([&] { EXPECT_EQ(*signals.Next(), SIGHUP); }, [] { kill(getpid(), SIGHUP); }));
}

WEFT_FIBER_TEST(SystemTest, TicksStayOnTheirGrid) {
  constexpr absl::Duration kPeriod = absl::Milliseconds(1);
  Ticker ticker(kPeriod);
  const Instant first = ticker.due();
  for (const int work_micros : {300, 3500, 0}) {
    const Instant due = ticker.due();
    EXPECT_OK(Sleep(absl::Microseconds(work_micros)));
    const Instant before = Now();
    EXPECT_OK(ticker.Next());
    EXPECT_GE(Now(), due);
    EXPECT_GT(ticker.due(), before);
    EXPECT_EQ((ticker.due() - first) % kPeriod, absl::ZeroDuration());
  }
}

WEFT_FIBER_TEST(SystemTest, AWatchSeesAnAtomicReplace) {
  const testing::TempDirectory directory;
  const std::string path = directory.Write("config", "old");
  EXPECT_EQ(ErrnoIn(FileWatch::Open({directory / "missing"})), ENOENT);
  FileWatch watch = *FileWatch::Open({path});
  {
    const Timeout timeout(absl::Milliseconds(1));
    EXPECT_EQ(ErrnoIn(watch.Next()), ETIMEDOUT);
  }
  const auto results = All([&] { return watch.Next(); }, [&] { return ReplaceFile(path, "new"); });
  EXPECT_EQ(std::get<0>(*results).kind, FileEvent::Kind::kMovedHere);
  EXPECT_EQ(std::get<0>(*results).path, path);
}

TEST_P(SystemTest, ALookUpGivesAddressesOrItsCauseAndCanBeAbandoned) {
  struct Stub : Resolver {
    Result<std::vector<SocketAddress>> Lookup(const std::string& host, uint16_t port) override {
      if (host == "stuck.test") gate.wait();
      if (host != "known.test") return Errno{kNameNotFound};
      return std::vector{SocketAddress::FromHost("::1", port).value()};
    }
    std::latch gate{1};
  };
  const auto stub = std::make_shared<Stub>();
  testing::RunInFiber(
      [] {
        const SocketAddress address = Lookup("known.test", 80)->at(0);
        EXPECT_EQ(address.ToString(), "[::1]:80");
        EXPECT_EQ(Lookup("other.test", 80).status().message(), "look up other.test: no such name");
        EXPECT_TRUE(absl::IsNotFound(ReverseLookup(address).status()));
        const Timeout timeout(absl::Milliseconds(2));
        EXPECT_EQ(Lookup("stuck.test", 80).status().message(), "look up stuck.test: timed out");
      },
      Options({.loops = 1, .pool = {.resolver = stub}}));
  stub->gate.count_down();
  while (stub.use_count() > 1) sched_yield();
}

}  // namespace
}  // namespace weft
