// The child of a fork cannot use what it inherits, and must not harm the parent by dropping it.

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <functional>
#include <latch>
#include <memory>
#include <optional>
#include <string>

#include "gtest/gtest.h"
#include "weft/coro/background_runtime.h"
#include "weft/coro/combine.h"
#include "weft/coro/file.h"
#include "weft/coro/file_watch.h"
#include "weft/coro/io.h"
#include "weft/coro/subprocess.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/loop/pipe.h"
#include "weft/loop/process.h"
#include "weft/loop/signal_watcher.h"
#include "weft/loop/socket.h"
#include "weft/loop/testing/backends.h"
#include "weft/loop/testing/process_state.h"
#include "weft/threadpool/thread_pool.h"

namespace weft {
namespace {

// What the child wrote to standard error, or else how it ended.
std::string InChild(const std::function<void()>& body) {
  int ends[2];
  EXPECT_EQ(pipe(ends), 0);
  const pid_t child = fork();
  if (child == 0) {
    dup2(ends[1], STDERR_FILENO);
    body();
    _exit(0);
  }
  close(ends[1]);
  std::string said(4096, '\0');
  said.resize(read(ends[0], said.data(), said.size()));
  int status = 0;
  waitpid(child, &status, 0);
  close(ends[0]);
  return said.empty() ? "status " + std::to_string(status) : said;
}

bool NamesTheRule(const std::string& said) { return said.find("after fork") != std::string::npos; }

using ForkTest = testing::LoopTest;
WEFT_ON_EACH_BACKEND(ForkTest);

TEST_P(ForkTest, UsingTheParentsLoopOrPoolNamesTheRule) {
  testing::Connection connection = Connect();
  std::array<char, 8> buffer;
  testing::Recorded read, write;
  read.Start(loop(), IoRequest::Read(connection.near, buffer));
  ThreadPool pool;
  std::latch gate(1);
  Work running, another;
  pool.Submit(loop(), running, Lane::kFast, [&gate](const auto&) { gate.wait(); }, [](int) {});
  Settle();

  EXPECT_PRED1(NamesTheRule, InChild([&] { loop().RunNoWait(); }));
  EXPECT_PRED1(NamesTheRule, InChild([&] { loop().Cancel(read.operation); }));
  EXPECT_PRED1(NamesTheRule,
               InChild([&] { write.Start(loop(), IoRequest::Write(connection.far, "child")); }));
  EXPECT_PRED1(NamesTheRule, InChild([&] { loop().Post([] {}); }));
  EXPECT_PRED1(NamesTheRule, InChild([&] { running.Cancel(); }));
  EXPECT_PRED1(NamesTheRule, InChild([&] {
                 pool.Submit(loop(), another, Lane::kFast, [](const auto&) {}, [](int) {});
               }));

  gate.count_down();
  SendBehindTheLoop(connection.far, "ok");
  loop().Run();
  EXPECT_EQ(*read.result, 2U);
}

TEST_P(ForkTest, DestroyingItAllInTheChildLeavesTheParentWorking) {
  std::unique_ptr<Loop> own = NewLoop();
  std::optional<testing::Connection> connection = Connect();
  std::optional<ThreadPool> pool(std::in_place);
  std::optional<Process> process =
      *Process::Spawn(own->host(), {.command = {"cat"}, .input = Stdio::Pipe()});
  std::unique_ptr<BackgroundRuntime> runtime =
      *BackgroundRuntime::Start({.loops = 1, .loop = {.backend = GetParam()}});
  auto use = [&] {
    std::array<char, 8> buffer;
    testing::Recorded read;
    Work work;
    read.Start(*own, IoRequest::Read(connection->near, buffer));
    pool->Submit(*own, work, Lane::kFast, [](const auto&) {}, [](int) {});
    own->RunNoWait();
    SendBehindTheLoop(connection->far, "ok");
    own->Run();
    EXPECT_EQ(*read.result, 2U);
    EXPECT_OK(runtime->Call([] {}));
  };
  use();
  EXPECT_EQ(InChild([&] {
              runtime.reset();
              process.reset();
              pool.reset();
              connection.reset();
              own.reset();
            }),
            "status 0");
  use();

  ProcessWait wait;
  process->input().Close();
  wait.Start(*own, *process, [](Result<ExitStatus> status) { EXPECT_TRUE(status->ok()); });
  own->Run();
}

TEST_P(ForkTest, AChildsOwnLoopHearsSignalsThatTheParentWatchesToo) {
  SignalWatcher parents;
  ASSERT_EQ(parents.Start(loop(), {SIGUSR1, SIGUSR2}, [](int) {}), 0);
  EXPECT_EQ(InChild([] {
              const std::unique_ptr<Loop> own = NewLoop();
              SignalWatcher watcher;
              if (watcher.Start(*own, {SIGUSR1}, [](int) { raise(SIGUSR2); }) != 0) return;
              raise(SIGUSR1);
              own->Run();
            }),
            "status " + std::to_string(SIGUSR2));
}

TEST_P(ForkTest, EveryDescriptorClosesOnExec) {
  auto inheritable = [] {
    int count = 0;
    for (int fd = 0; fd < 1024; ++fd) count += fcntl(fd, F_GETFD) == 0 ? 1 : 0;
    return count;
  };
  const int before = inheritable();
  const testing::TempDirectory directory;
  auto open_everything = [&] {
    const Descriptor listener = NewListener();
    const Descriptor udp = *OpenSocket(Host::Kernel(), AF_INET, SOCK_DGRAM);
    const auto sockets = *OpenSocketPair();
    const Pipe pipe = *OpenPipe();
    const FileWatch watch = *FileWatch::Open({directory.path()});
    const File file = *File::Open(directory.Write("file", ""));
    const Subprocess child = *Subprocess::Spawn({.command = {"cat"}, .input = Stdio::Pipe()});
    auto look = [&] {
      EXPECT_OK(Sleep(absl::Milliseconds(1)));
      EXPECT_EQ(inheritable(), before);
    };
    return Race([&] { return WaitReadable(pipe.read_end.fd()); }, look);
  };
  const testing::Connection connection = Connect();
  testing::RunInFiber(open_everything, {.loops = 2, .loop = {.backend = GetParam()}});
}

}  // namespace
}  // namespace weft
