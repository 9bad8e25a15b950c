// What a request costs the server.

#include <array>
#include <string>

#include "gtest/gtest.h"
#include "weft/coro/patterns.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/loop/testing/process_state.h"
#include "weft/net/http/server.h"

namespace weft::http {
namespace {

WEFT_FIBER_SUITE(HttpCostTest);

WEFT_FIBER_TEST(HttpCostTest, ABatchOfRequestsIsOneReadAndOneWriteAndAllocatesNothing) {
  net::TcpListener listener = *net::TcpListener::Bind("127.0.0.1:0");
  net::TcpStream client = *net::TcpStream::Connect(listener.address());
  net::TcpStream server = *listener.Accept();
  auto hello = [](Request&, Response& response) {
    response.AddHeader("Content-Type", "text/plain");
    return response.Send("Hello, World!");
  };
  auto ask = [&] {
    for (const size_t depth : {1, 16}) {
      std::string requests;
      for (size_t i = 0; i < depth; ++i)
        requests += "GET /a/long/enough/path HTTP/1.1\r\nHost: h\r\n\r\n";
      std::array<char, 4096> buffer;
      size_t allocations = 0;
      uint64_t operations = 0;
      const Instant start = Now();
      for (int round = 0; round < 110; ++round) {
        if (round == 10) {
          allocations = testing::Allocations();
          operations = CurrentLoop().stats().operations;
        }
        ASSERT_OK(client.WriteAll(requests));
        ASSERT_EQ(*client.Read(buffer), depth * 115);
      }
      // The date is formatted anew each second.
      EXPECT_LE(testing::Allocations() - allocations,
                2 * (absl::ToInt64Seconds(Now() - start) + 1));
      // The server may or may not have begun its next read.
      EXPECT_NEAR(CurrentLoop().stats().operations - operations, 100 * 4, 1);
    }
  };
  EXPECT_OK(WithService([&] { return ServeConnection(server, hello); }, ask));
}

}  // namespace
}  // namespace weft::http
