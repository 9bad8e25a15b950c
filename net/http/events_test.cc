#include "weft/net/http/events.h"

#include "absl/time/time.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/net/http/testing.h"

namespace weft::http {
namespace {

using EventsTest = ServedTest;
WEFT_ON_EACH_BACKEND_AND_VERSION(EventsTest);

TEST_P(EventsTest, StayTextAreKeptAliveAndEndCleanlyOnADrain) {
  auto body = [](EventStream& events) {
    EXPECT_TRUE(absl::IsInvalidArgument(events.Send({.type = "a\ndata: forged"})));
    EXPECT_OK(events.Send(
        {.data = "a\r\n\revent: b", .type = "t", .id = "7", .retry = absl::Seconds(1)}));
    return testing::Forever();
  };
  Run([&](Request&,
          Response& response) { return StreamEvents(response, body, absl::Milliseconds(1)); },
      [&] {
        EXPECT_OK(client_->Send({.url = url_}, [&](IncomingReply& reply) {
          EXPECT_EQ(reply.headers().Get("Content-Type"), "text/event-stream");
          EXPECT_THAT(
              ReadThrough(reply.body(), "b\n\n"),
              EndsWith("event: t\nid: 7\nretry: 1000\ndata: a\ndata: \ndata: event: b\n\n"));
          EXPECT_EQ(ReadThrough(reply.body(), "\n\n"), ":\n\n");
          drain_.Cancel();
          return ReadToEnd(reply.body()).status();
        }));
      });
  EXPECT_THAT(errors_, IsEmpty());
}

}  // namespace
}  // namespace weft::http
