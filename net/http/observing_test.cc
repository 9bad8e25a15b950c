// Metrics, trace context and JSON replies.

#include <cstddef>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "weft/coro/fiber.h"
#include "weft/coro/metrics.h"
#include "weft/coro/per_loop.h"
#include "weft/coro/status.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/net/http/json.h"
#include "weft/net/http/metrics.h"
#include "weft/net/http/router.h"
#include "weft/net/http/testing.h"
#include "weft/net/http/trace.h"

namespace weft::http {
namespace {

constexpr char kParent[] = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";

using ObservingTest = ServedTest;
WEFT_ON_EACH_BACKEND_AND_VERSION(ObservingTest);

TEST_P(ObservingTest, RequestsAreCountedByPatternAndClientsCannotMakeUpLabels) {
  const metrics::Family<metrics::Counter> requests("weft_http_requests_total", "",
                                                   {"method", "route", "status"});
  const metrics::Counter found = requests.With({"GET", "/seen/{id}", "200"});
  const metrics::Counter lost = requests.With({"other", "", "404"});
  const double before = found.value() + 10 * lost.value();
  Router router;
  router.Add("GET", "/seen/{id}", Hello).Add("GET", "/metrics", SendMetrics);
  Run(router, [&] {
    for (const char* path : {"seen/1", "seen/2"}) EXPECT_OK(client_->Get(url_ + path));
    EXPECT_OK(client_->Fetch({.method = "MADEUP", .url = url_ + "made/up"}));
    EXPECT_THAT(
        client_->Get(url_ + "metrics")->body,
        HasSubstr(
            R"(weft_http_request_duration_seconds_bucket{method="GET",route="/seen/{id}",le="+Inf"} )"));
  });
  EXPECT_EQ(found.value() + 10 * lost.value() - before, 12);
}

TEST_P(ObservingTest, ATraceFollowsARequestToOtherLoopsAndToClientsThatAsk) {
  Client asks({.propagate_trace = true});
  Client plain;
  auto handler = [&](Request& request, Response& response) -> absl::Status {
    if (request.path() == "/inner") {
      return response.Send(absl::StrCat(request.headers().Get("traceparent").value_or("-"), " ",
                                        request.headers().Get("tracestate").value_or("-")));
    }
    Client& client = request.path() == "/asks" ? asks : plain;
    WEFT_ASSIGN_OR_RETURN(const Reply reply, CallOn(1 - CurrentLoopIndex(),
                                                    [&] { return client.Get(url_ + "inner"); }));
    return response.Send(reply.body);
  };
  Run(handler, [&] {
    const Headers headers = {
        {"TraceParent", kParent}, {"tracestate", "a=1"}, {"tracestate", "b=2"}};
    EXPECT_EQ(client_->Fetch({.url = url_ + "asks", .headers = headers})->body,
              absl::StrCat(kParent, " a=1,b=2"));
    EXPECT_EQ(client_->Get(url_ + "asks")->body, "- -");
    EXPECT_EQ(client_->Fetch({.url = url_ + "plain", .headers = headers})->body, "- -");
    const auto binding = BindTrace(TraceContext::Start().Child());
    EXPECT_THAT(asks.Get(url_ + "inner")->body,
                HasSubstr(CurrentTrace()->trace_id + "-" + CurrentTrace()->parent_id + "-01"));
  });
}

TEST(TraceContext, OnlyAWellFormedParentCounts) {
  const std::string good = kParent;
  auto with = [&](size_t at, std::string_view text) {
    return std::string(good).replace(at, text.size(), text);
  };
  EXPECT_TRUE(TraceContext::Of({{"traceparent", with(0, "cc") + "-future"}}));
  EXPECT_FALSE(TraceContext::Of({{"traceparent", good}, {"traceparent", good}}));
  for (const std::string& bad : {good.substr(1), good + "-x", with(0, "ff"), with(0, "cc") + "x",
                                 with(4, "A"), with(35, "0"), with(54, "g"),
                                 with(3, std::string(32, '0')), with(36, std::string(16, '0'))})
    EXPECT_FALSE(TraceContext::Of({{"traceparent", bad}})) << bad;
}

TEST(Json, AnyBytesBecomeOneString) {
  EXPECT_EQ(QuoteJson(""), R"("")");
  EXPECT_EQ(QuoteJson("a\x7f\xff\"b\xff"), "\"a\\u007f\uFFFD\\\"b\uFFFD\"");
  EXPECT_EQ(QuoteJson(std::string("\"\\\n\0<é\xed\xa0", 9)),
            "\"\\\"\\\\\\u000a\\u0000\\u003cé\xef\xbf\xbd\xef\xbf\xbd\"");
}

TEST_P(ObservingTest, JsonBodiesAreCheckedByTypeAndErrorsAreJson) {
  options_.render_error = RenderJsonError;
  auto echo = [](Request& request, Response& response) -> absl::Status {
    WEFT_ASSIGN_OR_RETURN(const std::string body, ReadJson(request));
    return SendJson(response, body, 201);
  };
  Run(echo, [&] {
    auto post = [&](const char* type) {
      return client_
          ->Fetch(
              {.method = "POST", .url = url_, .headers = {{"Content-Type", type}}, .body = "[]"})
          ->body;
    };
    EXPECT_EQ(post("Application/JSON ; charset=utf-8"), "[]");
    EXPECT_EQ(post("application/merge-patch+json"), "[]");
    EXPECT_THAT(post("text/plain"),
                StartsWith(R"({"status":415,"title":"Unsupported Media Type","detail":")"));
  });
}

}  // namespace
}  // namespace weft::http
