// The same random calls on a simulated disk and a real one must give the same results.

#include <algorithm>
#include <array>
#include <cstddef>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "gtest/gtest.h"
#include "weft/coro/file.h"
#include "weft/coro/paths.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/loop/testing/process_state.h"
#include "weft/net/sim/simulation.h"

namespace weft::sim {
namespace {

// Returns a line for each call.
std::vector<std::string> MakeCalls(const std::string& root, unsigned seed) {
  std::mt19937 random(seed);
  auto below = [&](size_t bound) { return random() % bound; };
  auto name = [&] {
    constexpr const char* kNames[] = {"a",   "b",   "c",      "a",   "b",    "a/a",
                                      "a/b", "b/a", "a/../b", "./c", "a/a/c"};
    return std::string(kNames[below(std::size(kNames))]);
  };
  std::array<File, 3> files;
  std::vector<std::string> lines;
  for (int step = 0; step < 150; ++step) {
    const std::string path = absl::StrCat(root, "/", name());
    const std::string other = name();
    File& file = files[below(files.size())];
    const auto size = static_cast<int64_t>(below(2) == 0 ? below(10) : below(9000));
    const auto offset = below(3) == 0 ? kCurrentPosition : static_cast<int64_t>(below(9000));
    const size_t kind = below(20);
    std::string& line = lines.emplace_back(
        absl::StrCat("call ", kind, " on ", path.substr(root.size()), ", ", other, ": "));
    auto tell = [&](const auto& result) {
      absl::StrAppend(&line, testing::ErrnoIn(result), " ");
      return result.ok();
    };
    if (kind < 4) {
      constexpr int kFlags[] = {O_RDONLY,
                                O_RDWR,
                                O_RDWR | O_CREAT,
                                O_RDWR | O_CREAT | O_APPEND,
                                O_WRONLY | O_CREAT | O_TRUNC,
                                O_RDWR | O_CREAT | O_EXCL,
                                O_RDWR | O_NOFOLLOW};
      absl::StatusOr<File> opened = File::Open(path, {.flags = kFlags[below(std::size(kFlags))]});
      // A directory's size and position are each file system's own.
      if (tell(opened) && opened->Stat()->type == FileType::kRegular) file = *std::move(opened);
    } else if (kind < 7) {
      tell(file.Write(std::string(size, static_cast<char>('a' + step % 26)), offset));
    } else if (kind < 9) {
      std::string bytes(size, '?');
      if (const auto read = file.Read(bytes, offset); tell(read)) line += bytes.substr(0, *read);
    } else if (kind == 9) {
      tell(below(2) == 0 ? file.Truncate(size)
                         : file.Allocate(std::max<int64_t>(offset, 0), size + 1,
                                         static_cast<Growth>(below(2))));
    } else if (kind == 10) {
      tell(file.TryLock(static_cast<LockMode>(below(3))));
    } else if (kind == 11) {
      tell(MakeDirectory(path));
    } else if (kind == 12) {
      tell(below(2) == 0 ? Unlink(path) : RemoveDirectory(path));
    } else if (kind < 15) {
      tell(Rename(path, absl::StrCat(root, "/", other)));
    } else if (kind == 15) {
      tell(below(2) == 0 ? Symlink(other, path) : ReplaceFile(path, other));
    } else if (kind == 16) {
      if (const auto bytes = ReadFile(path); tell(bytes)) line += *bytes;
    } else if (kind == 17) {
      if (const auto info = Stat(path, Symlinks::kDoNotFollow); tell(info))
        absl::StrAppend(&line, static_cast<int>(info->type), " ",
                        info->type == FileType::kDirectory ? 0 : info->size);
    } else if (kind == 18) {
      if (const auto real = RealPath(path); tell(real))
        line += real->substr(RealPath(root)->size());
    } else if (const auto entries = ListDirectory(path + "/.."); tell(entries)) {
      for (const DirectoryEntry& entry : *entries)
        absl::StrAppend(&line, entry.name, static_cast<int>(entry.type));
    }
  }
  return lines;
}

WEFT_FIBER_SUITE(DiskConformance);

TEST_P(DiskConformance, RandomCallsGiveWhatTheKernelDoes) {
  for (unsigned seed = 1; seed <= (testing::kSanitized ? 10 : 100); ++seed) {
    const testing::TempDirectory directory;
    std::vector<std::string> simulated;
    std::vector<std::string> real;
    ASSERT_OK(Simulation(seed).Run(
        [&] { return simulated = MakeCalls(directory.path(), seed), absl::OkStatus(); }));
    testing::RunInFiber([&] { real = MakeCalls(directory.path(), seed); }, Options({.loops = 1}));
    for (size_t i = 0; i < real.size(); ++i)
      ASSERT_EQ(simulated[i], real[i]) << "seed " << seed << ", step " << i;
  }
}

}  // namespace
}  // namespace weft::sim
