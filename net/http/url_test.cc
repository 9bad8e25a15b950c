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

TEST(UrlTest, ResolvesReferences) {
  const Url base = *Url::Parse("https://h:1/a/b?q");
  for (const auto& [reference, target] : {std::pair{"c", "/a/c"},
                                          {"../../c?x=/../#f", "/c?x=/../"},
                                          {"/c/./d/..", "/c/"},
                                          {"?r", "/a/b?r"},
                                          {"", "/a/b?q"},
                                          {".", "/a/"},
                                          {"c d", "/a/c%20d"}}) {
    EXPECT_EQ(base.Resolve(reference)->ToString(), std::string("https://h:1") + target);
  }
  EXPECT_EQ(base.Resolve("//o/p")->ToString(), "https://o/p");
  EXPECT_EQ(base.Resolve("HTTP://o")->ToString(), "http://o/");
}

TEST(UrlTest, ValuesAreDecodedAsBrowsersDoAndEncodedBack) {
  const Values values = Values::Parse("a=1+2&&b=%26%3D&a=100%&c");
  EXPECT_EQ(values.GetAll("a"), (std::vector<std::string>{"1 2", "100%"}));
  EXPECT_EQ(values.Get("b"), "&=");
  EXPECT_EQ(values.Get("c"), "");
  EXPECT_EQ(values.Get("A"), std::nullopt);
  EXPECT_EQ(values.Encode(), "a=1%202&b=%26%3D&a=100%25&c=");
}

}  // namespace
}  // namespace weft::http
