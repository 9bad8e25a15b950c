// What every Stream promises, checked for each kind on each back end.

#include <array>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "gtest/gtest.h"
#include "weft/coro/cancel.h"
#include "weft/coro/combine.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/coro/testing/memory_stream.h"
#include "weft/loop/testing/process_state.h"
#include "weft/net/tcp.h"

namespace weft::net {
namespace {

using testing::ErrnoIn;
using testing::ReadToEnd;
using Pair = std::pair<std::unique_ptr<Stream>, std::unique_ptr<Stream>>;

// More than the kernel will buffer.
constexpr size_t kFlood = size_t{2} << 20;

Pair TcpPair() {
  TcpListener listener = *TcpListener::Bind("127.0.0.1:0");
  TcpStream client = *TcpStream::Connect(listener.address());
  EXPECT_EQ(SetOption(client.descriptor(), SOL_SOCKET, SO_SNDBUF, 65536), 0);
  return {std::make_unique<TcpStream>(std::move(client)),
          std::make_unique<TcpStream>(*listener.Accept())};
}

Pair MemoryPair() { return testing::MemoryStreamPair(); }

class StreamTest : public testing::FiberTest {
 protected:
  static void ForEachKind(const std::function<void(Stream& near, Stream& far)>& test) {
    for (const auto& [name, make] : {std::pair{"tcp", TcpPair}, {"memory", MemoryPair}}) {
      SCOPED_TRACE(name);
      testing::RunInFiber(
          [&] {
            const Pair pair = make();
            test(*pair.first, *pair.second);
          },
          Options());
    }
  }
};
WEFT_ON_EACH_BACKEND(StreamTest);

TEST_P(StreamTest, CarriesBulkBothWaysAtOnceAndAcrossLoops) {
  const std::string sent = testing::Pattern(kFlood);
  auto exchange = [&](Stream& stream) {
    return All([&] { EXPECT_TRUE(*ReadToEnd(stream) == sent); },
               [&] {
                 WEFT_RETURN_IF_ERROR(stream.WriteAll(sent));
                 return stream.CloseWrite();
               });
  };
  ForEachKind([&](Stream& near, Stream& far) {
    EXPECT_OK(WithScope([&](Scope& scope) {
      EXPECT_OK(scope.Spawn({.loop = 1}, [&] { return exchange(far); }));
      return exchange(near);
    }));
  });
}

TEST_P(StreamTest, WritesPiecesInOrder) {
  const std::string sent = testing::Pattern(kFlood);
  std::vector<std::string_view> pieces;
  for (size_t at = 0, size = 0; at < sent.size(); at += size, size = (size * 7 + 1) % 30'011) {
    pieces.push_back(std::string_view(sent).substr(at, size));
    pieces.emplace_back();
  }
  ForEachKind([&](Stream& near, Stream& far) {
    EXPECT_OK(All([&] { EXPECT_TRUE(*ReadToEnd(far) == sent); },
                  [&] {
                    EXPECT_OK(near.WritePieces(pieces));
                    EXPECT_OK(near.WriteAll(""));
                    return near.Close();
                  }));
  });
}

TEST_P(StreamTest, HalfCloseLeavesTheOtherDirectionOpen) {
  ForEachKind([](Stream& near, Stream& far) {
    EXPECT_OK(near.WriteAll("request"));
    EXPECT_OK(near.CloseWrite());
    EXPECT_EQ(*ReadToEnd(far), "request");
    EXPECT_OK(far.WriteAll("reply"));
    EXPECT_OK(far.Close());
    EXPECT_EQ(*ReadToEnd(near), "reply");
    EXPECT_EQ(ErrnoIn(near.WriteAll("more")), EPIPE);
  });
}

TEST_P(StreamTest, TimeoutsLoseNoBytes) {
  const std::string sent = testing::Pattern(400);
  ForEachKind([&](Stream& near, Stream& far) {
    std::string received;
    EXPECT_OK(WithScope([&](Scope& scope) {
      EXPECT_OK(scope.Spawn({.loop = 1}, [&] {
        for (const char& byte : sent) {
          EXPECT_OK(far.WriteAll({&byte, 1}));
          EXPECT_OK(Sleep(absl::Microseconds(40)));
        }
      }));
      std::array<char, 8> buffer;
      for (int round = 0; received.size() < sent.size(); ++round) {
        const Timeout timeout(absl::Microseconds(round % 100));
        const absl::StatusOr<size_t> size = near.Read(buffer);
        if (size.ok()) received.append(buffer.data(), *size);
        ASSERT_TRUE(size.ok() || timeout.expired());
      }
    }));
    EXPECT_EQ(received, sent);
  });
}

TEST_P(StreamTest, ACancelledWriteNeverLooksWhole) {
  ForEachKind([](Stream& near, Stream& far) {
    {
      const Timeout timeout(absl::Milliseconds(5));
      EXPECT_EQ(ErrnoIn(near.WriteAll(std::string(kFlood, 'x'))), ETIMEDOUT);
    }
    EXPECT_EQ(ErrnoIn(near.WriteAll("more")), EPIPE);
    EXPECT_EQ(ErrnoIn(near.CloseWrite()), EPIPE);
    EXPECT_OK(near.Close());
    EXPECT_EQ(ErrnoIn(ReadToEnd(far)), ECONNRESET);
  });
}

TEST_P(StreamTest, CloseEndsPendingCallsEvenWhenCancelled) {
  ForEachKind([](Stream& near, Stream& far) {
    EXPECT_OK(All([&] { EXPECT_EQ(ErrnoIn(ReadToEnd(near)), ECANCELED); },
                  [&] { EXPECT_FALSE(near.WriteAll(std::string(kFlood, 'x')).ok()); },
                  [&] {
                    const Timeout expired(absl::ZeroDuration());
                    return near.Close();
                  }));
    EXPECT_OK(near.Close());
    EXPECT_EQ(ErrnoIn(ReadToEnd(near)), EBADF);
    EXPECT_EQ(ErrnoIn(ReadToEnd(far)), ECONNRESET);
  });
}

TEST_P(StreamTest, CloseWaitsUntilEveryCallHasReturned) {
  for (int yields = 0; yields < 4; ++yields) {
    ForEachKind([yields](Stream& near, Stream& far) {
      bool returned = false;
      char byte = 0;
      auto close = [&] {
        for (int i = 0; i < yields; ++i) EXPECT_OK(Sleep(absl::ZeroDuration()));
        EXPECT_OK(near.Close());
        EXPECT_TRUE(returned);
      };
      auto read = [&] {
        while (near.Read({&byte, 1}).ok()) {
        }
        returned = true;
      };
      EXPECT_OK(far.WriteAll(std::string(1000, 'x')));
      EXPECT_OK(All(read, close, close));
    });
  }
}

TEST_P(StreamTest, AWriteThatRacesCloseIsWholeOrReset) {
  for (const size_t size : {size_t{5}, kFlood}) {
    ForEachKind([size](Stream& near, Stream& far) {
      bool written = false;
      EXPECT_OK(All([&] { written = near.WriteAll(std::string(size, 'x')).ok(); },
                    [&] { return near.Close(); }));
      const absl::StatusOr<std::string> received = ReadToEnd(far);
      EXPECT_EQ(received.ok(), written);
      EXPECT_TRUE(!written || received->size() == size);
    });
  }
}

TEST_P(StreamTest, AnEmptyBufferIsNotMistakenForTheEnd) {
  ForEachKind(
      [](Stream& near, Stream&) { EXPECT_TRUE(absl::IsInvalidArgument(near.Read({}).status())); });
}

TEST_P(StreamTest, AStreamThatIsAlwaysReadyLetsOthersRun) {
  ForEachKind([](Stream& near, Stream& far) {
    EXPECT_OK(far.WriteAll(std::string(20'000, 'x')));
    int reads = 0;
    char byte = 0;
    auto hog = [&] {
      while (reads < 20'000 && near.Read({&byte, 1}).ok()) ++reads;
    };
    EXPECT_OK(Race(hog, [] { return Sleep(absl::ZeroDuration()); }));
    EXPECT_LT(reads, 20'000);
  });
}

TEST_P(StreamTest, SteadyTransfersDoNotAllocate) {
  ForEachKind([](Stream& near, Stream& far) {
    char byte = 0;
    size_t before = 0;
    for (int round = 0; round < 100; ++round) {
      if (round == 5) before = testing::Allocations();
      ASSERT_TRUE(
          All([&] { return near.Read({&byte, 1}); }, [&] { return far.WriteAll("x"); }).ok());
    }
    EXPECT_EQ(testing::Allocations(), before);
  });
}

TEST_P(StreamTest, ASecondReaderNamesTheRule) {
  EXPECT_DEATH(ForEachKind([](Stream& near, Stream&) {
                 auto read = [&] { return ReadToEnd(near); };
                 All(read, read).IgnoreError();
               }),
               "one reader and one writer");
}

}  // namespace
}  // namespace weft::net
