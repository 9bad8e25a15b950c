#include "weft/loop/support/read_to_end.h"

#include <cerrno>
#include <random>
#include <string>
#include <string_view>

#include "gtest/gtest.h"
#include "weft/loop/result.h"

namespace weft {
namespace {

TEST(ReadToEndTest, GivesEverythingUpToTheLimitHoweverItIsCut) {
  std::minstd_rand random(1);
  for (int round = 0; round < 300; ++round) {
    std::string source(random() % (round % 10 == 0 ? 200'000 : 3000), '\0');
    for (char& byte : source) byte = static_cast<char>(random());
    const size_t limit = source.size() + random() % 3 - (source.empty() ? 0 : 1);
    std::string_view left = source;
    std::string all;
    const IoResult more =
        support::ReadToEnd(all, random() % 5000, limit, [&](std::span<char> into) {
          const size_t size = left.copy(into.data(), 1 + random() % into.size());
          left.remove_prefix(size);
          return IoResult(size);
        });
    EXPECT_EQ(*more > 0, source.size() > limit);
    EXPECT_TRUE(all == source);
  }
}

TEST(ReadToEndTest, StopsAtAnErrorAndSoonAfterTheLimit) {
  std::string all;
  EXPECT_EQ(support::ReadToEnd(all, 0, 10, [](auto) { return IoResult(Errno{EIO}); }).error(), EIO);
  EXPECT_EQ(all, "");
  EXPECT_GT(*support::ReadToEnd(all, 0, 100'000, [](auto into) { return IoResult(into.size()); }),
            0U);
  EXPECT_LE(all.size(), 100'000U + 65536);
}

}  // namespace
}  // namespace weft
