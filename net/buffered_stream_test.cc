#include "weft/net/buffered_stream.h"

#include <random>
#include <string>
#include <vector>

#include "absl/time/clock.h"
#include "gtest/gtest.h"
#include "weft/coro/cancel.h"
#include "weft/coro/combine.h"
#include "weft/coro/descriptor_stream.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/coro/testing/memory_stream.h"
#include "weft/coro/testing/run_in_fiber.h"
#include "weft/loop/pipe.h"
#include "weft/net/copy.h"

namespace weft::net {
namespace {

using testing::ErrnoIn;
using testing::MemoryStreamPair;

WEFT_FIBER_SUITE(BufferedTest);

WEFT_TEST(Buffered, ReadsRecordsHoweverTheyArrive) {
  for (const size_t capacity : {1, 3, 4096, 100'000}) {
    std::minstd_rand random(capacity);
    std::vector<std::string> records(60);
    for (std::string& record : records)
      record = std::string(random() % (capacity > 3 ? 9000 : 20), '\r') + "\r\n";
    const auto [near, far] = MemoryStreamPair(capacity);
    BufferedStream reader(*far);
    auto write = [&] {
      for (const std::string& record : records) EXPECT_OK(near->WriteAll(record));
      return near->CloseWrite();
    };
    EXPECT_OK(All(write, [&] {
      for (const std::string& record : records) {
        ASSERT_TRUE(*(random() % 2 == 0 ? reader.ReadUntil("\r\n")
                                        : reader.ReadExactly(record.size())) == record);
      }
      EXPECT_EQ(*reader.ReadUntil("\n"), "");
      EXPECT_EQ(*reader.ReadExactly(1), "");
    }));
  }
}

WEFT_TEST(Buffered, ATimeoutALimitOrAnEarlyEndLosesNoBytes) {
  const auto [near, far] = MemoryStreamPair();
  BufferedStream reader(*far, {.max_read = 5});
  EXPECT_OK(near->WriteAll("ab"));
  {
    const Timeout timeout(absl::Milliseconds(1));
    EXPECT_EQ(ErrnoIn(reader.ReadUntil("\n")), ETIMEDOUT);
  }
  EXPECT_OK(near->WriteAll("cd\n12345\nxy"));
  EXPECT_OK(near->Close());
  EXPECT_EQ(*reader.ReadUntil("\n"), "abcd\n");
  EXPECT_TRUE(absl::IsResourceExhausted(reader.ReadUntil("\n").status()));
  EXPECT_TRUE(absl::IsResourceExhausted(reader.ReadExactly(6).status()));
  EXPECT_EQ(*reader.ReadExactly(5), "12345");
  EXPECT_TRUE(absl::IsOutOfRange(reader.ReadExactly(4).status()));
  EXPECT_EQ(*reader.ReadToEnd(10), "\nxy");
}

// Over sockets that keep message bounds, each message is one system call.
WEFT_FIBER_TEST(BufferedTest, PipelinedRepliesLeaveTogetherWhenTheReadParks) {
  auto [first, second] = *OpenSocketPair(SOCK_SEQPACKET);
  DescriptorStream client(std::move(first)), inner(std::move(second));
  BufferedStream server(inner);
  auto serve = [&]() -> absl::Status {
    for (;;) {
      WEFT_ASSIGN_OR_RETURN(const std::string_view line, server.ReadUntil("\n"));
      if (line.empty()) return server.Close();
      WEFT_RETURN_IF_ERROR(server.WritePieces({"re:", line}));
    }
  };
  EXPECT_OK(All(serve, [&] {
    std::string reply(100, '\0');
    for (int round = 0; round < 3; ++round) {
      EXPECT_OK(client.WriteAll("a\nb\nc\n"));
      EXPECT_EQ(reply.substr(0, *client.Read(reply)), "re:a\nre:b\nre:c\n");
    }
    return client.Close();
  }));
}

WEFT_TEST(Buffered, AReadIsNotHeldUpByItsOwnFlushAndItsTimeoutLosesNoOutput) {
  const auto [near, far] = MemoryStreamPair(4);
  BufferedStream stream(*near);
  EXPECT_OK(stream.WriteAll("more than the peer has room for"));
  {
    const Timeout timeout(absl::Milliseconds(1));
    EXPECT_EQ(ErrnoIn(stream.ReadExactly(1)), ETIMEDOUT);
  }
  EXPECT_OK(All([&] { EXPECT_EQ(*stream.ReadExactly(12), "peer's first"); },
                [&] { return far->WriteAll("peer's first"); }));
  EXPECT_OK(All([&] { return stream.Close(); },
                [&] { EXPECT_EQ(*far->ReadToEnd(100), "more than the peer has room for"); }));
}

WEFT_TEST(Buffered, DroppingUnflushedBytesResets) {
  auto [near, far] = MemoryStreamPair();
  EXPECT_OK(BufferedStream(*near).WriteAll("never sent"));
  near.reset();
  EXPECT_EQ(ErrnoIn(far->ReadToEnd(100)), ECONNRESET);
}

WEFT_TEST(Buffered, AFlushThatFailsAbortsTheStream) {
  const auto [near, far] = testing::MemoryStreamPair();
  BufferedStream stream(*near);
  EXPECT_OK(stream.WriteAll("held"));
  EXPECT_OK(far->Close());
  EXPECT_FALSE(stream.Flush().ok());
  EXPECT_TRUE(absl::IsFailedPrecondition(stream.WriteAll("more")));
}

WEFT_TEST(CopyBothWays, PassesOnAHalfCloseAndKeepsTheOtherWayOpen) {
  const auto [client, front] = MemoryStreamPair();
  const auto [back, server] = MemoryStreamPair();
  const std::string reply = testing::Pattern(1'000'000);
  CopyCounts counts;
  EXPECT_OK(All([&] { return CopyBothWays(*front, *back, absl::Hours(1), &counts); },
                [&] {
                  EXPECT_OK(client->WriteAll("request"));
                  EXPECT_OK(client->CloseWrite());
                  EXPECT_TRUE(*client->ReadToEnd(reply.size()) == reply);
                },
                [&] {
                  EXPECT_EQ(*server->ReadToEnd(10), "request");
                  EXPECT_OK(server->WriteAll(reply));
                  return server->Close();
                }));
  EXPECT_EQ(counts.a_to_b, 7U);
  EXPECT_EQ(counts.b_to_a, reply.size());
}

WEFT_TEST(CopyBothWays, AResetOrIdlenessResetsBothSides) {
  for (const bool idle : {false, true}) {
    const auto [client, front] = MemoryStreamPair();
    const auto [back, server] = MemoryStreamPair();
    server->Abort();
    if (!idle) EXPECT_OK(server->Close());
    EXPECT_EQ(ErrnoIn(CopyBothWays(*front, *back, idle ? absl::Milliseconds(1) : absl::Hours(1))),
              idle ? ETIMEDOUT : ECONNRESET);
    EXPECT_OK(front->Close());
    EXPECT_EQ(ErrnoIn(client->ReadToEnd(1)), ECONNRESET);
  }
}

// The blocked loop finds the buffer's own idle timer and this timeout due together.
WEFT_TEST(BufferedStreamIdle, ATimeoutOfASecondIsStillATimeout) {
  const auto [near, far] = testing::MemoryStreamPair();
  BufferedStream stream(*near);
  const Timeout timeout(absl::Milliseconds(1010));
  EXPECT_TRUE(absl::IsDeadlineExceeded(All([&] { return stream.ReadUntil("\n").status(); },
                                           [] { absl::SleepFor(absl::Milliseconds(1020)); })));
}

}  // namespace
}  // namespace weft::net
