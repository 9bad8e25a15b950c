#include "weft/net/http/url.h"

#include <string>

#include "gtest/gtest.h"
#include "weft/net/http/text.h"

namespace weft::http {
namespace {

TEST(PercentEncoding, DecodesEitherCaseAndLeavesPlus) {
  EXPECT_EQ(PercentDecode("/a%20b+c%2f%C3%a9%2541"), "/a b+c/é%41");
}

TEST(PercentEncoding, RefusesBrokenEscapes) {
  for (const char* text : {"%", "a%4", "%4g", "%-1", "%+1", "% 1", "%0x"}) {
    EXPECT_EQ(PercentDecode(text), std::nullopt) << text;
  }
}

TEST(PercentEncoding, RoundTripsEveryByte) {
  std::string all;
  for (int byte = 0; byte < 256; ++byte) all += static_cast<char>(byte);
  EXPECT_EQ(PercentDecode(PercentEncodePath(all)), all);
  EXPECT_EQ(PercentEncodePath("/a b/?\\\r\n"), "/a%20b/%3F%5C%0D%0A");
}

TEST(FormatDate, MatchesTheStandardsExample) {
  EXPECT_EQ(FormatDate(absl::FromUnixSeconds(784111777)), "Sun, 06 Nov 1994 08:49:37 GMT");
}

}  // namespace
}  // namespace weft::http
