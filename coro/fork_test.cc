// The child of a fork cannot use what it inherits, and must not harm the parent by dropping it.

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
#include "weft/coro/testing/each_backend.h"
#include "weft/loop/process.h"
#include "weft/loop/testing/backends.h"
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

}  // namespace
}  // namespace weft
