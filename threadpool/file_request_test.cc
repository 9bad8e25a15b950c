#include "weft/threadpool/file_request.h"

#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <latch>
#include <string>
#include <utility>
#include <vector>

#include "gtest/gtest.h"
#include "weft/loop/io_buffer.h"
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
  EXPECT_EQ(pool_.stats().fast.started - before,
            supported || (file.suits_ring && loop().carries_files()) ? 0U : 1U);
  Close(file);
}

TEST_P(FileRequestTest, TransfersOnADiskUseTheRingIfThereIsOne) {
  const FileHandle file = Open(directory_ / "file", O_RDWR | O_CREAT);
  const std::string contents = testing::Pattern(1 << 20);
  // More than one system call can take.
  std::vector<iovec> pieces;
  for (size_t at = 0; at < contents.size(); at += 256)
    pieces.push_back({const_cast<char*>(&contents[at]), 256});
  const uint64_t before = pool_.stats().fast.started;
  request().WriteVector(file, pieces, 0, Record());
  EXPECT_EQ(*Outcome(), contents.size());
  request().Sync(file, SyncMode::kDataOnly, Record());
  EXPECT_EQ(Outcome().error(), 0);
  EXPECT_TRUE(Read(file, 2 << 20, 0) == contents);
  EXPECT_EQ(pool_.stats().fast.started - before,
            file.storage == Storage::kLocal && GetParam() == BackendKind::kIoUring ? 0U : 3U);
  Close(file);
}

TEST_P(FileRequestTest, AWritePastTheSizeLimitFailsWithoutASignal) {
  auto write_past_limit = [&] {
    rlimit before{};
    getrlimit(RLIMIT_FSIZE, &before);
    const rlimit limit{4096, before.rlim_max};
    setrlimit(RLIMIT_FSIZE, &limit);
    const IoBuffer page(4096, kDirectAlignment);
    for (const int direct : {0, O_DIRECT}) {
      request().Open(directory_ / "file", {.flags = O_WRONLY | O_CREAT | direct}, Record());
      if (!Outcome().ok()) continue;
      request().Write(request().file(), page.view(), 4096, Record());
      if (Outcome().error() != EFBIG) _exit(1);
    }
    setrlimit(RLIMIT_FSIZE, &before);  // TSan flushes the log at exit.
    std::filesystem::remove_all(directory_.path());
    _exit(0);
  };
  EXPECT_EXIT(write_past_limit(), ::testing::ExitedWithCode(0), "");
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
  int reader = -1;
  Timer timer;
  timer.Start(loop(), absl::Milliseconds(2), [&] {
    EXPECT_TRUE(request().pending());
    reader = open(fifo.c_str(), O_RDWR | O_CLOEXEC);
  });
  Close(Open(fifo, O_WRONLY));
  close(reader);
}

TEST_P(FileRequestTest, WritesSyncsAndTruncates) {
  const FileHandle file = Open(directory_ / "file", O_RDWR | O_CREAT);
  request().Write(file, "0123456789", 0, Record());
  EXPECT_EQ(*Outcome(), 10U);
  std::string bytes = testing::Pattern(3000);
  std::vector<iovec> pieces;  // More than one system call takes.
  for (char& byte : bytes) pieces.push_back({&byte, 1});
  request().WriteVector(file, pieces, 2, Record());
  EXPECT_EQ(*Outcome(), 3000U);
  request().Sync(file, SyncMode::kDataOnly, Record());
  EXPECT_TRUE(Outcome().ok());

  bytes.assign(3000, '\0');
  request().ReadVector(file, pieces, 2, Record());
  EXPECT_EQ(*Outcome(), 3000U);
  EXPECT_EQ(bytes, testing::Pattern(3000));
  request().Truncate(file, 2, Record());
  EXPECT_TRUE(Outcome().ok());
  request().SetPermissions(file, 0640, Record());
  EXPECT_TRUE(Outcome().ok());
  request().Stat(directory_ / "file", Symlinks::kFollow, Record());
  ASSERT_TRUE(Outcome().ok());
  EXPECT_EQ(request().info().permissions, 0640U);
  EXPECT_EQ(directory_.Read("file"), "01");
  Close(file);
}

TEST_P(FileRequestTest, AFullDiskAndAFailedSyncAreReported) {
  const FileHandle full = Open("/dev/full", O_WRONLY);
  request().Write(full, "x", kCurrentPosition, Record());
  EXPECT_EQ(Outcome().error(), ENOSPC);
  request().Sync(full, SyncMode::kAll, Record());
  EXPECT_EQ(Outcome().error(), EINVAL);
  Close(full);
}

TEST_P(FileRequestTest, ManagesNamesAndDirectories) {
  auto succeeds = [&] { return Outcome().ok(); };
  request().MakeTemporaryDirectory(directory_ / "tmp-", Record());
  ASSERT_TRUE(succeeds());
  const std::string base = request().text();
  request().MakeDirectory(base + "/b", 0700, Record());
  EXPECT_TRUE(succeeds());
  request().OpenTemporary(base + "/z", Record());
  ASSERT_TRUE(succeeds());
  Close(request().file());
  request().Rename(request().text(), base + "/c", Record());
  EXPECT_TRUE(succeeds());
  request().Symlink("c", base + "/a", Record());
  EXPECT_TRUE(succeeds());
  request().ReadLink(base + "/a", Record());
  EXPECT_TRUE(succeeds());
  EXPECT_EQ(request().text(), "c");
  request().RealPath(base + "/b/../a", Record());
  EXPECT_TRUE(succeeds());
  EXPECT_TRUE(request().text().ends_with("/c"));

  request().ListDirectory(base, Record());
  ASSERT_TRUE(succeeds());
  std::vector<std::pair<std::string, FileType>> listed;
  for (const DirectoryEntry& entry : request().entries())
    listed.emplace_back(entry.name, entry.type);
  EXPECT_EQ(listed, (decltype(listed){{"a", FileType::kSymlink},
                                      {"b", FileType::kDirectory},
                                      {"c", FileType::kRegular}}));

  request().RemoveDirectory(base, Record());
  EXPECT_EQ(Outcome().error(), ENOTEMPTY);
  request().Unlink(base + "/a", Record());
  EXPECT_TRUE(succeeds());
  request().RemoveDirectory(base + "/b", Record());
  EXPECT_TRUE(succeeds());
  EXPECT_FALSE(std::filesystem::exists(base + "/a") || std::filesystem::exists(base + "/b"));
}

TEST_P(FileRequestTest, ReplacesCopiesAndReadsWholeFiles) {
  request().ReplaceFile(directory_ / "a", "contents", Record());
  EXPECT_TRUE(Outcome().ok());
  request().CopyFile(directory_ / "a", directory_ / "b", Record());
  EXPECT_TRUE(Outcome().ok());
  request().ReadFile(directory_ / "b", Record());
  EXPECT_TRUE(Outcome().ok());
  EXPECT_EQ(request().text(), "contents");
}

// As a language binding would: the request lives inside the object that its callback frees.
TEST_P(FileRequestTest, CanBeEmbeddedInAnObjectThatItsCallbackDeletes) {
  struct Binding {
    FileRequest request;
    std::string& out;
  };
  std::string out;
  auto* binding = new Binding{{loop(), pool_}, out};
  binding->request.ReadFile(directory_.Write("file", "embedded"), [binding](IoResult) {
    binding->out = binding->request.text();
    delete binding;
  });
  loop().Run();
  EXPECT_EQ(out, "embedded");
}

TEST_P(FileRequestTest, AStalledDiskHoldsOnlyThePoolAndQueuedRequestsCanBeCancelled) {
  struct Stalled : KernelFileSystem {
    int Unlink(std::string_view) override { return gate.wait(), EIO; }
    std::latch gate{1};
  } disk;
  ThreadPool pool({.max_threads = 2, .files = &disk});
  FileRequest first(loop(), pool), second(loop(), pool), third(loop(), pool);
  std::vector<int> errors;
  auto record = [&errors](IoResult result) { errors.push_back(result.error()); };
  for (FileRequest* each : {&first, &second, &third}) each->Unlink("x", record);
  while (pool.stats().fast.running < 2) loop().RunNoWait();
  for (FileRequest* each : {&first, &third}) each->Cancel();
  RunUntil([&] { return !third.pending(); });
  disk.gate.count_down();
  loop().Run();
  EXPECT_EQ(errors, (std::vector{ECANCELED, EIO, EIO}));
}

}  // namespace
}  // namespace weft
