#include <sys/resource.h>
#include <sys/syscall.h>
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
        const auto automatic = Loop::Create();
        ASSERT_TRUE(automatic.ok());
        EXPECT_EQ((*automatic)->backend_name(), "epoll");
        std::string why;
        const int forced = Loop::Create({.backend = BackendKind::kIoUring}, &why).error();
        EXPECT_NE(forced, 0);
        EXPECT_EQ(why, (*automatic)->fallback_reason());
        EXPECT_TRUE(why.starts_with("io_uring is unavailable: ")) << why;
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
  const LoopOptions options{.backend = BackendKind::kIoUring};
  if (std::string why; !Loop::Create(options, &why).ok()) GTEST_SKIP() << why;
  auto in_child = [&] {
    std::ignore = setuid(65534);
    rlimit usual{};
    getrlimit(RLIMIT_MEMLOCK, &usual);
    // To use up the real allowance would starve this user's other tests.
    const rlimit none{0, usual.rlim_max};
    setrlimit(RLIMIT_MEMLOCK, &none);
    std::thread relief([&] {
      absl::SleepFor(absl::Milliseconds(50));
      setrlimit(RLIMIT_MEMLOCK, &usual);
    });
    const int error = Loop::Create(options).error();
    relief.join();
    _exit(error);
  };
  EXPECT_EXIT(in_child(), ::testing::ExitedWithCode(0), "");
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
