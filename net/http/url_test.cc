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

TEST(ParseDate, TakesAllThreeForms) {
  for (const char* text : {"Sun, 06 Nov 1994 08:49:37 GMT", "Sunday, 06-Nov-94 08:49:37 GMT",
                           "Sun Nov  6 08:49:37 1994"}) {
    EXPECT_EQ(ParseDate(text), absl::FromUnixSeconds(784111777)) << text;
  }
  for (const char* text :
       {"", "yesterday", "Sun, 31 Nov 1994 08:49:37 GMT", "Sun, 06 ovD 1994 08:49:37 GMT"}) {
    EXPECT_EQ(ParseDate(text), std::nullopt) << text;
  }
}

TEST(Url, ParsesUsualSpellingsAndRefusesTheRest) {
  auto parsed = [](const char* text) {
    const absl::StatusOr<Url> url = Url::Parse(text);
    return url.ok() ? url->Origin() + url->target : "refused";
  };
  EXPECT_EQ(parsed("HTTPS://Example.test:443"), "https://example.test/");
  EXPECT_EQ(parsed("http://[::1]:81?a=b/c#d"), "http://[::1]:81/?a=b/c");
  EXPECT_EQ(parsed("http://h/a b/é%20"), "http://h/a%20b/%C3%A9%20");
  for (const char* text :
       {"h/path", "ftp://h/", "http:///", "http://u:p@h/", "http://h:x/", "http://h/\r\nX: y"}) {
    EXPECT_EQ(parsed(text), "refused") << text;
  }
  EXPECT_EQ(QueryParameter("a=1&b+c=x%26y+z&b+c=2&d", "b c"), "x&y z");
  EXPECT_EQ(QueryParameter("a=1&d", "d"), "");
  EXPECT_EQ(QueryParameter("a=1", "b"), std::nullopt);
}

}  // namespace
}  // namespace weft::http
