#include "weft/net/http/router.h"

#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "weft/coro/fiber.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/net/http/middleware.h"
#include "weft/net/http/testing.h"

namespace weft::http {
namespace {

WEFT_TEST(Routes, TheMostSpecificRouteWins) {
  Router router;
  for (const auto& [method, pattern] : {std::pair{"GET", "/files/{a...}"},
                                        {"GET", "/users/{a}"},
                                        {"GET", "/users/me"},
                                        {"PUT", "/users/{a}"},
                                        {"GET", "/"},
                                        {"GET", "/files/{a}/{b}"}}) {
    router.Add(method, pattern, [pattern](Request& request, Response& response) {
      return response.Send(
          absl::StrCat(pattern, " ", request.parameter("a"), " ", request.parameter("b")));
    });
  }
  auto ask = [&](std::string_view line) {
    return Exchange(absl::StrCat(line, " HTTP/1.1\r\nHost: h\r\n\r\n"), router);
  };
  EXPECT_EQ(ask("GET /?q"), Ok("/  "));
  EXPECT_EQ(ask("GET /users/m%65"), Ok("/users/me  "));
  EXPECT_EQ(ask("PUT /users/me"), Ok("/users/{a} me "));
  EXPECT_EQ(ask("GET /users/a%2Fb"), Ok("/users/{a} a/b "));
  EXPECT_EQ(ask("GET /files/x/y"), Ok("/files/{a}/{b} x y"));
  EXPECT_EQ(ask("GET /files/x/y/z"), Ok("/files/{a...} x/y/z "));
  EXPECT_THAT(ask("HEAD /users/me"), EndsWith("Content-Length: 11\r\n\r\n"));
  EXPECT_THAT(ask("POST /users/me"),
              HasSubstr("405 Method Not Allowed\r\nAllow: GET, HEAD, PUT\r\n"));
  for (const char* line : {"GET /users/", "GET /users", "GET /other", "OPTIONS *"})
    EXPECT_THAT(ask(line), StartsWith("HTTP/1.1 404"));
  for (const char* line : {"GET /files/../x", "GET /files/..%2Fx", "GET /users/%",
                           "GET /users/..%00", "GET /users/%2Fetc", "GET /files//etc/x/y"})
    EXPECT_THAT(ask(line), StartsWith("HTTP/1.1 400"));
}

WEFT_TEST(Routes, TheRestOfAPathCannotSpellAGuardedRoute) {
  auto show = [](Request& request, Response& response) {
    return response.Send(request.parameter("rest"));
  };
  Router router;
  router.Add("GET", "/files/{rest...}", show);
  router.Add("GET", "/files/a/private/{rest...}", [](Request&, Response&) { return Error(401); });
  router.Add("GET", "/raw/{...}", Hello);
  router.Add("GET", "/one/{rest}", show).Add("GET", "/one/private/{name}", Hello);
  EXPECT_THAT(Exchange(Get("GET /one/private%2Fx"), router), StartsWith("HTTP/1.1 400"));
  EXPECT_EQ(Exchange(Get("GET /one/a%2Fx"), router), Ok("a/x"));
  for (const char* line :
       {"GET /files/a%2Fprivate/x", "GET /files/a//private/x", "GET /files/a/private%2fx"})
    EXPECT_THAT(Exchange(Get(line), router), StartsWith("HTTP/1.1 400")) << line;
  EXPECT_EQ(Exchange(Get("GET /files/a%2Fpublic/x"), router), Ok("a/public/x"));
  EXPECT_EQ(Exchange(Get("GET /raw/%2F/x"), router), Ok("hello"));
}

TEST(RouterDeathTest, AMistakenRouteNamesItself) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  Router router;
  router.Add("GET", "/a/{x}", Hello);
  EXPECT_DEATH(router.Add("GET", "/a/{y}", Hello), "GET /a/.y.: another route");
  EXPECT_DEATH(router.Add("GET", "/a{x}", Hello), "a whole segment");
}

WEFT_TEST(Routes, AnyOfManyIsFoundWithItsPattern) {
  Router router;
  auto name = [](Request& request, Response& response) { return response.Send(request.pattern()); };
  for (int i = 0; i < 20'000; ++i) router.Add("GET", absl::StrCat("/r", i, "/{id}"), name);
  router.Add("*", "/{all...}", name);
  const Router copy = router;
  EXPECT_EQ(Exchange(Get("GET /r19999/x"), copy), Ok("/r19999/{id}"));
  EXPECT_EQ(Exchange(Get("PATCH /r7/x"), copy), Ok("/{all...}"));
}

Middleware Tag(const char* tag) {
  return [tag](Request& request, Response& response, Handler next) {
    return response.AddHeader("By", tag), next(request, response);
  };
}

WEFT_TEST(Routes, MiddlewareWrapsItsGroupFromTheOutsideIn) {
  Router router;
  RouteGroup api = router.Group("/api/");
  api.Group("/{version}").Use(Tag("inner")).Add("GET", "", Hello);
  api.Use(Tag("api"));
  router.Add("GET", "/plain", Hello).Use(Tag("a")).Use(Tag("b"));
  EXPECT_THAT(Exchange(Get("GET /api/v1"), router),
              HasSubstr("OK\r\nBy: a\r\nBy: b\r\nBy: api\r\nBy: inner\r\nC"));
  EXPECT_THAT(Exchange(Get("OPTIONS /api/v1"), router), HasSubstr("By: inner"));
  EXPECT_THAT(Exchange(Get("GET /plain"), router), HasSubstr("OK\r\nBy: a\r\nBy: b\r\nC"));
  EXPECT_THAT(Exchange(Get("GET /other"), router), HasSubstr("Not Found\r\nBy: a\r\nBy: b\r\nC"));
}

WEFT_TEST(Routes, LimitsGoUpOrDownForOneRoute) {
  Router router;
  int calls = 0;
  router.Add("POST", "/", Describe, {.max_body_size = 10});
  router.Add("POST", "/usual", [&](Request&, Response&) { return ++calls, absl::OkStatus(); });
  auto slow = [](Request&, Response&) { return Sleep(absl::Milliseconds(5)); };
  router.Group("/g", {.handler_timeout = absl::InfiniteDuration()}).Add("GET", "/long", slow);
  router.Add("GET", "/short", [](Request&, Response&) { return testing::Forever(); });
  const Scenario tight{.limits = {.max_body_size = 4, .handler_timeout = absl::Milliseconds(1)}};
  const Scenario small{.limits = {.max_body_size = 4}};
  const std::string usual = Get("POST /usual", "Content-Length: 5\r\n") + "12345";
  EXPECT_THAT(Exchange(Post("", "0123456789") + usual, router, small),
              HasSubstr("0123456789HTTP/1.1 413"));
  EXPECT_EQ(calls, 0);
  EXPECT_THAT(Exchange(Post("", "0123456789a"), router), StartsWith("HTTP/1.1 413"));
  EXPECT_THAT(Exchange(Get("GET /g/long") + Get("GET /short"), router, tight),
              StartsWith(Ok("") + "HTTP/1.1 504"));
  auto wrapped = [&](Request& request, Response& response) {
    const absl::Status status = router(request, response);
    EXPECT_THAT(status.message(), HasSubstr("only if its Router is given to Serve itself"));
    return status;
  };
  EXPECT_THAT(Exchange(Post("", "1"), wrapped, small), StartsWith("HTTP/1.1 500"));
}

}  // namespace
}  // namespace weft::http
