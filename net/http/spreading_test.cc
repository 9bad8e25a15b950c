// Handlers that compute, which a server moves away from their connection's loop.

#include <algorithm>
#include <array>
#include <atomic>
#include <ranges>
#include <stdexcept>
#include <string>
#include <thread>

#include "weft/coro/fiber_local.h"
#include "weft/net/http/middleware.h"
#include "weft/net/http/router.h"
#include "weft/net/http/testing.h"
#include "weft/net/park.h"

namespace weft::http {
namespace {

using testing::HoldLoopFor;
using testing::HoldLoopUntil;

class SpreadingTest : public ServedTest {
 protected:
  // As Run, but the client has a thread of its own, which no handler can hold.
  void RunApart(absl::FunctionRef<void(Client&)> body) {
    Run(router_, [&] {
      const ClientOptions options{.http2 = over_http2() ? Http2::kAlways : Http2::kNever};
      std::atomic<bool> done = false;
      std::thread thread([&] {
        testing::RunInFiber([&] {
          Client client(options);
          body(client);
        });
        done = true;
      });
      testing::WaitUntil([&] { return done.load(); });
      thread.join();
    });
  }

  std::string Fetch(Client& client, std::string_view path) {
    const absl::StatusOr<Reply> reply = client.Get(url_ + std::string(path));
    EXPECT_OK(reply);
    return reply.ok() ? reply->body : "";
  }

  Router router_;
};
WEFT_ON_EACH_BACKEND_AND_VERSION(SpreadingTest);

TEST_P(SpreadingTest, CheapRequestsAreAnsweredWhileACostlyOneComputes) {
  constexpr int kCheap = 8;
  std::atomic<bool> computing = false;
  std::atomic<int> answered = 0;
  router_.Add("GET", "/cheap", Hello);
  router_.Add("GET", "/costly", [&](Request&, Response& response) {
    HoldLoopFor(absl::Milliseconds(2));
    computing = true;
    // Until the server has learnt the route's cost, it may hold some of the cheap ones' loop.
    const Instant end = Now() + absl::Milliseconds(200);
    HoldLoopUntil([&] { return answered == kCheap || Now() >= end; });
    return response.Send(answered == kCheap ? "overtaken" : "in the way");
  });
  RunApart([&](Client& client) {
    for (std::string outcome; outcome != "overtaken" && !HasFailure();) {
      computing = false;
      answered = 0;
      auto cheap = [&] {
        testing::WaitUntil([&] { return computing.load(); });
        return ForEach(std::views::iota(0, kCheap), {}, [&](int) {
          EXPECT_EQ(Fetch(client, "cheap"), "hello");
          ++answered;
        });
      };
      EXPECT_OK(All([&] { outcome = Fetch(client, "costly"); }, cheap));
    }
  });
}

TEST_P(SpreadingTest, HandlersComputeOnBothLoopsAtOnce) {
  std::atomic<int> computing = 0;
  std::atomic<bool> overlapped = false;
  router_.Add("GET", "/", [&](Request&, Response& response) {
    if (++computing == 2) overlapped = true;
    HoldLoopFor(absl::Milliseconds(1));
    --computing;
    return response.Send("done");
  });
  RunApart([&](Client& client) {
    while (!overlapped && !HasFailure()) {
      EXPECT_OK(
          ForEach(std::views::iota(0, 16), {}, [&](int) { EXPECT_EQ(Fetch(client, ""), "done"); }));
    }
  });
}

TEST_P(SpreadingTest, AHandlerThatHasMovedHasAllThatItWouldHaveHad) {
  static constinit FiberLocal<std::string> user;
  std::atomic<int> handled = 0;
  router_.Use([](Request& request, Response& response, Handler next) {
    const auto binding = user.Bind(std::string(request.query()));
    return next(request, response);
  });
  router_.Add("POST", "/{mode}", [&](Request& request, Response& response) -> absl::Status {
    HoldLoopFor(absl::Microseconds(500));
    ++net::ConnectionState<std::atomic<int>>();
    ++handled;
    WEFT_ASSIGN_OR_RETURN(const std::string body, request.ReadAll());
    const std::string_view mode = request.parameter("mode");
    if (mode == "fail") return absl::NotFoundError("no such thing");
    if (mode == "throw") throw std::range_error("out of range");
    if (mode == "wait") return testing::Forever();
    response.AddHeader("X-User", *user.Get());
    WEFT_RETURN_IF_ERROR(response.Write(body));
    return response.Write("!");
  });
  LogResponses();
  RunApart([&](Client& client) {
    EXPECT_OK(ForEach(std::views::iota(0, 200), {.limit = 8}, [&](int i) {
      const std::string mode = std::array{"echo", "fail", "throw", "wait"}[i % 4];
      const std::string body(i * 500, 'x');
      const Timeout timeout(mode == "wait" ? absl::Milliseconds(i % 10) : absl::Hours(1));
      const absl::StatusOr<Reply> reply =
          client.Fetch({.method = "POST", .url = absl::StrCat(url_, mode, "?", i), .body = body});
      ASSERT_EQ(reply.ok(), mode != "wait") << reply.status();
      if (!reply.ok()) return;
      EXPECT_EQ(reply->status, mode == "echo" ? 200 : mode == "fail" ? 404 : 500);
      if (mode != "echo") return;
      EXPECT_EQ(reply->body, body + "!");
      EXPECT_EQ(reply->headers.Get("X-User"), absl::StrCat(i));
    }));
  });
  EXPECT_GE(handled, 150);
  EXPECT_EQ(std::ranges::count(log_, "/echo 200"), 50);
}

TEST_P(SpreadingTest, FiltersRunOnTheirMiddlewaresThreadAndStack) {
  options_.serve.stack_size = size_t{4} << 20;
  router_.Use([](Request& request, Response& response, Handler next) {
    const std::thread::id thread = std::this_thread::get_id();
    return WithBody(request, response, next, [&](std::string& body) {
      std::array<volatile char, 400 << 10> frame;
      for (size_t i = frame.size(); i > 0; i -= 1024) frame[i - 1] = 1;
      HoldLoopFor(absl::Milliseconds(1));
      body += std::this_thread::get_id() == thread ? " here" : " elsewhere";
    });
  });
  router_.Add("GET", "/own", Hello);
  RunApart([&](Client& client) {
    for (int i = 0; i < 20; ++i) EXPECT_EQ(Fetch(client, "own"), "hello here");
  });
}

TEST_P(SpreadingTest, AClientMayLeaveWhileAFilteredHandlerComputes) {
  router_.Use([](Request& request, Response& response, Handler next) {
    return WithHead(request, response, next, [] {});
  });
  router_.Add("GET", "/", [](Request&, Response& response) {
    HoldLoopFor(absl::Milliseconds(2));
    return response.Send("done");
  });
  RunApart([&](Client& client) {
    for (int i = 0; i < 40; ++i) {
      const Timeout timeout(absl::Microseconds(100 * i));
      client.Get(url_).IgnoreError();
    }
    EXPECT_EQ(Fetch(client, ""), "done");
  });
}

TEST_P(SpreadingTest, TheWaitForALoopIsNotPartOfAHandlersTime) {
  const absl::Duration limit = absl::Hours(1);
  options_.limits.handler_timeout = limit;
  std::atomic<int> late = 0;
  std::array<std::atomic<Instant>, 2> last_ended;
  router_.Add("GET", "/", [&](Request&, Response& response) {
    // The timeout was set after the last handler on this loop had ended.
    std::atomic<Instant>& previous = last_ended[CurrentLoopIndex()];
    if (Deadline() < previous.load() + limit) ++late;
    HoldLoopFor(absl::Milliseconds(2));
    previous = Now();
    return response.Send("done");
  });
  RunApart([&](Client& client) {
    EXPECT_OK(
        ForEach(std::views::iota(0, 64), {}, [&](int) { EXPECT_EQ(Fetch(client, ""), "done"); }));
  });
  EXPECT_EQ(late, 0);
}

}  // namespace
}  // namespace weft::http
