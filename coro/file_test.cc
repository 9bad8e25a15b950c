#include "weft/coro/file.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <new>
#include <string>

#include "absl/strings/match.h"
#include "gtest/gtest.h"
#include "weft/coro/cancel.h"
#include "weft/coro/combine.h"
#include "weft/coro/paths.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/loop/testing/process_state.h"
#include "weft/loop/unique_fd.h"
#include "weft/threadpool/kernel_file_system.h"

namespace weft {
namespace {

using testing::ErrnoIn;

WEFT_FIBER_SUITE(FileTest);

WEFT_FIBER_TEST(FileTest, ReadsInlineAndThroughThePool) {
  const testing::TempDirectory directory;
  const std::string contents = testing::Pattern(1'000'000);
  File file = *File::Open(directory.Write("file", contents));
  EXPECT_EQ(file.Stat()->size, 1'000'000);
  std::string buffer(2'000'000, '\0');
  EXPECT_EQ(*file.Read(std::span(buffer).first(10), 5), 10U);
  EXPECT_EQ(buffer.substr(0, 10), contents.substr(5, 10));
  EXPECT_EQ(*file.Read(buffer, 0), contents.size());
  EXPECT_TRUE(buffer.starts_with(contents));
  EXPECT_OK(file.Close());
  EXPECT_OK(file.Close());
  EXPECT_EQ(ErrnoIn(file.Read(buffer, 0)), EBADF);
}

WEFT_FIBER_TEST(FileTest, ErrorsNameTheCallAndThePath) {
  const absl::Status status = File::Open("/no/such\nfile").status();
  EXPECT_TRUE(absl::IsNotFound(status));
  EXPECT_EQ(ErrnoOf(status), ENOENT);
  EXPECT_EQ(status.message(), "open /no/such\\nfile: No such file or directory");
  const Timeout expired(absl::ZeroDuration());
  EXPECT_EQ(Stat("/").status().message(), "stat /: timed out");
}

WEFT_FIBER_TEST(FileTest, CancellationStopsReadsButNotClose) {
  const testing::TempDirectory directory;
  File file = *File::Open(directory.Write("file", "x"));
  const Timeout expired(absl::ZeroDuration());
  char byte = 0;
  EXPECT_EQ(ErrnoIn(file.Read({&byte, 1}, 0)), ETIMEDOUT);
  EXPECT_OK(file.Close());
}

TEST_P(FileTest, ADroppedFileIsClosedByTheEndOfTheRuntime) {
  const size_t baseline = testing::OpenDescriptors();
  testing::RunInFiber(
      [] {
        for (int i = 0; i < 50; ++i) EXPECT_OK(File::Open("/dev/null"));
      },
      Options());
  EXPECT_EQ(testing::OpenDescriptors(), baseline);
}

WEFT_FIBER_TEST(FileTest, StatAndRealPathKnowAboutLinks) {
  const testing::TempDirectory directory;
  const std::string file = directory.Write("file", "");
  ASSERT_EQ(symlink("file", (directory / "link").c_str()), 0);
  EXPECT_EQ(Stat(directory / "link")->type, FileType::kRegular);
  EXPECT_EQ(Stat(directory / "link", Symlinks::kDoNotFollow)->type, FileType::kSymlink);
  EXPECT_EQ(*RealPath(directory / "./link"), std::filesystem::canonical(file));
}

WEFT_FIBER_TEST(FileTest, WritesAndManagesFiles) {
  const testing::TempDirectory directory;
  const std::string base = *MakeTemporaryDirectory(directory / "tmp-");
  EXPECT_OK(MakeDirectory(base + "/sub"));
  File file = *File::OpenTemporary(base + "/");
  EXPECT_OK(file.Write("hello "));
  EXPECT_OK(file.Write("world, again"));
  EXPECT_OK(file.Write("J", 0));
  EXPECT_OK(file.Truncate(11));
  EXPECT_OK(file.SetPermissions(0644));
  EXPECT_OK(file.Sync());
  EXPECT_OK(file.Close());
  EXPECT_OK(Rename(file.path(), base + "/a"));
  EXPECT_OK(CopyFile(base + "/a", base + "/b"));
  EXPECT_OK(Symlink("a", base + "/link"));
  EXPECT_OK(ReplaceFile(base + "/link", "new"));
  EXPECT_EQ(*ReadLink(base + "/link"), "a");
  EXPECT_EQ(*ReadFile(base + "/a"), "new");
  EXPECT_EQ(*ReadFile(base + "/b"), "Jello world");
  EXPECT_OK(Unlink(base + "/b"));
  EXPECT_OK(RemoveDirectory(base + "/sub"));
  EXPECT_EQ(ListDirectory(base)->size(), 2U);
  EXPECT_EQ(Rename("/no/a", "/no/b").message(), "rename /no/a to /no/b: No such file or directory");
  EXPECT_EQ(File::Open("/dev/full", {.flags = O_WRONLY})->Write("x").message(),
            "write /dev/full: No space left on device");
}

WEFT_FIBER_TEST(FileTest, EveryWaitForAFifoObeysItsTimeout) {
  const testing::TempDirectory directory;
  const std::string fifo = directory / "fifo";
  ASSERT_EQ(mkfifo(fifo.c_str(), 0600), 0);
  auto briefly = [](auto call) {
    const Timeout timeout(absl::Milliseconds(20));
    return ErrnoIn(call());
  };
  EXPECT_EQ(briefly([&] { return ReadFile(fifo); }), ETIMEDOUT);
  EXPECT_EQ(briefly([&] { return File::Open(fifo, {.flags = O_WRONLY}); }), ETIMEDOUT);
  const File reader = *File::Open(fifo);
  std::string buffer(1 << 22, 'x');
  EXPECT_EQ(briefly([&] { return reader.Read(buffer, kCurrentPosition); }), ETIMEDOUT);
  const File writer = *File::Open(fifo, {.flags = O_WRONLY});
  EXPECT_EQ(briefly([&] { return ReadFile(fifo); }), ETIMEDOUT);
  EXPECT_EQ(briefly([&] { return writer.Write(buffer); }), ETIMEDOUT);
}

WEFT_FIBER_TEST(FileTest, ReadFileOfAFifoWaitsForItsWriter) {
  const testing::TempDirectory directory;
  const std::string fifo = directory / "fifo";
  ASSERT_EQ(mkfifo(fifo.c_str(), 0600), 0);
  const std::string contents = testing::Pattern(300'000);
  auto write = [&]() -> absl::Status {
    WEFT_RETURN_IF_ERROR(Sleep(absl::Milliseconds(5)));
    WEFT_ASSIGN_OR_RETURN(File file, File::Open(fifo, {.flags = O_WRONLY}));
    WEFT_RETURN_IF_ERROR(file.Write(contents));
    return file.Close();
  };
  EXPECT_OK(All([&] { EXPECT_TRUE(ReadFile(fifo).value_or("") == contents); }, write));
}

WEFT_FIBER_TEST(FileTest, AWaitForATerminalOrALeaseObeysItsTimeout) {
  const testing::TempDirectory directory;
  const std::string path = directory.Write("file", "x");
  const UniqueFd master(posix_openpt(O_RDWR | O_NOCTTY));
  ASSERT_EQ(unlockpt(master.get()), 0);
  const File terminal = *File::Open(ptsname(master.get()), {.flags = O_RDWR});
  {
    const Timeout timeout(absl::Milliseconds(20));
    EXPECT_EQ(ErrnoIn(terminal.Write(std::string(1 << 22, 'x'))), ETIMEDOUT);
  }
  UniqueFd holder(open(path.c_str(), O_RDWR));
  ASSERT_EQ(fcntl(holder.get(), F_SETSIG, SIGWINCH), 0);  // The default, SIGIO, is fatal.
  if (fcntl(holder.get(), F_SETLEASE, F_WRLCK) != 0)
    GTEST_SKIP() << "the file system has no leases";
  {
    const Timeout timeout(absl::Milliseconds(20));
    EXPECT_EQ(ErrnoIn(ReadFile(path)), ETIMEDOUT);
  }
  EXPECT_OK(
      All([&] { EXPECT_EQ(ReadFile(path).value_or(""), "x"); }, [&] { holder = UniqueFd(); }));
}

WEFT_FIBER_TEST(FileTest, ADeviceIsNotTakenForMemory) {
  EXPECT_NE(File::Open("/dev/zero")->handle().storage, Storage::kMemory);
  EXPECT_EQ(File::Open("/proc/self/status")->handle().storage, Storage::kUnknown);
}

TEST_P(FileTest, AFullPoolIsToldFromAFileThatWouldBlock) {
  const testing::TempDirectory directory;
  const std::string fifo = directory / "fifo";
  ASSERT_EQ(mkfifo(fifo.c_str(), 0600), 0);
  auto would_block = [&] {
    char byte = 0;
    const absl::Status status = File::Open(fifo, {.flags = O_RDWR | O_NONBLOCK})
                                    ->Read({&byte, 1}, kCurrentPosition)
                                    .status();
    EXPECT_EQ(ErrnoOf(status), EAGAIN);
    EXPECT_FALSE(absl::IsResourceExhausted(status));
  };
  testing::RunInFiber(would_block, Options());
  auto refused = [] {
    const absl::Status status = Stat("/").status();
    EXPECT_TRUE(absl::IsResourceExhausted(status));
    EXPECT_EQ(status.message(), "stat /: the thread pool is overloaded");
  };
  testing::RunInFiber(refused, Options({.loops = 1, .pool = {.max_queued = 0}}));
}

TEST_P(FileTest, WhatACallThrowsOnThePoolReachesTheFiber) {
  struct Huge : KernelFileSystem {
    Result<std::vector<DirectoryEntry>> ListDirectory(std::string_view) override {
      throw std::bad_alloc();
    }
  } files;
  testing::RunInFiber([] { EXPECT_THROW(ListDirectory("/").IgnoreError(), std::bad_alloc); },
                      Options({.loops = 1, .pool = {.files = &files}}));
}

WEFT_FIBER_TEST(FileTest, ALockKeepsOthersOutUntilItsFileIsUnlockedClosedOrDropped) {
  const testing::TempDirectory directory;
  const std::string path = directory.Write("lock", "");
  const File other = *File::Open(path);
  for (const int ending : {0, 1, 2}) {
    File holder = *File::Open(path);
    EXPECT_OK(holder.Lock());
    EXPECT_TRUE(absl::IsUnavailable(other.TryLock(LockMode::kShared)));
    {
      const Timeout timeout(absl::Milliseconds(5));
      EXPECT_EQ(ErrnoIn(other.Lock()), ETIMEDOUT);
      if (ending == 0) EXPECT_OK(holder.Unlock());
      if (ending == 1) EXPECT_OK(holder.Close());
      if (ending == 2) holder = File();
    }
    EXPECT_OK(other.TryLock(LockMode::kShared));
    const File waiter = *File::Open(path);
    EXPECT_OK(waiter.TryLock(LockMode::kShared));
    EXPECT_OK(All([&] { return waiter.Lock(); }, [&] { return other.Unlock(); }));
  }
}

WEFT_FIBER_TEST(FileTest, AllocatesAndSyncsADirectory) {
  const testing::TempDirectory directory;
  const File file = *File::Open(directory / "log", {.flags = O_RDWR | O_CREAT});
  EXPECT_OK(file.Allocate(0, 1 << 20, Growth::kKeepSize));
  EXPECT_EQ(file.Stat()->size, 0);
  EXPECT_OK(file.Allocate(1000, 24));
  EXPECT_EQ(ReadFile(file.path()).value(), std::string(1024, '\0'));
  EXPECT_OK(SyncDirectory(directory.path()));
  EXPECT_EQ(ErrnoIn(SyncDirectory(file.path())), ENOTDIR);
}

WEFT_FIBER_TEST(FileTest, AStreamedReplacementIsAllOrNothing) {
  const testing::TempDirectory directory;
  const std::string path = directory.Write("file", "old");
  const size_t baseline = testing::OpenDescriptors();
  auto replace = [&](auto then) {
    return ReplaceFile(path, [&](const File& file) -> absl::Status {
      WEFT_RETURN_IF_ERROR(file.Write("new "));
      EXPECT_EQ(directory.Read("file"), "old");
      return then(file);
    });
  };
  EXPECT_TRUE(absl::IsAborted(replace([](const File&) { return absl::AbortedError("no"); })));
  EXPECT_THROW(replace([](const File&) -> absl::Status { throw std::bad_alloc(); }).IgnoreError(),
               std::bad_alloc);
  {
    const CancelHandle handle;
    const CancelOn block(handle);
    EXPECT_TRUE(
        absl::IsCancelled(replace([&](const File&) { return handle.Cancel(), absl::OkStatus(); })));
  }
  EXPECT_OK(replace([](const File& file) {
    return file.SetPermissions(0600).ok() ? file.Write("text") : absl::InternalError("chmod");
  }));
  EXPECT_EQ(Stat(path)->permissions, 0600U);
  EXPECT_EQ(directory.Read("file"), "new text");
  EXPECT_EQ(ListDirectory(directory.path())->size(), 1U);
  EXPECT_EQ(testing::OpenDescriptors(), baseline);
}

WEFT_FIBER_TEST(FileTest, DirectIoReadsToAnUnalignedEndAndExplainsMisalignment) {
  const testing::TempDirectory directory;
  const std::string contents = testing::Pattern(5000);
  const absl::StatusOr<File> file =
      File::Open(directory.Write("file", contents), {.flags = O_RDWR | O_DIRECT});
  if (!file.ok() || file->handle().storage == Storage::kMemory)
    GTEST_SKIP() << "the file system has no direct I/O";
  const IoBuffer buffer(size_t{4} << 20, kDirectAlignment);
  EXPECT_EQ(file->Read(buffer.span(), 0).value(), 5000U);
  EXPECT_TRUE(buffer.view().starts_with(contents));
  EXPECT_OK(file->Write(buffer.view().substr(0, 4096), 4096));
  EXPECT_TRUE(directory.Read("file") == contents.substr(0, 4096) + contents.substr(0, 4096));
  // Some file systems fall back to the cache instead.
  const absl::Status odd = file->Write(buffer.view().substr(0, 100), 0);
  EXPECT_TRUE(odd.ok() || absl::StrContains(odd.message(), "kDirectAlignment")) << odd;
}

// Each record is whole, and there exactly if its write succeeded.
WEFT_FIBER_TEST(FileTest, WritesFromManyFibersNeverOverlapAndCancellingTellsTheTruth) {
  const testing::TempDirectory directory;
  for (const int flags : {O_APPEND, 0}) {
    const File file =
        *File::Open(directory / "log", {.flags = O_WRONLY | O_CREAT | O_TRUNC | flags});
    std::array<std::atomic<size_t>, 26> written{};
    EXPECT_OK(WithScope([&](Scope& scope) {
      for (size_t i = 0; i < written.size(); ++i) {
        EXPECT_OK(scope.Spawn({.loop = i % 2}, [&, i] {
          for (int round = 0; round < 30; ++round) {
            const Timeout timeout(round % 3 == 0 ? absl::InfiniteDuration()
                                                 : absl::Microseconds(10 * round));
            const absl::Status status = file.Write(std::string(3000, static_cast<char>('a' + i)));
            if (status.ok()) written[i] += 3000;
            if (round % 5 == 0) file.Sync().IgnoreError();
            EXPECT_TRUE(status.ok() || absl::IsDeadlineExceeded(status)) << status;
          }
        }));
      }
    }));
    const std::string log = directory.Read("log");
    for (size_t i = 0; i < written.size(); ++i)
      EXPECT_EQ(static_cast<size_t>(std::ranges::count(log, 'a' + i)), written[i]);
    for (size_t at = 0; at < log.size(); at += 3000) ASSERT_EQ(log[at], log[at + 2999]);
  }
}

}  // namespace
}  // namespace weft
