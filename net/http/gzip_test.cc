#include "weft/net/http/gzip.h"

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "weft/coro/event.h"
#include "weft/coro/status.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/net/http/headers.h"
#include "weft/net/http/testing.h"

namespace weft::http {
namespace {

class GzipTest : public ServedTest {
 protected:
  GzipTest() {
    client_ = std::make_unique<Client>(ClientOptions{.decoder = GzipDecoder()});
    router_.Use(Gzip({.min_size = 10}))
        .Add("POST", "/",
             [](Request& request, Response& response) -> absl::Status {
               WEFT_ASSIGN_OR_RETURN(const std::string body, request.ReadAll());
               response.AddHeader("Content-Type",
                                  request.query().empty() ? "application/json" : request.query());
               response.AddHeader("ETag", "\"1\"");
               return response.Send(body);
             },
             {.max_body_size = 1'000'000});
  }

  Reply Echo(std::string_view body, Headers headers, const std::string& type = "") {
    return *client_->Fetch(
        {.method = "POST", .url = url_ + "?" + type, .headers = std::move(headers), .body = body});
  }
  std::string Compressed(std::string_view text) {
    return Echo(text, {{"Accept-Encoding", "gzip"}}).body;
  }

  Router router_;
};
WEFT_ON_EACH_BACKEND_AND_VERSION(GzipTest);

TEST_P(GzipTest, CompressesOnlyWhatIsAcceptedAndWorthIt) {
  Run(router_, [&] {
    const std::string text(5000, 'a');
    const Reply reply = Echo(text, {{"Accept-Encoding", "br, GZIP;q=0.5"}});
    EXPECT_LT(reply.declared_length.value_or(5000), 100U);
    EXPECT_EQ(reply.headers.Get("Vary"), "Accept-Encoding");
    EXPECT_EQ(reply.headers.Get("ETag"), "W/\"1\"");
    for (const char* accepted : {"identity", "gzip;q=0, *"})
      EXPECT_EQ(Echo(text, {{"Accept-Encoding", accepted}}).body, text);
    EXPECT_EQ(Echo(text, {{"Accept-Encoding", "gzip"}}, "image/png").body, text);
    EXPECT_EQ(Compressed("short"), "short");
    for (const size_t size : {10, 700, 70'000, 1'000'000})
      EXPECT_TRUE(Echo(testing::Pattern(size), {}).body == testing::Pattern(size));
  });
}

TEST_P(GzipTest, NotModifiedHasTheVaryAndETagOfTheWholeReply) {
  // Like nginx's, its 304 tells neither the type nor the size.
  router_.Add("GET", "/{body}", [](Request& request, Response& response) {
    response.AddHeader("ETag", "\"1\"");
    if (request.headers().Get("If-None-Match")) {
      response.SetStatus(304);
      return response.Send();
    }
    response.AddHeader("Content-Type", request.query());
    return response.Send(request.parameter("body"));
  });
  Run(router_, [&] {
    for (const auto& [target, coding] : {std::pair{"long-enough-text?text/html", "gzip"},
                                         {"long-enough-text?text/html", "identity"},
                                         {"long-enough-image?image/png", "gzip"},
                                         {"short?text/html", "gzip"}}) {
      const std::string url = url_ + target;
      Call call{.url = url, .headers = {{"Accept-Encoding", coding}}};
      const Reply whole = *client_->Fetch(call);
      call.headers.Add("If-None-Match", whole.headers.Get("ETag").value_or(""));
      const Reply again = *client_->Fetch(call);
      EXPECT_EQ(again.status, 304);
      for (const char* name : {"Vary", "ETag"})
        EXPECT_EQ(again.headers.Get(name), whole.headers.Get(name)) << target << " " << coding;
    }
  });
}

TEST_P(GzipTest, EachWriteOfAStreamLeavesAtOnce) {
  Event heard;
  router_.Add("GET", "/", [&](Request&, Response& response) {
    WEFT_RETURN_IF_ERROR(response.Write("first"));
    WEFT_RETURN_IF_ERROR(heard.Wait());
    return response.Write("second");
  });
  router_.Add("GET", "/sized", [](Request&, Response& response) {
    WEFT_RETURN_IF_ERROR(response.Begin(12));
    WEFT_RETURN_IF_ERROR(response.Write("twelve"));
    WEFT_RETURN_IF_ERROR(response.Write(" bytes"));
    return absl::InternalError("after a whole reply");
  });
  Run(router_, [&] {
    EXPECT_OK(client_->Send({.url = url_}, [&](IncomingReply& reply) {
      EXPECT_EQ(ReadThrough(reply.body(), "first"), "first");
      heard.Set();
      EXPECT_EQ(*ReadToEnd(reply.body()), "second");
      return absl::OkStatus();
    }));
    EXPECT_EQ(client_->Get(url_ + "sized")->body, "twelve bytes");
    EXPECT_EQ(client_->Fetch({.method = "HEAD", .url = url_ + "sized"})->status, 200);
  });
}

TEST_P(GzipTest, BombsAndDamageAreRefusedInBothDirections) {
  Run(router_, [&] {
    const std::string half = Compressed(std::string(500'000, 'a'));
    const Headers gzipped = {{"Content-Encoding", "gzip"}};
    EXPECT_EQ(Echo(half + half, gzipped).body.size(), 1'000'000U);
    EXPECT_EQ(Echo(half + half + half, gzipped).status, 413);
    EXPECT_EQ(Echo(half.substr(0, half.size() - 1), gzipped).status, 400);
    EXPECT_EQ(Echo(half + "junk", gzipped).status, 400);
    const Call bomb{
        .method = "POST", .url = url_, .headers = gzipped, .body = half, .max_body_size = 100'000};
    EXPECT_TRUE(absl::IsResourceExhausted(client_->Send(
        bomb, [](IncomingReply& reply) { return ReadToEnd(reply.body()).status(); })));
  });
  EXPECT_THAT(errors_, IsEmpty());
}

}  // namespace
}  // namespace weft::http
