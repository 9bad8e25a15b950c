// A ReverseProxy under a Router: paths, redirects, and what differs between versions of HTTP.

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "weft/coro/cancel.h"
#include "weft/coro/event.h"
#include "weft/coro/patterns.h"
#include "weft/coro/status.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/net/http/error.h"
#include "weft/net/http/reverse_proxy.h"
#include "weft/net/http/router.h"
#include "weft/net/http/testing.h"

namespace weft::http {
namespace {

class RoutedProxyTest : public ServedTest {
 protected:
  // Serves `router_`, with a proxy at /app to `origin`'s /base.
  void Through(Handler origin, absl::FunctionRef<void()> body, ReverseProxyOptions options = {}) {
    options.strip_prefix = "/app";
    const ReverseProxy app = *ReverseProxy::Create(absl::StrCat(origin_url_, "/base"), options);
    router_.Add("*", "/app", app).Add("*", "/app/{rest...}", app);
    Run(router_, [&] {
      const ServerOptions quiet{
          .serve = {.grace_period = absl::Hours(1), .on_error = [](const absl::Status&) {}}};
      EXPECT_OK(WithService([&] { return Serve(origin_listener_, origin, quiet); }, body));
    });
  }

  // The status, and then the body if the status is 200.
  std::string Ask(std::string_view path) {
    const Reply reply = *client_->Get(absl::StrCat(url_, path.substr(1)));
    return reply.status == 200 ? reply.body : absl::StrCat(reply.status);
  }

  net::TcpListener origin_listener_ = *net::TcpListener::Bind("127.0.0.1:0");
  const std::string origin_url_ = absl::StrCat("http://", origin_listener_.address());
  Router router_;
};
WEFT_ON_EACH_BACKEND(RoutedProxyTest);

absl::Status ShowTarget(Request& request, Response& response) {
  return response.Send(request.target());
}
absl::Status Guarded(Request&, Response&) { return Error(401); }

TEST_P(RoutedProxyTest, NoSpellingOfAGuardedPathReachesTheUpstream) {
  router_.Add("*", "/app/admin/{rest...}", Guarded).Add("*", "/app/Secret", Guarded);
  Through(ShowTarget, [&] {
    EXPECT_EQ(Ask("/app/%61dmin/s"), "401");
    for (const char* path :
         {"/app/admin%2Fs",   "/app/admin%2fs",     "/app//admin/s",       "/app/%2Fadmin/s",
          "/app/%2F/admin/s", "/app/admin\\s",      "/app/admin%5Cs",      "/app/admin;x/s",
          "/app/;/admin/s",   "/app/ADMIN/s",       "/app/%41dmin%2F%2Fs", "/app/secret",
          "/app/admin",       "/app/admin%3Bx/s",   "/app/admin;x%2Fs",    "/app/Secret/",
          "/app/Secret;x",    "/app/x/..;/admin/s", "/app/x\\..\\admin/s", "/app/x%2F..%2Fadmin/s"})
      EXPECT_EQ(Ask(path), "400") << path;
  });
}

TEST_P(RoutedProxyTest, HarmlessSpellingsPassAndLoseTheirPrefix) {
  router_.Add("*", "/app/admin/{rest...}", Guarded).Add("*", "/{other...}", Guarded);
  Through(ShowTarget, [&] {
    for (const char* rest :
         {"", "/", "/%2F/jobs", "/a%2Fb", "/a//b", "/a;b=c", "/A/", "/administer", "/x/admin/s"})
      EXPECT_EQ(Ask(absl::StrCat("/app", rest)), absl::StrCat("/base", rest));
    EXPECT_EQ(Ask("/%61pp/x%20y?q"), "/base/x%20y?q");
  });
}

TEST_P(RoutedProxyTest, AnOuterRoutersGuardCountsToo) {
  const ReverseProxy app = *ReverseProxy::Create(origin_url_);
  Router inner;
  inner.Add("*", "/{rest...}", app);
  router_.Add("*", "/nested/{rest...}", inner).Add("*", "/nested/admin", Guarded);
  Through(ShowTarget, [&] {
    EXPECT_EQ(Ask("/nested/a;b"), "/nested/a;b");
    EXPECT_EQ(Ask("/nested/admin;b"), "400");
  });
}

TEST_P(RoutedProxyTest, RedirectsLeadBackThroughTheProxy) {
  auto origin = [](Request& request, Response& response) {
    const std::string_view to = request.headers().Get("To").value_or("");
    response.AddHeader("Location", to);
    response.AddHeader("Refresh", absl::StrCat("0; URL = '", to, "'"));
    return response.SendError(302);
  };
  const std::string by_kept_name = absl::StrCat("http://site:", origin_listener_.address().port());
  Through(
      origin,
      [&] {
        for (const auto& [to, location] :
             {std::pair<std::string, std::string>{origin_url_ + "/base/dir/?q#f", "/app/dir/?q#f"},
              {by_kept_name + "/base/dir/", "/app/dir/"},
              {origin_url_ + "/outside", "/outside"},
              {"https" + origin_url_.substr(4) + "/base/x", "/app/x"},
              {origin_url_ + "//other.test/", "/other.test/"},
              {"/base/dir/", "/app/dir/"},
              {"/app/known", "/app/known"},
              {"dir/", "dir/"},
              {"http://site/app/x", "http://site/app/x"},
              {"https://other.test/base", "https://other.test/base"}}) {
          const std::string url = url_ + "app/dir";
          const Reply reply =
              *client_->Fetch({.url = url, .headers = {{"Host", "site"}, {"To", to}}});
          EXPECT_EQ(reply.headers.Get("Location"), location);
          EXPECT_EQ(reply.headers.Get("Refresh"), "0; URL = '" + location + "'");
        }
      },
      {.keep_host = true});
}

TEST_P(RoutedProxyTest, TrailersPassBesideALength) {
  auto origin = [](Request& request, Response& response) -> absl::Status {
    WEFT_ASSIGN_OR_RETURN(const std::string body, request.ReadAll());
    WEFT_RETURN_IF_ERROR(response.Begin(body.size()));
    response.AddTrailer("grpc-status", request.trailers().Get("sum").value_or("none"));
    return response.Write(body);
  };
  Through(origin,
          [&] {
            const std::string url = url_ + "app";
            const Headers trailers = {{"sum", "7"}};
            for (const size_t size : {5, 3'000'000}) {
              const std::string body = testing::Pattern(size);
              const Reply by_http2 = *Client({.http2 = Http2::kAlways})
                                          .Fetch({.method = "POST",
                                                  .url = url,
                                                  .body = body,
                                                  .trailers = &trailers,
                                                  .prefer_length_to_trailers = true});
              EXPECT_TRUE(by_http2.body == body);
              EXPECT_EQ(by_http2.trailers.Get("grpc-status"), "7");
              const Reply by_http1 = *client_->Fetch(
                  {.method = "POST", .url = url, .headers = {{"TE", "trailers"}}, .body = body});
              EXPECT_TRUE(by_http1.body == body);
              EXPECT_EQ(by_http1.trailers.Get("grpc-status"), "none");
              if (size > 5) EXPECT_EQ(by_http2.declared_length, size);
            }
          },
          {.client = {.http2 = Http2::kAlways}});
  EXPECT_THAT(errors_, IsEmpty());
}

// For both versions on each side of the proxy.
class ProxiedStreamTest : public RoutedProxyTest {
 protected:
  void ForEachVersion(Handler origin, Http2 upstream,
                      absl::FunctionRef<void(Client&, const Call&)> body) {
    Through(origin,
            [&] {
              const std::string url = url_ + "app";
              for (const Http2 version : {Http2::kNever, Http2::kAlways}) {
                Client client({.http2 = version});
                body(client, {.method = "POST", .url = url});
              }
            },
            {.client = {.http2 = upstream}});
  }

  void ExceedTheLimit(Http2 upstream) {
    options_.limits.max_body_size = 100'000;
    auto origin = [](Request& request, Response& response) { return Pump(request, response); };
    ForEachVersion(origin, upstream, [](Client& client, Call call) {
      Event answered;
      bool first = true;
      call.body_source = [&](std::span<char>) -> absl::StatusOr<size_t> {
        if (!std::exchange(first, false)) WEFT_RETURN_IF_ERROR(answered.Wait());
        return 10'000;
      };
      EXPECT_FALSE(client
                       .Send(call,
                             [&](IncomingReply& reply) {
                               answered.Set();
                               return ReadToEnd(reply.body()).status();
                             })
                       .ok());
    });
    EXPECT_THAT(errors_, ElementsAre(HasSubstr("max_body_size"), HasSubstr("max_body_size")));
  }

  void LeaveAtEachStage(Http2 upstream) {
    Event reached;
    Event ended;
    auto origin = [&](Request& request, Response& response) {
      if (request.headers().Get("Answer")) response.Write("first").IgnoreError();
      if (request.headers().Get("Whole")) response.Send("all").IgnoreError();
      reached.Set();
      const absl::Status status =
          request.headers().Get("Flood") ? Flood(response) : request.ReadAll().status();
      if (status.ok() && !request.headers().Get("Whole")) testing::Forever().IgnoreError();
      ended.Set();
      return absl::CancelledError();
    };
    auto wait = [](IncomingReply&) { return testing::Forever(); };
    ForEachVersion(origin, upstream, [&](Client& client, Call call) {
      for (const bool uploads : {false, true}) {
        for (const char* stage : {"Silent", "Answer", "Flood", "Whole"}) {
          call.headers = {{stage, "1"}};
          call.body_source = nullptr;
          if (uploads)
            call.body_source = [](std::span<char>) -> absl::StatusOr<size_t> {
              return testing::Forever();
            };
          auto fetch = [&] { return client.Send(call, wait); };
          EXPECT_OK(WithService(fetch, [&] {
            WEFT_RETURN_IF_ERROR(reached.Wait());
            return Sleep(absl::Milliseconds(5));
          }));
          EXPECT_OK(ended.Wait());
          reached.Reset();
          ended.Reset();
        }
      }
    });
    EXPECT_THAT(errors_, IsEmpty());
  }

 private:
  static absl::Status Flood(Response& response) {
    for (;;) WEFT_RETURN_IF_ERROR(response.Write(std::string(10'000, 'x')));
  }
};
WEFT_ON_EACH_BACKEND(ProxiedStreamTest);

TEST_P(ProxiedStreamTest, ALimitThatCutsItIsLogged) { ExceedTheLimit(Http2::kNever); }
TEST_P(ProxiedStreamTest, ALimitThatCutsItIsLoggedWithHttp2Upstream) {
  ExceedTheLimit(Http2::kAlways);
}
TEST_P(ProxiedStreamTest, AClientThatLeavesIsNotLogged) { LeaveAtEachStage(Http2::kNever); }
TEST_P(ProxiedStreamTest, AClientThatLeavesIsNotLoggedWithHttp2Upstream) {
  LeaveAtEachStage(Http2::kAlways);
}

TEST_P(ProxiedStreamTest, AResetAtTheClientsOwnDeadlineIsNotLogged) {
  auto origin = [](Request&, Response& response) {
    WEFT_RETURN_IF_ERROR(response.Write("first"));
    WEFT_RETURN_IF_ERROR(Sleep(absl::Milliseconds(2)));
    return absl::DeadlineExceededError("this resets the stream");
  };
  ForEachVersion(origin, Http2::kAlways, [](Client& client, Call call) {
    call.headers = {{"grpc-timeout", "1m"}};
    EXPECT_FALSE(client.Fetch(call).ok());
  });
  EXPECT_THAT(errors_, IsEmpty());
}

}  // namespace
}  // namespace weft::http
