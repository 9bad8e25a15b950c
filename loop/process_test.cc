#include "weft/loop/process.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <optional>
#include <string>

#include "absl/time/clock.h"
#include "gtest/gtest.h"
#include "weft/loop/support/block_signals.h"
#include "weft/loop/testing/backends.h"
#include "weft/loop/testing/process_state.h"

namespace weft {
namespace {

bool HasChildren() {
  siginfo_t info;
  return waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) == 0;
}

class ProcessTest : public testing::LoopTest {
 protected:
  void SetUp() override {
    LoopTest::SetUp();
    baseline_ = testing::OpenDescriptors();
  }
  void TearDown() override {
    EXPECT_FALSE(HasChildren());
    EXPECT_EQ(testing::OpenDescriptors(), baseline_);
  }

  Process Shell(const std::string& script, ProcessOptions options = {}) {
    options.command = {"sh", "-c", script};
    options.output = Stdio::Pipe();
    return *Process::Spawn(loop().host(), options);
  }
  // Up to the end of the stream, or of the first line if `one_line`.
  std::string Read(Descriptor& from, bool one_line = false) {
    std::string all;
    for (std::array<char, 256> buffer; !one_line || !all.ends_with('\n');) {
      const size_t size = *Await(IoRequest::Read(from, buffer));
      if (size == 0) break;
      all.append(buffer.data(), size);
    }
    return all;
  }
  Result<ExitStatus> Wait(Process& process, bool cancel = false) {
    Result<ExitStatus> result = Errno{-1};
    ProcessWait wait;
    wait.Start(loop(), process, [&](Result<ExitStatus> status) { result = status; });
    if (cancel) wait.Cancel();
    loop().Run();
    return result;
  }
  std::string Output(const std::string& script, const ProcessOptions& options = {}) {
    Process process = Shell(script, options);
    std::string output = Read(process.output());
    EXPECT_TRUE(Wait(process)->ok());
    return output;
  }

  size_t baseline_ = 0;
};
WEFT_ON_EACH_BACKEND(ProcessTest);

TEST_P(ProcessTest, TalksThroughPipesAndReportsTheExit) {
  Process process =
      Shell("cat; echo oops >&2; exit 3", {.input = Stdio::Pipe(), .errors = Stdio::Pipe()});
  Settle();
  EXPECT_TRUE(Await(IoRequest::Write(process.input(), "hello")).ok());
  process.input().Close();
  EXPECT_EQ(Read(process.output()), "hello");
  EXPECT_EQ(Read(process.errors()), "oops\n");
  EXPECT_EQ(*Wait(process), ExitStatus{.code = 3});
  EXPECT_EQ(*Wait(process, true), ExitStatus{.code = 3});
  EXPECT_EQ(process.Signal(SIGTERM), ESRCH);
}

TEST_P(ProcessTest, SetsEnvironmentDirectoryAndRedirections) {
  const testing::TempDirectory directory;
  setenv("WEFT_KEPT", "kept", 1);
  setenv("WEFT_GONE", "still here", 1);
  const std::string show = "echo \"$WEFT_KEPT/$WEFT_GONE/$WEFT_NEW\"";
  EXPECT_EQ(Output(show, {.environment = {{"WEFT_GONE", std::nullopt}, {"WEFT_NEW", "a=b $c"}}}),
            "kept//a=b $c\n");
  EXPECT_EQ(Output(show, {.inherit_environment = false}), "//\n");
  EXPECT_EQ(Output("pwd -P", {.directory = directory.path()}),
            std::filesystem::canonical(directory.path()).native() + "\n");
  EXPECT_EQ(Output("cat; echo merged >&2", {.input = Stdio::Null(), .errors = Stdio::Output()}),
            "merged\n");
  const UniqueFd file(open(directory.Write("in", "from a file").c_str(), O_RDONLY | O_CLOEXEC));
  EXPECT_EQ(Output("cat", {.input = Stdio::Fd(file.get())}), "from a file");
}

TEST_P(ProcessTest, InheritsNoStrayDescriptorMaskOrIgnoredSignal) {
  const UniqueFd leaky(fcntl(STDERR_FILENO, F_DUPFD, 77));
  const support::BlockSignals blocked;
  const auto previous = std::signal(SIGPIPE, SIG_IGN);
  EXPECT_EQ(Output("test -e /proc/self/fd/" + std::to_string(leaky.get()) + " || echo closed"),
            "closed\n");
  Process grep = *Process::Spawn(
      loop().host(),
      {.command = {"grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"}, .output = Stdio::Pipe()});
  std::signal(SIGPIPE, previous);
  const std::string masks = Read(grep.output());
  EXPECT_TRUE(masks.starts_with("SigBlk:\t0000000000000000\n")) << masks;
  // glibc lets nobody reset its own two signals, 32 and 33.
  EXPECT_EQ(std::stoull(masks.substr(masks.rfind('\t')), nullptr, 16) & ~0x180000000ULL, 0U);
  EXPECT_TRUE(Wait(grep)->ok());
}

TEST_P(ProcessTest, AFailureToStartIsAnErrorAndLeavesNothing) {
  auto error = [&](ProcessOptions options) {
    options.output = Stdio::Pipe();
    return Process::Spawn(loop().host(), options).error();
  };
  EXPECT_EQ(error({.command = {"weft-no-such-program"}}), ENOENT);
  EXPECT_EQ(error({.command = {"/dev/null"}}), EACCES);
  EXPECT_EQ(error({.command = {"true"}, .directory = "/no/such"}), ENOENT);
  EXPECT_EQ(error({.command = {"true"}, .input = Stdio::Fd(-1)}), EBADF);
  EXPECT_EQ(error({}), EINVAL);
  EXPECT_EQ(error({.command = {"echo", std::string("a\0b", 3)}}), EINVAL);
  EXPECT_EQ(error({.command = {"true"}, .environment = {{"A=B", "c"}}}), EINVAL);
}

TEST_P(ProcessTest, ASignalIsReportedAsSuch) {
  Process process = Shell("exec sleep 1000");
  EXPECT_EQ(process.Signal(SIGINT), 0);
  EXPECT_EQ(*Wait(process), ExitStatus{.signal = SIGINT});
}

TEST_P(ProcessTest, CancellingTerminatesThenKillsAndReaps) {
  Process polite = Shell("exec sleep 1000", {.kill_after = absl::Hours(1)});
  EXPECT_EQ(Wait(polite, true).error(), ECANCELED);
  EXPECT_EQ(polite.exit_status(), ExitStatus{.signal = SIGTERM});

  Process stubborn =
      Shell("trap '' TERM; echo; exec sleep 1000", {.kill_after = absl::Milliseconds(5)});
  Read(stubborn.output(), true);
  EXPECT_EQ(Wait(stubborn, true).error(), ECANCELED);
  EXPECT_EQ(stubborn.exit_status(), ExitStatus{.signal = SIGKILL});
}

TEST_P(ProcessTest, CancellingAGroupReachesGrandchildren) {
  Process process = Shell("(trap '' TERM; echo; exec sleep 1000) & wait",
                          {.new_process_group = true, .kill_after = absl::Milliseconds(20)});
  Read(process.output(), true);
  EXPECT_EQ(Wait(process, true).error(), ECANCELED);
  EXPECT_EQ(Read(process.output()), "");  // Ends only when the grandchild has let go of the pipe.
}

TEST_P(ProcessTest, CancellingOrDroppingAShellEndsAllThatItStarted) {
  auto in_a_new_session = [this](bool terminal) {
    ASSERT_GT(setsid(), 0);
    const UniqueFd master(terminal ? posix_openpt(O_RDWR | O_NOCTTY) : -1);
    if (terminal) {
      ASSERT_EQ(unlockpt(master.get()), 0);
      ASSERT_TRUE(UniqueFd(open(ptsname(master.get()), O_RDWR)));
      ASSERT_EQ(write(master.get(), "typed\n", 6), 6);
      EXPECT_EQ(Output("head -n 1 </dev/tty"), "typed\n");
    }
    Process bystander = Shell("exec sleep 1000");
    for (const char* script :
         {"(echo; sleep 1000) | cat", "(trap '' TERM; echo; sleep 1000) | cat",
          "(sleep 1000 &); echo; sleep 1000", "timeout 1000 sh -c 'echo; sleep 1000' | cat",
          "echo; for i in $(seq 200); do sleep 1000 & done; wait"}) {
      for (const bool drop : {false, true}) {
        Process process = Shell(script, {.kill_after = absl::Milliseconds(20)});
        Descriptor output = std::move(process.output());
        Read(output, true);
        drop ? void(process = {}) : void(Wait(process, true).ok());
        EXPECT_EQ(Read(output), "");  // Ends only when they have all let go of the pipe.
      }
    }
    EXPECT_EQ(bystander.Signal(SIGINT), 0);
    EXPECT_EQ(*Wait(bystander), ExitStatus{.signal = SIGINT});
    _exit(HasFailure() ? 1 : 0);
  };
  for (const bool terminal : {false, true})
    EXPECT_EXIT(in_a_new_session(terminal), ::testing::ExitedWithCode(0), "");
}

TEST_P(ProcessTest, CancellingTerminatesAndReapsWhatAChildThatHasEndedLeft) {
  ASSERT_EQ(prctl(PR_SET_CHILD_SUBREAPER, 1), 0);  // As a container's first process is.
  Process process = Shell("sleep 1000 &", {.kill_after = absl::InfiniteDuration()});
  siginfo_t info;
  ASSERT_EQ(waitid(P_PID, process.pid(), &info, WEXITED | WNOWAIT), 0);
  EXPECT_TRUE(Wait(process, true)->ok());
  EXPECT_EQ(Read(process.output()), "");
  prctl(PR_SET_CHILD_SUBREAPER, 0);
}

TEST_P(ProcessTest, ADescendantInAGroupOfItsOwnGetsToCleanUp) {
  const std::string worker =
      "trap 'echo cleaned; exit' TERM; echo; while :; do sleep 0.01; done 2>&-";
  for (int round = 0; round < 5; ++round) {
    Process process =
        Shell("timeout 1000 sh -c \"$WORKER\"; true",
              {.environment = {{"WORKER", worker}}, .kill_after = absl::InfiniteDuration()});
    Read(process.output(), true);
    EXPECT_EQ(Wait(process, true).error(), ECANCELED);
    EXPECT_TRUE(Read(process.output()).starts_with("cleaned\n"));
  }
}

TEST_P(ProcessTest, CancellingSparesThoseThatReadItsOutput) {
  Process first = Shell("echo word; sleep 1000");
  Process second = Shell("cat; echo $?", {.input = Stdio::Fd(first.output().fd())});
  EXPECT_EQ(Read(second.output(), true), "word\n");
  EXPECT_EQ(Wait(first, true).error(), ECANCELED);
  EXPECT_EQ(Read(second.output()), "0\n");
  EXPECT_TRUE(Wait(second)->ok());
}

TEST_P(ProcessTest, AChildStaysInThisProcessGroup) {
  Process process = Shell("exec sleep 1000");
  EXPECT_EQ(getpgid(process.pid()), getpgid(0));
  EXPECT_EQ(Wait(process, true).error(), ECANCELED);
}

TEST_P(ProcessTest, PwdNamesTheChildsOwnDirectory) {
  auto pwd = [this](ProcessOptions options) {
    options.command = {"printenv", "PWD"};
    options.output = Stdio::Pipe();
    Process process = *Process::Spawn(loop().host(), options);
    const std::string output = Read(process.output());
    EXPECT_TRUE(Wait(process).ok());
    return output;
  };
  setenv("PWD", "/proc", 1);
  EXPECT_EQ(pwd({.directory = "/dev/../dev"}), "/dev\n");
  EXPECT_EQ(pwd({}), std::filesystem::current_path().native() + "\n");
  EXPECT_EQ(pwd({.environment = {{"PWD", "chosen"}}, .directory = "/dev"}), "chosen\n");
  EXPECT_EQ(pwd({.inherit_environment = false, .directory = "/dev"}), "");
}

TEST_P(ProcessTest, AnExitThatCameFirstBeatsTheCancellation) {
  Process process = Shell("exit 5");
  siginfo_t info;
  ASSERT_EQ(waitid(P_PID, process.pid(), &info, WEXITED | WNOWAIT), 0);
  EXPECT_EQ(*Wait(process, true), ExitStatus{.code = 5});
}

TEST_P(ProcessTest, ADroppedChildIsKilledAndReaped) {
  Shell("exec sleep 1000");
  while (HasChildren()) absl::SleepFor(absl::Milliseconds(1));
}

}  // namespace
}  // namespace weft
