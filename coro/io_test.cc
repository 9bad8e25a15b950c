#include "weft/coro/io.h"

#include <array>
#include <vector>

#include "gtest/gtest.h"
#include "weft/coro/cancel.h"
#include "weft/coro/combine.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/loop/pipe.h"
#include "weft/loop/testing/process_state.h"

namespace weft {
namespace {

using testing::ErrnoIn;

WEFT_FIBER_SUITE(IoTest);

WEFT_FIBER_TEST(IoTest, PollWaitsOnManyDescriptorsAndLeavesNothing) {
  std::vector<Pipe> pipes(30);
  std::vector<pollfd> entries{{.fd = -1, .events = POLLIN}};
  for (Pipe& pipe : pipes)
    entries.push_back({.fd = (pipe = *OpenPipe()).read_end.fd(), .events = POLLIN});
  const size_t baseline = testing::OpenDescriptors();
  {
    const Timeout timeout(absl::Milliseconds(1));
    EXPECT_EQ(ErrnoIn(Poll(entries)), ETIMEDOUT);
  }
  auto write_two = [&] {
    for (const size_t i : {3, 20}) EXPECT_EQ(write(pipes[i].write_end.fd(), "x", 1), 1);
  };
  EXPECT_OK(All([&] { EXPECT_EQ(*Poll(entries), 2U); }, write_two));
  entries[0].fd = UniqueFd(dup(0)).get();  // Closed, and the next number to be given out.
  EXPECT_EQ(*Poll(entries), 3U);
  for (size_t i = 0; i < entries.size(); ++i) {
    EXPECT_EQ(entries[i].revents, i == 0 ? POLLNVAL : i == 4 || i == 21 ? POLLIN : 0) << i;
  }
  EXPECT_EQ(testing::OpenDescriptors(), baseline);
}

}  // namespace
}  // namespace weft
