#include "weft/coro/subprocess.h"

#include <sys/resource.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdlib>
#include <string>

#include "gtest/gtest.h"
#include "weft/coro/cancel.h"
#include "weft/coro/combine.h"
#include "weft/coro/paths.h"
#include "weft/coro/run_main.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/loop/pipe.h"
#include "weft/loop/testing/process_state.h"

namespace weft {
namespace {

using testing::ErrnoIn;

WEFT_FIBER_SUITE(SubprocessTest);

bool HasChildren() {
  siginfo_t info;
  return waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) == 0;
}

WEFT_FIBER_TEST(SubprocessTest, CaptureFeedsAndCollectsWithoutDeadlock) {
  const std::string input = testing::Pattern(1'000'000);
  const Captured both = *Capture({.command = {"sh", "-c", "cat; echo done >&2; exit 4"}}, input);
  EXPECT_TRUE(both.output == input);
  EXPECT_EQ(both.errors, "done\n");
  EXPECT_EQ(both.status.code, 4);
  EXPECT_TRUE(Capture({.command = {"true"}}, input)->status.ok());
  EXPECT_EQ(Capture({.command = {"weft-no-such"}}).status().message(),
            "spawn weft-no-such: No such file or directory");
}

WEFT_FIBER_TEST(SubprocessTest, ATimeoutOrTooMuchOutputEndsAndReapsTheChild) {
  const size_t baseline = testing::OpenDescriptors();
  EXPECT_TRUE(absl::IsResourceExhausted(Capture({.command = {"yes"}}, "", 100'000).status()));
  for (const int micros : {0, 100, 20'000}) {
    const Timeout timeout(absl::Microseconds(micros));
    EXPECT_EQ(ErrnoIn(Capture({.command = {"sleep", "1000"}})), ETIMEDOUT);
    EXPECT_FALSE(HasChildren());
  }
  EXPECT_EQ(testing::OpenDescriptors(), baseline);
}

WEFT_FIBER_TEST(SubprocessTest, CancellingReachesAGroupWhoseLeaderHasEnded) {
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

WEFT_FIBER_TEST(SubprocessTest, AChildsPipesAreStreams) {
  Subprocess cat =
      *Subprocess::Spawn({.command = {"cat"}, .input = Stdio::Pipe(), .output = Stdio::Pipe()});
  EXPECT_OK(cat.input().WriteAll("piped"));
  EXPECT_OK(cat.input().CloseWrite());
  EXPECT_EQ(*cat.output().ReadToEnd(100), "piped");
  EXPECT_TRUE(cat.Wait()->ok());
  EXPECT_EQ(ErrnoIn(cat.Signal(SIGTERM)), ESRCH);
}

TEST(FileLimit, RunMainRaisesItAndChildrenGetTheOriginal) {
  auto main = [] {
    rlimit files{};
    getrlimit(RLIMIT_NOFILE, &files);
    WEFT_ASSIGN_OR_RETURN(const auto child, Capture({.command = {"sh", "-c", "ulimit -Sn"}}));
    return files.rlim_cur == 200 && child.output == "100\n" ? absl::OkStatus()
                                                            : absl::InternalError(child.output);
  };
  auto in_child = [&] {
    const rlimit files{100, 200};
    setrlimit(RLIMIT_NOFILE, &files);
    std::exit(RunMain(main, {.loops = 1}));
  };
  EXPECT_EXIT(in_child(), ::testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace weft
