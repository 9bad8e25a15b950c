#include "weft/loop/file_watcher.h"

#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include <filesystem>
#include <fstream>
#include <memory>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "gtest/gtest.h"
#include "weft/loop/testing/backends.h"
#include "weft/loop/testing/process_state.h"

namespace weft {
namespace {

using Kind = FileEvent::Kind;
using Seen = std::vector<std::pair<Kind, std::string>>;
namespace fs = std::filesystem;

class FileWatcherTest : public testing::LoopTest {
 protected:
  void Watch(const std::string& path) {
    ASSERT_EQ(events_.Add(path), 0);
    watcher_.Start(loop(), events_, [this](const Result<FileEvent>& event) {
      seen_.emplace_back(event->kind, event->path);
    });
    Settle();
  }
  Seen Take() {
    Settle();
    return std::exchange(seen_, {});
  }

  const testing::TempDirectory directory_;
  FileEvents events_ = *FileEvents::Open(Host::Kernel());
  FileWatcher watcher_;
  Seen seen_;
};
WEFT_ON_EACH_BACKEND(FileWatcherTest);

TEST_P(FileWatcherTest, ReportsADirectorysEntries) {
  Watch(directory_.path());
  Watch(directory_.path());
  const std::string a = directory_.Write("a", "x"), b = directory_ / "b";
  ASSERT_EQ(chmod(a.c_str(), 0600), 0);
  fs::rename(a, b);
  fs::remove(b);
  EXPECT_EQ(Take(), (Seen{{Kind::kCreated, a},
                          {Kind::kModified, a},
                          {Kind::kAttributesChanged, a},
                          {Kind::kMovedAway, a},
                          {Kind::kMovedHere, b},
                          {Kind::kRemoved, b}}));
  events_.Remove(directory_.path());
  directory_.Write("c", "x");
  EXPECT_EQ(Take(), Seen{});
}

TEST_P(FileWatcherTest, FollowsAFileThatIsReplaced) {
  const std::string file = directory_.Write("file", "");
  Watch(file);
  fs::rename(directory_.Write("other", "x"), file);
  std::ofstream(file, std::ios::app) << "more";
  EXPECT_EQ(Take(), (Seen{{Kind::kMovedHere, file}, {Kind::kModified, file}}));
  EXPECT_EQ(events_.Add(directory_ / "missing"), ENOENT);
}

TEST_P(FileWatcherTest, SeesBothALinkAndItsTarget) {
  const std::string link = directory_ / "link";
  fs::create_symlink(directory_.Write("sub/target", ""), link);
  Watch(link);
  std::ofstream(link, std::ios::app) << "more";
  fs::remove(link);
  EXPECT_EQ(Take(), (Seen{{Kind::kModified, link}, {Kind::kRemoved, link}}));
}

TEST_P(FileWatcherTest, SaysWhenAWatchEnds) {
  const std::string removed = directory_ / "removed", moved = directory_ / "moved";
  for (const std::string& path : {removed, moved}) fs::create_directory(path), Watch(path);
  fs::remove(removed);
  fs::rename(moved, directory_ / "elsewhere");
  directory_.Write("elsewhere/file", "x");
  EXPECT_EQ(Take(), (Seen{{Kind::kWatchEnded, removed}, {Kind::kWatchEnded, moved}}));
}

TEST_P(FileWatcherTest, ReportsOverflowAndGoesOn) {
  size_t limit = 0;
  std::ifstream("/proc/sys/fs/inotify/max_queued_events") >> limit;
  if (limit > 2'000'000) GTEST_SKIP() << "the kernel's queue is too long to fill";
  const std::string files[] = {directory_.Write("a", ""), directory_.Write("b", "")};
  Watch(directory_.path());
  for (size_t i = 0; i <= limit; ++i) ASSERT_EQ(chmod(files[i % 2].c_str(), 0600), 0);
  RunUntil([&] { return !seen_.empty() && seen_.back().first == Kind::kOverflow; });
  Take();
  fs::remove(files[0]);
  EXPECT_EQ(Take(), (Seen{{Kind::kRemoved, files[0]}}));
}

TEST_P(FileWatcherTest, ItsCallbackMayDestroyItAndLosesNoEvent) {
  ASSERT_EQ(events_.Add(directory_.path()), 0);
  auto brief = std::make_unique<FileWatcher>();
  brief->Start(loop(), events_, [&](const Result<FileEvent>&) { brief.reset(); });
  const std::string file = directory_.Write("file", "x");
  loop().Run();
  Watch(directory_.path());
  EXPECT_EQ(Take(), (Seen{{Kind::kModified, file}}));
}

TEST_P(FileWatcherTest, FollowsEachSwapOfALinkInTheMiddle) {
  auto publish = [&](int n) {
    const std::string version = "..v" + std::to_string(n);
    directory_.Write(version + "/conf", "x");
    fs::create_symlink(version, directory_ / "..next");
    fs::rename(directory_ / "..next", directory_ / "..data");
    fs::remove_all(directory_ / ("..v" + std::to_string(n - 1)));
  };
  publish(0);
  fs::create_symlink("..data/conf", directory_ / "conf");
  const std::string paths[] = {directory_ / "conf", directory_ / "..data/conf",
                               directory_ / "..data"};
  int version = 0;
  for (const std::string& path : paths) {
    Watch(path);
    for (int round = 0; round < 3; ++round) {
      publish(++version);
      EXPECT_EQ(Take(), (Seen{{Kind::kMovedHere, path}}));
      std::ofstream(paths[0], std::ios::app) << "more";
      EXPECT_EQ(Take(), (Seen{{Kind::kModified, path == paths[2] ? paths[1] : path}}));
    }
    events_.Remove(path);
  }
  std::ifstream watches("/proc/self/fdinfo/" + std::to_string(events_.fd()));
  for (std::string line; std::getline(watches, line);) EXPECT_FALSE(line.starts_with("inotify"));
}

TEST_P(FileWatcherTest, WaitsWhileALinkLeadsNowhere) {
  const std::string path = directory_ / "current/conf";
  directory_.Write("release/conf", "x");
  fs::create_symlink("release", directory_ / "current");
  Watch(path);
  fs::remove(directory_ / "current");
  EXPECT_EQ(Take(), (Seen{{Kind::kRemoved, path}}));
  fs::create_symlink("current", directory_ / "current");
  EXPECT_EQ(Take(), Seen{});
  fs::remove(directory_ / "current");
  fs::create_symlink("release", directory_ / "current");
  EXPECT_EQ(Take(), (Seen{{Kind::kCreated, path}}));
  fs::rename(directory_ / "release", directory_ / "old");
  EXPECT_EQ(Take(), (Seen{{Kind::kMovedAway, path}}));
  fs::rename(directory_ / "old", directory_ / "release");
  EXPECT_EQ(Take(), (Seen{{Kind::kMovedHere, path}}));
}

TEST_P(FileWatcherTest, OutlastsTheRemovalOfWhatALinkLeadsTo) {
  const std::string path = directory_ / "current/etc/conf";
  directory_.Write("release/etc/conf", "x");
  fs::create_symlink("release", directory_ / "current");
  Watch(path);
  for (const bool in_use : {false, true}) {
    std::ifstream reader;
    if (in_use) reader.open(path);
    for (const char* name : {"release/etc", "release"}) fs::remove_all(directory_ / name), Take();
    directory_.Write("release/etc/conf", "x");
    EXPECT_EQ(Take(), (Seen{{Kind::kCreated, path}}));
  }
}

TEST_P(FileWatcherTest, ARelativePathKeepsItsMeaning) {
  const fs::path before = fs::current_path();
  directory_.Write("a/b/file", "");
  fs::current_path(directory_ / "a/b");
  Watch("file");
  fs::rename(directory_ / "a", directory_ / "c");
  fs::rename(directory_.Write("new", ""), "file");
  EXPECT_EQ(Take(), (Seen{{Kind::kMovedHere, "file"}}));
  Watch("file");
  fs::current_path(before);
  fs::rename(directory_.Write("new", ""), directory_ / "c/b/file");
  directory_.Write("c/b/file", "");
  EXPECT_EQ(Take(), (Seen{{Kind::kMovedHere, "file"}, {Kind::kModified, "file"}}));
}

TEST_P(FileWatcherTest, EndsWhenADirectoryFurtherUpIsMoved) {
  const std::string path = directory_.Write("a/b/file", "");
  Watch(path);
  directory_.Write("a/neighbour", "x");
  fs::rename(directory_ / "a", directory_ / "c");
  EXPECT_EQ(Take(), (Seen{{Kind::kWatchEnded, path}}));
}

TEST_P(FileWatcherTest, SeesWritesFromTheOtherSideOfAMount) {
  const std::string host = directory_.Write("host/conf", ""),
                    guest = directory_.Write("guest/conf", "");
  bool mounted = false;
  int error = -1;
  std::thread([&] {  // The mount ends with this thread.
    mounted = unshare(CLONE_NEWNS) == 0 &&
              mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0 &&
              mount(host.c_str(), guest.c_str(), nullptr, MS_BIND, nullptr) == 0;
    error = events_.Add(guest);
  })
      .join();
  if (!mounted) GTEST_SKIP() << "this user may not mount";
  ASSERT_EQ(error, 0);
  Watch(directory_.Write("unrelated", ""));
  std::ofstream(host, std::ios::app) << "more";
  EXPECT_EQ(Take(), (Seen{{Kind::kModified, guest}}));
}

}  // namespace
}  // namespace weft
