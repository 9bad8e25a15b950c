#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <string>
#include <thread>
#include <tuple>
#include <vector>

#include "absl/time/clock.h"
#include "gtest/gtest.h"
#include "weft/loop/loop.h"
#include "weft/loop/testing/process_state.h"
#include "weft/loop/timer.h"

namespace weft {
namespace {

TEST(CreateLoop, FallsBackToEpollAndSaysWhyUnlessForced) {
  unsetenv("WEFT_BACKEND");
  for (const long call : {SYS_io_uring_setup, SYS_io_uring_enter}) {
    for (const int error : {EPERM, ENOSYS, EINVAL, ENOMEM}) {
      std::thread([=] {
        testing::FailSystemCall(call, error);
        const auto automatic = Loop::Create({.ring_entries = 8});
        ASSERT_TRUE(automatic.ok());
        EXPECT_EQ((*automatic)->backend_name(), "epoll");
        const std::string reason((*automatic)->fallback_reason());
        std::string why;
        EXPECT_FALSE(
            Loop::Create({.backend = BackendKind::kIoUring, .ring_entries = 8}, &why).ok());
        EXPECT_TRUE(why.starts_with("io_uring is unavailable: ")) << why;
        // A real shortage of locked memory may meet one of the two and not the other.
        const bool shortage = error != ENOMEM && (why + reason).find("memory") != std::string::npos;
        if (!shortage) EXPECT_EQ(why, reason);
      }).join();
    }
  }
}

TEST(CreateLoop, NeedsRingRegistrationOnlyForEmbedding) {
  unsetenv("WEFT_BACKEND");
  std::thread([] {
    testing::FailSystemCall(SYS_io_uring_register, EPERM);
    const auto loop = Loop::Create();
    ASSERT_TRUE(loop.ok());
    EXPECT_EQ((*loop)->EmbeddingFd().error(), (*loop)->backend_name() == "epoll" ? 0 : EPERM);
    bool ran = false;
    (*loop)->Post([&ran] { ran = true; });
    (*loop)->Run();
    EXPECT_TRUE(ran);
  }).join();
}

TEST(CreateLoop, WorksOrFallsBackWithLittleLockedMemory) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  unsetenv("WEFT_BACKEND");
  auto in_child = [] {
    const rlimit limit{64 << 10, 64 << 10};
    setrlimit(RLIMIT_MEMLOCK, &limit);
    std::ignore = setuid(65534);  // Root has no limit. Anyone else is unprivileged already.
    for (int round = 0; round < 5; ++round) {
      std::vector<std::unique_ptr<Loop>> loops(20);
      for (auto& loop : loops) {
        loop = *Loop::Create();
        EXPECT_EQ(loop->backend_name() == "epoll", !loop->fallback_reason().empty());
        Timer timer;
        timer.Start(*loop, absl::Microseconds(10), [] {});
        loop->Run();
      }
    }
    _exit(HasFailure() ? 1 : 0);
  };
  EXPECT_EXIT(in_child(), ::testing::ExitedWithCode(0), "");
}

TEST(CreateLoop, ByNameWaitsForLockedMemoryToComeFree) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  unsetenv("WEFT_BACKEND");
  constexpr int kCannotTest = 255;
  const LoopOptions options{.backend = BackendKind::kIoUring, .ring_entries = 8};
  auto in_child = [&] {
    std::ignore = setuid(65534);
    if (!Loop::Create(options).ok()) _exit(kCannotTest);
    rlimit usual{};
    getrlimit(RLIMIT_MEMLOCK, &usual);
    // To use up the real allowance would starve this user's other tests.
    const rlimit none{0, usual.rlim_max};
    setrlimit(RLIMIT_MEMLOCK, &none);
    if ((*Loop::Create())->backend_name() != "epoll") _exit(kCannotTest);
    std::thread relief([&] {
      absl::SleepFor(absl::Milliseconds(50));
      setrlimit(RLIMIT_MEMLOCK, &usual);
    });
    const int error = Loop::Create(options).error();
    relief.join();
    _exit(error);
  };
  int code = 0;
  auto exited = [&](int status) { return code = WEXITSTATUS(status), WIFEXITED(status); };
  EXPECT_EXIT(in_child(), exited, "");
  if (code == kCannotTest)
    GTEST_SKIP() << "an ordinary user has no rings here, or no limit on them";
  EXPECT_EQ(code, 0);
}

TEST(CreateLoop, TheEnvironmentChoosesUnlessAnOptionDoes) {
  setenv("WEFT_BACKEND", "EPOLL", 1);
  EXPECT_EQ((*Loop::Create())->backend_name(), "epoll");
  EXPECT_EQ((*Loop::Create())->fallback_reason(), "");

  setenv("WEFT_BACKEND", "kqueue", 1);
  std::string why;
  EXPECT_EQ(Loop::Create({}, &why).error(), EINVAL);
  EXPECT_EQ(why, "WEFT_BACKEND=kqueue: expected auto, io_uring or epoll");
  EXPECT_TRUE(Loop::Create({.backend = BackendKind::kEpoll}).ok());
  unsetenv("WEFT_BACKEND");
}

}  // namespace
}  // namespace weft
