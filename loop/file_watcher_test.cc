#include "weft/loop/file_watcher.h"

#include <sys/stat.h>

#include <filesystem>
#include <fstream>
#include <memory>
#include <string>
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

}  // namespace
}  // namespace weft
