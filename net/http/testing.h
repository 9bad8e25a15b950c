// What HTTP's own tests share.

#ifndef WEFT_NET_HTTP_TESTING_H_
#define WEFT_NET_HTTP_TESTING_H_

#include <cstddef>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "weft/coro/cancel.h"
#include "weft/coro/combine.h"
#include "weft/coro/patterns.h"
#include "weft/coro/status.h"
#include "weft/coro/stream.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/coro/testing/memory_stream.h"
#include "weft/net/http/client.h"
#include "weft/net/http/server.h"
#include "weft/net/tcp.h"

namespace weft::http {

using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using testing::ReadToEnd;
using ::testing::StartsWith;

inline constexpr char kGet[] = "GET /p?q HTTP/1.1\r\nHost: h\r\n\r\n";
inline constexpr char kPost[] = "POST / HTTP/1.1\r\nHost: h\r\n";

inline absl::Status Describe(Request& request, Response& response) {
  WEFT_ASSIGN_OR_RETURN(const std::string body, request.ReadAll());
  return response.Send(absl::StrCat(request.method(), " ", request.path(), " ", request.query(),
                                    " ", request.headers().Get("x-tag").value_or("-"), " ", body));
}

inline absl::Status Hello(Request&, Response& response) { return response.Send("hello"); }

inline std::string WithoutDates(std::string text) {
  for (size_t at = 0; (at = text.find("Date: ")) != std::string::npos;) text.erase(at, 37);
  return text;
}

inline std::string Ok(std::string_view body, std::string_view more_headers = "") {
  return absl::StrCat("HTTP/1.1 200 OK\r\nContent-Length: ", body.size(), "\r\n", more_headers,
                      "\r\n", body);
}

struct Scenario {
  Limits limits;
  bool half_close = true;
  ErrorRenderer render_error;
};

// Everything that the server sends back, or "reset". The input goes whole, and then a byte at a
// time, which must make no difference.
inline std::string Exchange(const std::string& input, Handler handler = Describe,
                            const Scenario& setup = {}) {
  std::vector<std::string> outputs;
  for (const size_t capacity : {1 << 20, 1}) {
    const auto [client, server] = testing::MemoryStreamPair(capacity);
    EXPECT_OK(All(
        [&] {
          EXPECT_OK(ServeConnection(*server, handler,
                                    {.limits = setup.limits, .render_error = setup.render_error}));
          return server->Close();
        },
        [&] {
          // A refusal may have closed it already.
          if (client->WriteAll(input).ok() && setup.half_close) client->CloseWrite().IgnoreError();
        },
        [&] {
          outputs.push_back(WithoutDates(ReadToEnd(*client).value_or("reset")));
          return client->Close();
        }));
  }
  EXPECT_EQ(outputs[0], outputs[1]);
  return outputs[0];
}

// A server on two loops, and a client for it.
class ServedTest : public testing::FiberTest {
 protected:
  ServedTest() {
    options_.serve.on_error = [this](const absl::Status& error) {
      Note(errors_, std::string(error.message()));
    };
  }

  // Whether `client_` speaks it.
  static bool over_http2() {
    return std::string_view(::testing::UnitTest::GetInstance()->current_test_suite()->name())
        .starts_with("Http2/");
  }

  // Calls `body` while `handler` is served. Handlers that never end hang the test.
  void Run(Handler handler, absl::FunctionRef<void()> body) {
    options_.serve.grace_period = absl::Hours(1);
    auto serve = [&] {
      const CancelOn block(drain_);
      return Serve(listener_, handler, options_);
    };
    testing::RunInFiber(
        [&] {
          return WithService(serve, [&] {
            body();
            client_ = nullptr;
          });
        },
        Options());
  }

  void LogResponses() {
    options_.on_response = [this](const Request& request, const Response& response) {
      Note(log_,
           absl::StrCat(request.path(), " ", response.status(), response.whole() ? "" : " cut"));
    };
  }

  net::TcpStream Dial(std::string_view sent) {
    net::TcpStream stream = *net::TcpStream::Connect(listener_.address());
    EXPECT_OK(stream.WriteAll(sent));
    return stream;
  }

  // Reads until `end` has come, or the stream has ended.
  static std::string ReadThrough(Stream& stream, std::string_view end) {
    std::string seen;
    for (char byte = 0; !seen.ends_with(end) && stream.Read({&byte, 1}).value_or(0) == 1;)
      seen += byte;
    return WithoutDates(seen);
  }

  net::TcpListener listener_ = *net::TcpListener::Bind("127.0.0.1:0");
  const std::string url_ = absl::StrCat("http://", listener_.address(), "/");
  std::unique_ptr<Client> client_ = std::make_unique<Client>(
      ClientOptions{.http2 = over_http2() ? Http2::kAlways : Http2::kIfOffered});
  ServerOptions options_;
  CancelHandle drain_;
  // To be read once Run has returned.
  std::vector<std::string> errors_;
  std::vector<std::string> log_;

 private:
  void Note(std::vector<std::string>& lines, std::string line) {
    const std::lock_guard lock(mutex_);
    lines.push_back(std::move(line));
  }

  std::mutex mutex_;
};

// For a suite of ServedTest: on each back end, and once more with a client that speaks HTTP/2.
#define WEFT_ON_EACH_BACKEND_AND_VERSION(suite)                                          \
  WEFT_ON_EACH_BACKEND(suite);                                                           \
  INSTANTIATE_TEST_SUITE_P(Http2, suite, ::testing::Values(::weft::BackendKind::kEpoll), \
                           ::weft::testing::NameOf)

// Writes what it reads.
inline absl::Status Pump(auto& from, Response& to) {
  for (std::string buffer(16384, '\0');;) {
    WEFT_ASSIGN_OR_RETURN(const size_t size, from.Read(buffer));
    if (size == 0) return absl::OkStatus();
    WEFT_RETURN_IF_ERROR(to.Write({buffer.data(), size}));
  }
}

inline std::string Get(std::string_view line, std::string_view fields = "") {
  return absl::StrCat(line, " HTTP/1.1\r\nHost: h\r\n", fields, "\r\n");
}
inline std::string Post(std::string_view fields, std::string_view body) {
  return absl::StrCat(kPost, fields, "Content-Length: ", body.size(), "\r\n\r\n", body);
}

}  // namespace weft::http

#endif  // WEFT_NET_HTTP_TESTING_H_
