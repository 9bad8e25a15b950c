#include "weft/threadpool/file_steps.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "gtest/gtest.h"
#include "weft/loop/testing/backends.h"
#include "weft/loop/testing/process_state.h"
#include "weft/threadpool/kernel_file_system.h"

namespace weft::blocking {
namespace {

// Records the calls that change things, fails the chosen one, and moves few bytes at a time.
class FaultyDisk : public KernelFileSystem {
 public:
  IoResult Read(FileHandle file, absl::Span<const iovec> into, int64_t offset) override {
    return KernelFileSystem::Read(file, {Shorten(into)}, offset);
  }
  IoResult Write(FileHandle file, absl::Span<const iovec> from, int64_t offset) override {
    if (Fails("write")) return Errno{ENOSPC};
    return KernelFileSystem::Write(file, {Shorten(from)}, offset);
  }
  int Sync(FileHandle file, SyncMode mode) override {
    const bool directory = KernelFileSystem::Stat(file)->type == FileType::kDirectory;
    return Fails(directory ? "sync directory" : "sync") ? EIO : KernelFileSystem::Sync(file, mode);
  }
  int Close(FileHandle file) override {
    const bool written = (fcntl(file.fd, F_GETFL) & O_ACCMODE) != O_RDONLY;
    KernelFileSystem::Close(file);
    return written && Fails("close") ? EDQUOT : 0;
  }
  int Rename(std::string_view from, std::string_view to) override {
    return Fails("rename") ? EROFS : KernelFileSystem::Rename(from, to);
  }

  Result<FileHandle> OpenUnnamed(std::string_view path, mode_t mode) override {
    return unnamed ? KernelFileSystem::OpenUnnamed(path, mode) : Errno{ENOTSUP};
  }
  int Link(FileHandle file, std::string_view path) override {
    return Fails("link") ? EMLINK : KernelFileSystem::Link(file, path);
  }

  bool unnamed = false;
  std::vector<std::string> calls;
  size_t failing_call = -1;

 private:
  static iovec Shorten(absl::Span<const iovec> pieces) {
    return {pieces[0].iov_base, std::min<size_t>(pieces[0].iov_len, 3)};
  }
  bool Fails(const char* call) {
    calls.emplace_back(call);
    return calls.size() - 1 == failing_call;
  }
};

class FileStepsTest : public ::testing::Test {
 protected:
  size_t Entries() { return files_.ListDirectory(directory_.path())->size(); }
  mode_t Permissions(const std::string& name) {
    return files_.Stat(directory_ / name, Symlinks::kFollow)->permissions;
  }

  FileSystem& files_ = FileSystem::Kernel();
  const testing::TempDirectory directory_;
};

TEST_F(FileStepsTest, ShortTransfersAreCompleted) {
  FaultyDisk disk;
  const FileHandle file = *disk.Open(directory_ / "file", {.flags = O_RDWR | O_CREAT});
  std::string first = "01234", empty, second = "56789ab";
  const std::vector<iovec> pieces = {{first.data(), 5}, {empty.data(), 0}, {second.data(), 7}};
  EXPECT_EQ(*WriteFully(disk, file, pieces, 1), 12U);
  EXPECT_EQ(*ReadFully(disk, file, pieces, 3), 10U);
  EXPECT_EQ(first + second, "23456789abab");
  disk.Close(file);
}

TEST_F(FileStepsTest, ReplaceSyncsTheFileThenRenamesThenSyncsTheDirectory) {
  FaultyDisk disk;
  EXPECT_EQ(ReplaceFile(disk, directory_ / "file", "new!"), 0);
  EXPECT_EQ(disk.calls, (std::vector<std::string>{"write", "write", "sync", "close", "rename",
                                                  "sync directory"}));
}

TEST_F(FileStepsTest, AFailureAtAnyStepIsReportedAndLeavesAWholeFile) {
  const size_t baseline = testing::OpenDescriptors();
  const std::string source = directory_.Write("source", "new!");
  const std::map<std::string, int> errors = {{"write", ENOSPC}, {"sync", EIO},
                                             {"close", EDQUOT}, {"link", EMLINK},
                                             {"rename", EROFS}, {"sync directory", EIO}};
  for (const int variant : {0, 1, 2, 3}) {
    for (size_t step = 0;; ++step) {
      FaultyDisk disk;
      disk.unnamed = variant >= 2;
      disk.failing_call = step;
      const std::string path = directory_.Write("file", "old");
      const int error =
          variant % 2 == 1 ? CopyFile(disk, source, path) : ReplaceFile(disk, path, "new!");
      const bool failed = step < disk.calls.size();
      EXPECT_EQ(error, failed ? errors.at(disk.calls[step]) : 0);
      disk.calls.resize(step);
      EXPECT_EQ(directory_.Read("file"),
                std::ranges::count(disk.calls, "rename") > 0 ? "new!" : "old");
      EXPECT_EQ(Entries(), 2U);
      if (!failed) break;
    }
  }
  EXPECT_EQ(testing::OpenDescriptors(), baseline);
}

TEST_F(FileStepsTest, AStoppedJobChangesNothing) {
  const std::string path = directory_.Write("file", "old");
  const std::stop_source stop;
  std::stop_source(stop).request_stop();
  EXPECT_EQ(ReplaceFile(files_, path, "new", stop.get_token()), ECANCELED);
  EXPECT_EQ(CopyFile(files_, path, directory_ / "copy", stop.get_token()), ECANCELED);
  EXPECT_EQ(ReadFile(files_, path, 100, stop.get_token()).error(), ECANCELED);
  EXPECT_EQ(directory_.Read("file"), "old");
  EXPECT_EQ(Entries(), 1U);
}

TEST_F(FileStepsTest, ReplaceKeepsPermissionsAndLinks) {
  ASSERT_EQ(chmod(directory_.Write("sub/file", "old").c_str(), 0640), 0);
  std::filesystem::create_symlink("sub/file", directory_ / "link");
  std::filesystem::create_symlink("sub/new", directory_ / "dangling");
  EXPECT_EQ(ReplaceFile(files_, directory_ / "link", "a"), 0);
  EXPECT_EQ(ReplaceFile(files_, directory_ / "dangling", ""), 0);
  EXPECT_EQ(directory_.Read("sub/file"), "a");
  EXPECT_EQ(Permissions("sub/file"), 0640U);
  EXPECT_TRUE(std::filesystem::is_regular_file(directory_ / "sub/new"));
  EXPECT_EQ(ReplaceFile(files_, directory_ / std::string(255, 'n'), "longest name"), 0);
}

TEST_F(FileStepsTest, OnlyRegularFilesAreReplacedOrCopied) {
  const std::string fifo = directory_ / "fifo";
  ASSERT_EQ(mkfifo(fifo.c_str(), 0600), 0);
  EXPECT_EQ(ReplaceFile(files_, fifo, "x"), EINVAL);
  EXPECT_EQ(CopyFile(files_, fifo, directory_ / "copy"), EINVAL);
  EXPECT_EQ(ReplaceFile(files_, directory_.path(), "x"), EISDIR);
  EXPECT_EQ(ReplaceFile(files_, directory_ / "missing/file", "x"), ENOENT);
  EXPECT_EQ(ReplaceFile(files_, "", "x"), ENOENT);
  EXPECT_EQ(Entries(), 1U);
}

TEST_F(FileStepsTest, CopyKeepsEveryByteEvenOntoItself) {
  const std::string contents = testing::Pattern(2'500'000);
  const std::string path = directory_.Write("file", contents);
  ASSERT_EQ(chmod(path.c_str(), 0700), 0);
  EXPECT_EQ(CopyFile(files_, path, path), 0);
  EXPECT_EQ(CopyFile(files_, path, directory_ / "copy"), 0);
  EXPECT_TRUE(*ReadFile(files_, directory_ / "copy", contents.size()) == contents);
  EXPECT_EQ(Permissions("copy"), 0700U);
}

TEST_F(FileStepsTest, ReadFileNeedsNoSizeAndHasALimit) {
  EXPECT_EQ(*ReadFile(files_, "/proc/sys/kernel/ostype", 100), "Linux\n");
  EXPECT_EQ(*ReadFile(files_, directory_.Write("empty", ""), 0), "");
  EXPECT_EQ(ReadFile(files_, directory_.Write("file", "12345"), 4).error(), EFBIG);
  EXPECT_EQ(ReadFile(files_, "/dev/zero", 100'000).error(), EFBIG);
  EXPECT_EQ(ReadFile(files_, directory_.path(), 4).error(), EISDIR);
}

TEST_F(FileStepsTest, TemporariesArePrivateAndNeverReuseAName) {
  struct Unlucky : KernelFileSystem {
    uint64_t Random() override { return draws++ / 3 << 16; }
    uint64_t draws = 0;
  } disk;
  std::string first, second;
  disk.Close(*OpenTemporary(disk, directory_ / "t", first));
  EXPECT_EQ(MakeTemporaryDirectory(disk, directory_ / "t", second), 0);
  EXPECT_EQ(Permissions("t000000000000"), 0600U);
  EXPECT_EQ(Permissions("t000000000001"), 0700U);
}

}  // namespace
}  // namespace weft::blocking
