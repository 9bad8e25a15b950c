#include <sys/syscall.h>

#include <cstdlib>
#include <string>
#include <thread>

#include "gtest/gtest.h"
#include "weft/loop/loop.h"
#include "weft/loop/testing/process_state.h"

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
