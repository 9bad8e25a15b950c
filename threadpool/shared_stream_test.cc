#include "weft/threadpool/shared_stream.h"

#include <fcntl.h>
#include <unistd.h>

#include <optional>
#include <string>

#include "gtest/gtest.h"
#include "weft/loop/testing/backends.h"
#include "weft/loop/testing/process_state.h"
#include "weft/threadpool/thread_pool.h"

namespace weft {
namespace {

using SharedStreamTest = testing::LoopTest;
WEFT_ON_EACH_BACKEND(SharedStreamTest);

TEST_P(SharedStreamTest, WaitsForAPipeOnTheLoopAndLeavesItBlocking) {
  ThreadPool pool;
  int ends[2];
  ASSERT_EQ(pipe2(ends, O_CLOEXEC), 0);
  const UniqueFd in(ends[0]), out(ends[1]);
  SharedStream stream;
  ASSERT_EQ(stream.Open(in.get()), 0);
  std::string buffer(8, '\0');
  IoResult size = 0;
  stream.Read(loop(), pool, buffer, [&size](IoResult result) { size = result; });
  Settle();
  stream.Cancel();
  loop().Run();
  EXPECT_EQ(size.error(), ECANCELED);

  stream.Read(loop(), pool, buffer, [&size](IoResult result) { size = result; });
  ASSERT_EQ(write(out.get(), "abc", 3), 3);
  loop().Run();
  EXPECT_EQ(buffer.substr(0, *size), "abc");
  EXPECT_EQ(fcntl(in.get(), F_GETFL) & O_NONBLOCK, 0);
  EXPECT_EQ(pool.stats().fast.started + pool.stats().slow.started, 0U);
}

TEST_P(SharedStreamTest, WritesAFileOnThePoolAtItsSharedPosition) {
  ThreadPool pool;
  const testing::TempDirectory directory;
  const UniqueFd file(open(directory.Write("file", "").c_str(), O_RDWR | O_CLOEXEC));
  ASSERT_EQ(write(file.get(), "ab", 2), 2);
  SharedStream stream;
  ASSERT_EQ(stream.Open(file.get()), 0);
  IoResult size = 0;
  stream.Write(loop(), pool, "cd", [&size](IoResult result) { size = result; });
  loop().Run();
  EXPECT_EQ(*size, 2U);
  EXPECT_EQ(lseek(file.get(), 0, SEEK_CUR), 4);
  EXPECT_EQ(pool.stats().fast.started + pool.stats().slow.started, 1U);
}

}  // namespace
}  // namespace weft
