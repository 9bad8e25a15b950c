#include "weft/tools/serve/open_files.h"

#include <array>
#include <memory>
#include <utility>

#include "gtest/gtest.h"
#include "weft/coro/cancel.h"
#include "weft/coro/combine.h"
#include "weft/coro/paths.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/loop/testing/process_state.h"

namespace weft::tools {
namespace {

WEFT_TEST(OpenFiles, CancellingOneRequestInASharedReadLeavesTheOthersTheirFile) {
  const testing::TempDirectory root;
  const std::string path = root.Write("file", "contents");
  const FileInfo info = *Stat(path);
  const auto file = std::make_shared<const OpenFile>(
      OpenFile{*File::Open(path), info, Validators(info, absl::Now()), "text/plain"});
  OpenFiles files(root.path());
  files.Add("/file", file);

  // In a turn the first request goes alone, the second leads, and the rest follow.
  for (const size_t cancelled : {1, 2}) {
    std::array<FoundFile, 4> found;
    auto request = [&](size_t i) {
      return [&, i] {
        const Timeout timeout(i == cancelled ? absl::ZeroDuration() : absl::InfiniteDuration());
        found[i] = files.Find("/file", &found[i]);
      };
    };
    EXPECT_OK(Sleep(absl::Milliseconds(1)));
    EXPECT_OK(All(request(0), request(1), request(2), request(3)));
    for (size_t i = 0; i < found.size(); ++i) {
      if (i != cancelled) EXPECT_EQ(found[i].open, file);
      if (found[i].contents) EXPECT_EQ(*found[i].contents, "contents");
    }
  }
}

}  // namespace
}  // namespace weft::tools
