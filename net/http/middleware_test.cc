#include "weft/net/http/middleware.h"

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "weft/coro/status.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/net/http/error.h"
#include "weft/net/http/testing.h"

namespace weft::http {
namespace {

absl::Status InPieces(Request&, Response& response) {
  WEFT_RETURN_IF_ERROR(response.Write("one "));
  return response.Write("two");
}

auto Bracketed(Handler inner, size_t max_size = 100) {
  return [inner, max_size](Request& request, Response& response) {
    auto edit = [&](std::string& body) {
      body = absl::StrCat("[", response.status(), " ", body, "]");
      response.SetStatus(200);
      response.headers().Clear();
    };
    return WithBody(request, response, inner, edit, max_size);
  };
}

WEFT_TEST(Middleware, SeesAndChangesTheHeadOfEveryKindOfReply) {
  auto nothing = [](Request&, Response&) { return absl::OkStatus(); };
  auto missing = [](Request&, Response&) { return absl::NotFoundError(""); };
  for (const auto& [inner, status] :
       {std::pair<Handler, int>{Hello, 200}, {InPieces, 200}, {nothing, 200}, {missing, 404}}) {
    auto outer = [&](Request& request, Response& response) {
      return WithHead(request, response, inner, [&] {
        response.AddHeader("Was", absl::StrCat(response.status()));
        response.SetStatus(418);
      });
    };
    const std::string output = Exchange(kGet, outer);
    EXPECT_THAT(output, StartsWith("HTTP/1.1 418"));
    EXPECT_THAT(output, HasSubstr(absl::StrCat("Was: ", status)));
  }
}

WEFT_TEST(Middleware, ChangesAWholeBodyAndNests) {
  EXPECT_EQ(Exchange(kGet, Bracketed(InPieces)), Ok("[200 one two]"));
  EXPECT_EQ(Exchange(kGet, Bracketed(Bracketed(Hello))), Ok("[200 [200 hello]]"));
  auto fails_midway = [](Request&, Response& response) {
    return response.Write("secret").IgnoreError(), Error(409, "taken");
  };
  EXPECT_EQ(Exchange(kGet, Bracketed(fails_midway)), Ok("[409 409 Conflict: taken\n]"));
  EXPECT_THAT(Exchange(kGet, Bracketed(InPieces, 5)), StartsWith("HTTP/1.1 500"));
}

WEFT_TEST(Middleware, FiltersAStreamAndCannotHideAShortBody) {
  struct Doubler : ResponseFilter {
    absl::Status Begin(std::optional<uint64_t>) override {
      return ResponseFilter::Begin(std::nullopt);
    }
    absl::Status Write(std::string_view bytes) override {
      return ResponseFilter::Write(absl::StrCat(bytes, bytes));
    }
  };
  auto doubled = [](Handler inner) {
    return [inner](Request& request, Response& response) {
      Doubler doubler;
      return WithFilter(request, response, inner, doubler);
    };
  };
  EXPECT_THAT(Exchange(kGet, doubled(InPieces)),
              EndsWith("8\r\none one \r\n6\r\ntwotwo\r\n0\r\n\r\n"));
  auto too_short = [](Request&, Response& response) {
    return response.Begin(9).IgnoreError(), response.Write("a");
  };
  EXPECT_EQ(Exchange(kGet, doubled(too_short)), "reset");
}

WEFT_TEST(Middleware, TheErrorHookRendersEveryKindOfError) {
  const Scenario json{
      .limits = {.max_body_size = 1},
      .render_error = [](const Request&, Response& response, const Failure& failure) {
        if (failure.status == 403) return absl::OkStatus();
        return response.Send(absl::StrCat("{", failure.status, " ", failure.detail, " ",
                                          failure.cause.message(), "}"));
      }};
  auto handler = [](Request& request, Response& response) {
    if (request.path() == "/sent") return response.SendError(429, "slow down");
    return request.path() == "/plain" ? Error(403) : absl::NotFoundError("why");
  };
  EXPECT_THAT(Exchange(kGet, handler, json), EndsWith("{404  why}"));
  EXPECT_THAT(Exchange(Get("GET /sent"), handler, json), EndsWith("{429 slow down }"));
  EXPECT_THAT(Exchange(Post("", "ab"), handler, json), HasSubstr("{413 the body is over 1 bytes"));
  EXPECT_THAT(Exchange(Get("GET /plain"), handler, json), EndsWith("403 Forbidden\n"));
}

}  // namespace
}  // namespace weft::http
