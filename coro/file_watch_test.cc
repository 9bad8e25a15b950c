#include "weft/coro/file_watch.h"

#include <string>

#include "gtest/gtest.h"
#include "weft/coro/cancel.h"
#include "weft/coro/combine.h"
#include "weft/coro/paths.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/loop/testing/process_state.h"

namespace weft {
namespace {

using testing::ErrnoIn;

WEFT_FIBER_SUITE(FileWatchTest);

WEFT_FIBER_TEST(FileWatchTest, SeesAnAtomicReplace) {
  const testing::TempDirectory directory;
  const std::string path = directory.Write("config", "old");
  EXPECT_EQ(ErrnoIn(FileWatch::Open({directory / "missing"})), ENOENT);
  FileWatch watch = *FileWatch::Open({path});
  {
    const Timeout timeout(absl::Milliseconds(1));
    EXPECT_EQ(ErrnoIn(watch.Next()), ETIMEDOUT);
  }
  const auto results = All([&] { return watch.Next(); }, [&] { return ReplaceFile(path, "new"); });
  EXPECT_EQ(std::get<0>(*results).kind, FileEvent::Kind::kMovedHere);
  EXPECT_EQ(std::get<0>(*results).path, path);
}

}  // namespace
}  // namespace weft
