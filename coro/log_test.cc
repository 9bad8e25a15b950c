#include "weft/coro/log.h"

#include <unistd.h>

#include <csignal>
#include <string>

#include "gtest/gtest.h"

namespace weft {
namespace {

TEST(LogWarningTest, NeitherWaitsForItsReaderNorDiesOfIt) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  auto in_a_new_process = [] {
    std::signal(SIGPIPE, SIG_DFL);
    const int real = dup(STDERR_FILENO);
    int ends[2];
    ASSERT_EQ(pipe(ends), 0);
    dup2(ends[1], STDERR_FILENO);
    for (int i = 0; i < 500; ++i) LogWarning(std::string(13'000, 'x'));
    dup2(real, STDERR_FILENO);
    LogWarning("one\nline");
    dup2(ends[1], STDERR_FILENO);
    close(ends[0]);
    LogWarning("to nobody");
    _exit(0);
  };
  EXPECT_EXIT(in_a_new_process(), ::testing::ExitedWithCode(0),
              "one.nline .[0-9]+ earlier warnings were dropped");
}

}  // namespace
}  // namespace weft
