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

}  // namespace
}  // namespace weft::http
