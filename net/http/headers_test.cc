#include "weft/net/http/headers.h"

#include <algorithm>
#include <cstddef>
#include <map>
#include <random>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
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

// The checks and the copying load many bytes at a time, in ways that depend on the length.
TEST(HeadersTest, EveryByteIsCheckedAtEveryPlaceInEveryLength) {
  constexpr std::string_view kInTokens = "!#$%&'*+-.^_`|~";
  for (size_t size = 1; size <= 50; ++size) {
    for (size_t place = 0; place < size; ++place) {
      for (int byte = 0; byte < 256; ++byte) {
        std::string text(size, 'a');
        text[place] = static_cast<char>(byte);
        const bool is_token =
            absl::ascii_isalnum(byte) || absl::StrContains(kInTokens, text[place]);
        const bool is_control = (byte < ' ' && byte != '\t') || byte == 0x7f;
        ASSERT_EQ(IsValid({text, ""}), is_token) << size << " " << place << " " << byte;
        ASSERT_EQ(internal::IsLowerCaseToken(text), is_token && !absl::ascii_isupper(byte));
        ASSERT_EQ(internal::CountControls(text), is_control ? 1 : 0);
      }
      std::string text(size, 'a');
      text[place] = 'b';
      const Headers headers = {{text, text}};
      ASSERT_EQ(headers.text(), absl::StrCat(text, ": ", text, "\r\n"));
    }
  }
  for (const size_t size : {4063, 4064, 4079, 4080, 4096, 100'003})
    EXPECT_EQ(internal::CountControls(std::string(size, '\n')), size);
}

}  // namespace
}  // namespace weft::http
