#include "weft/net/http/cookies.h"

#include <optional>
#include <string>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/net/http/headers.h"
#include "weft/net/http/testing.h"

namespace weft::http {
namespace {

TEST(CookiesTest, AreReadAsBrowsersSendThem) {
  const Headers headers = {{"Cookie", "a=1;b = \"x y\" ; junk; c=d=e"},
                           {"cookie", "a=2; json={\"k\":1}"}};
  EXPECT_EQ(GetCookie(headers, "a"), "1");
  EXPECT_EQ(GetCookie(headers, "b"), "x y");
  EXPECT_EQ(GetCookie(headers, "c"), "d=e");
  EXPECT_EQ(GetCookie(headers, "json"), "{\"k\":1}");
  EXPECT_EQ(GetCookie(headers, "A"), std::nullopt);
}

WEFT_TEST(Cookies, AreSafeByDefaultAndCannotCarryAttributes) {
  const std::string output = Exchange(kGet, [](Request&, Response& response) {
    EXPECT_OK(SetCookie(response, {.name = "a", .value = "x y"}));
    EXPECT_OK(SetCookie(response, {.name = "b",
                                   .max_age = absl::ZeroDuration(),
                                   .http_only = false,
                                   .same_site = SameSite::kNone}));
    for (const Cookie& bad : {Cookie{"a", "1; Domain=evil"}, Cookie{"a=b", "1"},
                              Cookie{"a", "1\r\nX: y"}, Cookie{"__Host-a", "1", "/sub"}}) {
      EXPECT_TRUE(absl::IsInvalidArgument(SetCookie(response, bad)));
    }
    return absl::OkStatus();
  });
  EXPECT_THAT(
      output,
      HasSubstr("OK\r\nSet-Cookie: a=\"x y\"; Path=/; HttpOnly; SameSite=Lax\r\nSet-Cookie: b=; "
                "Path=/; Max-Age=0; Secure; SameSite=None\r\nContent"));
}

WEFT_TEST(Cookies, ThatABrowserWouldDropOrMisreadAreRefused) {
  const std::string long_path = "/" + std::string(1024, 'a');
  const std::string too_long_once_quoted(4095, ' ');
  Exchange(kGet, [&](Request&, Response& response) {
    for (const Cookie& bad :
         {Cookie{"__host-a", "1"}, Cookie{"__SECURE-a", "1"},
          Cookie{.name = "__host-a", .path = "/sub", .secure = true},
          Cookie{.name = "__Http-a", .http_only = false}, Cookie{"a", "1", "api"},
          Cookie{"a", "1", long_path}, Cookie{"a", "1", "/", "a.test:80"},
          Cookie{"a", "1", "/", "http://a.test"}, Cookie{"a", too_long_once_quoted}}) {
      EXPECT_TRUE(absl::IsInvalidArgument(SetCookie(response, bad))) << bad.name << bad.path;
    }
    EXPECT_TRUE(response.headers().empty());
    EXPECT_OK(SetCookie(response, {.name = "__host-a", .secure = true}));
    EXPECT_OK(SetCookie(response, {.name = "a", .domain = ".a-b.test"}));
    return absl::OkStatus();
  });
}

}  // namespace
}  // namespace weft::http
