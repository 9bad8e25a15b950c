#include "weft/net/http/headers.h"

#include <algorithm>
#include <cstddef>
#include <map>
#include <random>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "weft/coro/testing/each_backend.h"

namespace weft::http {
namespace {

TEST(HeadersTest, ComeFromListsAndPairsAndCanBeIterated) {
  const Headers from_map = std::map<std::string, std::string>{{"A", "1"}, {"b", "2, , x"}};
  Headers headers = {{"A", "1"}};
  headers.Add("b", "2, , x");
  EXPECT_EQ(headers.text(), from_map.text());
  std::string seen;
  for (const auto& [name, value] : headers) absl::StrAppend(&seen, name, "=", value, ";");
  EXPECT_EQ(seen, "A=1;b=2, , x;");
  EXPECT_THAT(headers.Tokens("B"), ::testing::ElementsAre("2", "x"));
}

TEST(HeadersTest, AgreeWithAListWhenGivenTheirOwnFields) {
  Headers headers = {{"a", "a value that is too long to be stored inline"}};
  std::vector<std::pair<std::string, std::string>> model = {{"a", std::string(headers[0].value)}};
  std::minstd_rand random(1);
  for (int step = 0; step < 2000; ++step) {
    const std::string name(1, "abcABC"[random() % 6]);
    const std::string_view value = model.empty() ? "new" : headers[random() % model.size()].value;
    const std::string copy(value);
    const size_t action = random() % 4;
    if (action < 2)
      std::erase_if(model,
                    [&](const auto& field) { return absl::EqualsIgnoreCase(field.first, name); });
    if (action > 0) model.emplace_back(name, copy);
    action == 0   ? headers.Remove(name)
    : action == 1 ? headers.Set(name, value)
                  : headers.Add(name, value);
    ASSERT_EQ(headers.text(), Headers(model).text());
  }
}

}  // namespace
}  // namespace weft::http
