// Every option and limit of the server, under each version of HTTP, in simulations.

#include <cstddef>
#include <cstdint>
#include <ranges>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "weft/coro/cancel.h"
#include "weft/coro/combine.h"
#include "weft/coro/fiber.h"
#include "weft/coro/patterns.h"
#include "weft/coro/status.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/loop/instant.h"
#include "weft/net/http/http2_testing.h"
#include "weft/net/http/router.h"
#include "weft/net/sim/simulation.h"

namespace weft::http {
namespace {

class VersionsTest : public ::testing::TestWithParam<Http2> {
 protected:
  VersionsTest() {
    options_.serve.on_error = [this](const absl::Status& error) {
      logged_.emplace_back(error.message());
    };
  }

  void Run(Handler handler, absl::FunctionRef<void(Client&)> body) {
    sim::ForSeeds(1, [&](sim::Simulation& sim) {
      sim_ = &sim;
      auto serve = [&] {
        const CancelOn block(drain_);
        net::TcpListener listener = *net::TcpListener::Bind("0.0.0.0:80");
        return Serve(listener, handler, options_);
      };
      sim.AddHost("server", serve, {.loops = 2});
      return sim.Run([&] {
        Client client = NewClient();
        start_ = Now();
        body(client);
        return absl::OkStatus();
      });
    });
  }

  static Client NewClient() {
    return Client(
        {.io_timeout = absl::Hours(1), .idle_timeout = absl::Hours(1), .http2 = GetParam()});
  }
  int64_t SecondsPassed() const { return absl::ToInt64Seconds(Now() - start_); }

  static absl::Status Hang(Request&, Response&) { return testing::Forever(); }

  ServerOptions options_;
  const CancelHandle drain_;
  sim::Simulation* sim_ = nullptr;
  Instant start_;
  std::vector<std::string> logged_;
};
INSTANTIATE_TEST_SUITE_P(, VersionsTest, ::testing::Values(Http2::kNever, Http2::kAlways),
                         [](const auto& each) {
                           return each.param == Http2::kNever ? "http1" : "http2";
                         });

[[gnu::noinline]] int UseStack(int pages) {
  volatile char page[4096];
  page[0] = 1;
  return pages > 0 ? UseStack(pages - 1) + page[0] : 0;
}

TEST_P(VersionsTest, StackSize) {
  options_.serve.stack_size = 8 << 20;
  auto deep = [](Request&, Response& response) -> absl::Status {
    WEFT_RETURN_IF_ERROR(Sleep(absl::Milliseconds(1)));
    return response.Send(absl::StrCat(UseStack(500)));
  };
  Run(deep, [](Client& client) {
    EXPECT_OK(ForEach(std::views::iota(0, 4), {},
                      [&](int) { EXPECT_EQ(client.Get(kServer)->body, "500"); }));
  });
}

TEST_P(VersionsTest, MaxHeaderSize) {
  options_.limits.max_header_size = 1000;
  Run(Hello, [](Client& client) {
    auto with = [&](size_t size) {
      return client.Fetch({.url = kServer, .headers = {{"X", std::string(size, 'x')}}})->status;
    };
    EXPECT_EQ(with(900), 200);
    EXPECT_EQ(with(1000), 431);
    EXPECT_EQ(with(60'000), 431);
    EXPECT_EQ(client.Get(kServer + std::string(1000, 'x'))->status, 414);
  });
}

TEST_P(VersionsTest, MaxBodySizeOfTheServerAndOfARoute) {
  options_.limits.max_body_size = 1000;
  Router router;
  router.Add("POST", "/", Describe).Add("POST", "/large", Describe, {.max_body_size = 200'000});
  Run(router, [](Client& client) {
    const Headers trailers;  // With these, the length is not declared.
    for (const Headers* end : {&trailers, static_cast<const Headers*>(nullptr)}) {
      auto post = [&](std::string_view url, size_t size) {
        const std::string body(size, 'x');
        return client.Fetch({.method = "POST", .url = url, .body = body, .trailers = end})->status;
      };
      EXPECT_EQ(post(kServer, 1000), 200);
      EXPECT_EQ(post(kServer, 1001), 413);
      EXPECT_EQ(post("http://server/large", 200'000), 200);
      EXPECT_EQ(post("http://server/large", 200'001), 413);
    }
  });
}

TEST_P(VersionsTest, IdleTimeout) {
  options_.limits.idle_timeout = absl::Seconds(20);
  Run(Hello, [&](Client& client) {
    EXPECT_OK(client.Get(kServer));
    EXPECT_OK(Sleep(absl::Seconds(19)));
    EXPECT_EQ(sim_->OpenSockets("server"), 2);
    EXPECT_OK(Sleep(absl::Seconds(2)));
    EXPECT_EQ(sim_->OpenSockets("server"), 1);
    EXPECT_OK(client.Fetch({.method = "POST", .url = kServer}));
  });
}

TEST_P(VersionsTest, BodyTimeoutExceptWhereTheHandlerAllowsAPause) {
  options_.limits.body_timeout = absl::Seconds(7);
  auto handler = [](Request& request, Response&) {
    char byte = 0;
    WEFT_RETURN_IF_ERROR(request.ReadAfterPause({&byte, 1}).status());
    return request.ReadAll().status();
  };
  Run(handler, [&](Client& client) {
    auto trickle = [](std::span<char>) -> absl::StatusOr<size_t> {
      WEFT_RETURN_IF_ERROR(Sleep(absl::Seconds(20)));
      return 1;
    };
    EXPECT_EQ(client.Fetch({.method = "POST", .url = kServer, .body_source = trickle})->status,
              408);
    EXPECT_EQ(SecondsPassed(), 27);
  });
}

TEST_P(VersionsTest, HandlerTimeout) {
  options_.limits.handler_timeout = absl::Seconds(3);
  Run(Hang, [&](Client& client) {
    EXPECT_EQ(client.Get(kServer)->status, 504);
    EXPECT_EQ(SecondsPassed(), 3);
  });
}

TEST_P(VersionsTest, WriteTimeout) {
  options_.limits.write_timeout = absl::Seconds(9);
  int64_t ended_after = 0;
  auto flood = [&](Request&, Response& response) {
    const Instant start = Now();
    absl::Status status;
    while (status.ok()) status = response.Write(std::string(10'000, 'x'));
    ended_after = absl::ToInt64Seconds(Now() - start);
    return status;
  };
  Run(flood, [](Client& client) {
    EXPECT_OK(client.Send({.url = kServer}, [](IncomingReply& reply) {
      EXPECT_OK(Sleep(absl::Seconds(20)));
      EXPECT_TRUE(absl::IsUnavailable(reply.body().ReadToEnd(1 << 30).status()));
      return absl::OkStatus();
    }));
  });
  EXPECT_EQ(ended_after, 9);
}

TEST_P(VersionsTest, GracePeriod) {
  options_.serve.grace_period = absl::Seconds(4);
  auto handler = [](Request& request, Response&) {
    return request.path() == "/" ? Sleep(absl::Seconds(3)) : testing::Forever();
  };
  Run(handler, [&](Client& client) {
    EXPECT_OK(All([&] { EXPECT_EQ(client.Get(kServer)->status, 200); },
                  [&] { EXPECT_FALSE(client.Get("http://server/forever").ok()); },
                  [&] {
                    EXPECT_OK(Sleep(absl::Seconds(1)));
                    drain_.Cancel();
                  }));
    EXPECT_EQ(SecondsPassed(), 5);
  });
  EXPECT_THAT(logged_, IsEmpty());
}

TEST_P(VersionsTest, MaxConnections) {
  options_.serve.max_connections = 1;
  options_.limits.idle_timeout = absl::Seconds(5);
  Run(Hello, [&](Client& client) {
    EXPECT_OK(client.Get(kServer));
    EXPECT_OK(NewClient().Get(kServer));
    EXPECT_EQ(SecondsPassed(), 5);
  });
}

TEST_P(VersionsTest, MemoryBudget) {
  options_.serve.memory_budget = 2 << 20;
  auto hold = [](Request& request, Response&) {
    WEFT_RETURN_IF_ERROR(request.ReadAll().status());
    return Sleep(absl::Seconds(10));
  };
  Run(hold, [](Client& client) {
    const std::string body(500'000, 'x');
    int held = 0;
    EXPECT_OK(ForEach(std::views::iota(0, 8), {}, [&](int i) {
      EXPECT_OK(Sleep(absl::Milliseconds(500) * i));
      const int status = client.Fetch({.method = "POST", .url = kServer, .body = body})->status;
      EXPECT_THAT(status, ::testing::AnyOf(200, 503));
      if (status == 200) ++held;
    }));
    EXPECT_THAT(held, ::testing::AnyOf(3, 4, 5));
  });
}

TEST_P(VersionsTest, HooksSeeErrorsRefusalsAndRepliesThatWereCutShort) {
  options_.limits.max_body_size = 10;
  std::vector<std::string> responses;
  options_.on_response = [&](const Request& request, const Response& response) {
    responses.push_back(
        absl::StrCat(request.path(), " ", response.status(), response.whole() ? "" : " cut"));
  };
  options_.render_error = [](const Request&, Response& response, const Failure& failure) {
    return response.Send(absl::StrCat("sorry ", failure.status));
  };
  auto handler = [](Request& request, Response& response) -> absl::Status {
    if (request.path() == "/throw") throw std::runtime_error("thrown");
    if (request.path() == "/left") return testing::Forever();
    WEFT_RETURN_IF_ERROR(response.Write("half"));
    WEFT_RETURN_IF_ERROR(Sleep(absl::Milliseconds(10)));
    return request.path() == "/abort" ? response.Abort() : absl::InternalError("failed");
  };
  Run(handler, [](Client& client) {
    EXPECT_EQ(client.Get("http://server/throw")->body, "sorry 500");
    EXPECT_EQ(client.Fetch({.method = "POST", .url = kServer, .body = "far too long"})->body,
              "sorry 413");
    EXPECT_FALSE(client.Get("http://server/half").ok());
    EXPECT_FALSE(client.Get("http://server/abort").ok());
    EXPECT_OK(Race([&] { return client.Get("http://server/left").status(); },
                   [] { return Sleep(absl::Seconds(1)); }));
    EXPECT_OK(Sleep(absl::Seconds(2)));
  });
  EXPECT_THAT(responses, ElementsAre("/throw 500", "/ 413", "/half 200 cut", "/abort 200 cut",
                                     "/left 499 cut"));
  EXPECT_THAT(logged_, ElementsAre(HasSubstr("thrown"), HasSubstr("failed")));
}

TEST_P(VersionsTest, AClientClosesItsIdleConnectionsByItself) {
  Run(Hello, [&](Client&) {
    Client client({.idle_timeout = absl::Seconds(5), .http2 = GetParam()});
    EXPECT_OK(client.Get(kServer));
    EXPECT_OK(Sleep(absl::Seconds(4)));
    EXPECT_EQ(sim_->OpenSockets("test"), 1);
    EXPECT_OK(Sleep(absl::Seconds(2)));
    EXPECT_EQ(sim_->OpenSockets("test"), 0);
  });
}

}  // namespace
}  // namespace weft::http
