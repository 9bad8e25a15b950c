// The chat example, as a program.

#include <csignal>
#include <optional>
#include <ranges>
#include <string>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "weft/coro/cancel.h"
#include "weft/coro/combine.h"
#include "weft/coro/patterns.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/net/http/websocket_client.h"
#include "weft/tools/testing/program.h"

namespace weft::testing {
namespace {

WEFT_FIBER_SUITE(ChatTest);

TEST_P(ChatTest, ABurstReachesHealthyReadersDropsAStuckOneAndEndsInAGoodbye) {
  constexpr int kLines = 6000;
  constexpr int kReaders = 3;
  Program chat({"tools/examples/chat", "0"}, {"WEFT_BACKEND=" + AbslUnparseFlag(GetParam())});
  const std::string url = absl::StrCat("http://127.0.0.1:", chat.ReadPort(), "/");
  http::Client client;
  auto next = [](http::WebSocket& socket) { return socket.Receive().value_or(std::nullopt); };
  auto line = [](int i) { return absl::StrCat(std::string(2000, 'x'), i); };
  int joined = 0, finished = 0;

  auto stuck = [&](http::WebSocket& socket) {
    EXPECT_TRUE(next(socket));
    ++joined;
    const Shield until_the_end;
    WaitUntil([&] { return finished == kReaders; });
    int lines = 0;
    while (next(socket)) ++lines;
    EXPECT_LT(lines, kLines);
    return absl::OkStatus();
  };
  auto healthy = [&](http::WebSocket& socket) {
    EXPECT_TRUE(next(socket));
    const bool speaks = ++joined == kReaders + 1;
    auto speak = [&] {
      for (int i = 0; speaks && i < kLines; ++i) ASSERT_OK(socket.Send(line(i)));
    };
    auto read = [&] {
      for (int i = 0; i < kLines; ++i)
        ASSERT_TRUE(next(socket).value_or(http::WebSocketMessage()).data.ends_with(line(i))) << i;
    };
    EXPECT_OK(All(speak, read));
    if (++finished == kReaders) chat.Signal(SIGTERM);
    EXPECT_FALSE(next(socket));
    EXPECT_EQ(socket.close_code(), 1001);
    return absl::OkStatus();
  };
  auto everyone = [&] {
    EXPECT_THAT(client.Get(url)->body, ::testing::HasSubstr("new WebSocket"));
    return All([&] { ConnectWebSocket(client, {.url = url + "ws"}, stuck).IgnoreError(); },
               [&] {
                 WaitUntil([&] { return joined == 1; });
                 return ForEach(std::views::iota(0, kReaders), {}, [&](int) {
                   return ConnectWebSocket(client, {.url = url + "ws"}, healthy);
                 });
               });
  };
  RunInFiber(everyone, Options({.loops = 1}));
  EXPECT_EQ(chat.ReadRest(), "");
  EXPECT_EQ(chat.Wait(), 0);
}

}  // namespace
}  // namespace weft::testing
