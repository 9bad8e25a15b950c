#include "weft/threadpool/file_request.h"

#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <latch>
#include <string>

#include "gtest/gtest.h"
#include "weft/loop/testing/backends.h"
#include "weft/loop/testing/process_state.h"
#include "weft/loop/timer.h"
#include "weft/threadpool/kernel_file_system.h"
#include "weft/threadpool/thread_pool.h"

namespace weft {
namespace {

class FileRequestTest : public testing::LoopTest {
 protected:
  void SetUp() override {
    LoopTest::SetUp();
    if (!IsSkipped()) request_ = std::make_unique<FileRequest>(loop(), pool_);
  }

  FileRequest& request() { return *request_; }
  FileRequest::Done Record() {
    return [this](IoResult result) { result_ = result; };
  }
  // Runs the loop, and returns what Record was given.
  IoResult Outcome() {
    EXPECT_TRUE(request().pending());
    loop().Run();
    return result_;
  }
  FileHandle Open(const std::string& path, int flags = O_RDONLY) {
    request().Open(path, {.flags = flags}, Record());
    EXPECT_EQ(Outcome().error(), 0);
    return request().file();
  }
  void Close(FileHandle file) {
    request().Close(file, Record());
    EXPECT_EQ(Outcome().error(), 0);
  }
  std::string Read(FileHandle file, size_t size, int64_t offset) {
    std::string bytes(size, '\0');
    request().Read(file, bytes, offset, Record());
    bytes.resize(*Outcome());
    return bytes;
  }

  const testing::TempDirectory directory_;
  ThreadPool pool_;

 private:
  std::unique_ptr<FileRequest> request_;
  IoResult result_ = 0;
};
WEFT_ON_EACH_BACKEND(FileRequestTest);

TEST_P(FileRequestTest, OpensStatsReadsAndCloses) {
  const size_t baseline = testing::OpenDescriptors();
  const FileHandle file = Open(directory_.Write("file", "0123456789"));
  EXPECT_EQ(fcntl(file.fd, F_GETFD), FD_CLOEXEC);
  request().Stat(file, Record());
  ASSERT_TRUE(Outcome().ok());
  EXPECT_EQ(request().info().size, 10);
  EXPECT_EQ(request().info().type, FileType::kRegular);
  EXPECT_EQ(Read(file, 3, 2), "234");
  EXPECT_EQ(Read(file, 30, 8), "89");
  EXPECT_EQ(Read(file, 30, 99), "");
  EXPECT_EQ(Read(file, 4, kCurrentPosition), "0123");
  EXPECT_EQ(Read(file, 4, kCurrentPosition), "4567");
  Close(file);
  EXPECT_EQ(testing::OpenDescriptors(), baseline);
}

TEST_P(FileRequestTest, BadPathsNameTheirCause) {
  const std::string file = directory_.Write("file", "");
  ASSERT_EQ(symlink(".", (directory_ / "link").c_str()), 0);
  auto error = [&](const std::string& path, OpenOptions options = {}) {
    request().Open(path, options, Record());
    return Outcome().error();
  };
  EXPECT_EQ(error(directory_ / "missing"), ENOENT);
  EXPECT_EQ(error(file + std::string("\0.txt", 5)), EINVAL);
  EXPECT_EQ(error(std::string(5000, 'a')), ENAMETOOLONG);
  EXPECT_EQ(error(directory_ / "link/file", {.no_symlinks = true}), ELOOP);
}

TEST_P(FileRequestTest, CachedReadsSkipThePool) {
  const FileHandle file = Open(directory_.Write("file", "cached"));
  char byte = 0;
  const iovec piece{&byte, 1};
  const bool supported = preadv2(file.fd, &piece, 1, 0, RWF_NOWAIT) == 1;
  const uint64_t before = pool_.stats().fast.started;
  EXPECT_EQ(Read(file, 4096, 0), "cached");
  EXPECT_EQ(pool_.stats().fast.started - before, supported ? 0U : 1U);
  Close(file);
}

TEST_P(FileRequestTest, APartlyCachedReadIsNotShort) {
  const std::string contents = testing::Pattern(size_t{8} << 20);
  const FileHandle file = Open(directory_.Write("file", contents));
  constexpr int64_t kEdge = int64_t{4} << 20;
  ASSERT_EQ(fsync(file.fd), 0);
  ASSERT_EQ(posix_fadvise(file.fd, kEdge, 0, POSIX_FADV_DONTNEED), 0);
  EXPECT_TRUE(Read(file, 200'000, kEdge - 5000) == contents.substr(kEdge - 5000, 200'000));
  Close(file);
}

TEST_P(FileRequestTest, FileSystemsThatRefuseNoWaitReadTheSame) {
  if (access("/dev/shm", W_OK) != 0) GTEST_SKIP() << "no tmpfs";
  const testing::TempDirectory memory("/dev/shm");
  FileHandle file = Open(memory.Write("file", "in memory"));
  EXPECT_EQ(Read(file, 100, 3), "memory");
  Close(file);
  file = Open("/proc/sys/kernel/ostype");
  EXPECT_EQ(Read(file, 100, 0), "Linux\n");
  Close(file);
}

TEST_P(FileRequestTest, AnOpenThatBlocksLeavesTheLoopRunning) {
  const std::string fifo = directory_ / "fifo";
  ASSERT_EQ(mkfifo(fifo.c_str(), 0600), 0);
  int writer = -1;
  Timer timer;
  timer.Start(loop(), absl::Milliseconds(2), [&] {
    EXPECT_TRUE(request().pending());
    writer = open(fifo.c_str(), O_RDWR | O_CLOEXEC);
  });
  Close(Open(fifo));
  close(writer);
}

}  // namespace
}  // namespace weft
