// What every Stream promises, checked for each kind on each back end.

#include <array>
#include <csignal>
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
#include "weft/loop/pipe.h"
#include "weft/loop/testing/process_state.h"
#include "weft/net/buffered_stream.h"
#include "weft/net/sim/simulation.h"
#include "weft/net/tcp.h"
#include "weft/net/tls/certificates.h"
#include "weft/net/unix.h"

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

Pair UnixPair() {
  auto [near, far] = *UnixStream::Pair();
  return {std::make_unique<UnixStream>(std::move(near)),
          std::make_unique<UnixStream>(std::move(far))};
}

Pair PipePair() {
  Pipe pipe = *OpenPipe();
  return {std::make_unique<DescriptorStream>(std::move(pipe.write_end)),
          std::make_unique<DescriptorStream>(std::move(pipe.read_end))};
}

Pair MemoryPair() { return testing::MemoryStreamPair(); }

Pair TlsOver(const Pair& inner) {
  static const tls::TestAuthority authority;
  const auto server = *tls::ServerContext::Create({.identities = {authority.Issue("localhost")}});
  const auto client = *tls::ClientContext::Create({.roots = authority.root()});
  auto [near, far] = *All([&] { return client.Connect(*inner.first, "localhost"); },
                          [&] { return server.Accept(*inner.second); });
  return {std::make_unique<tls::Stream>(std::move(near)),
          std::make_unique<tls::Stream>(std::move(far))};
}

Pair BufferedOver(const Pair& inner) {
  const BufferOptions options{.write_buffer = 0};  // Held writes are tested apart.
  return {std::make_unique<BufferedStream>(*inner.first, options),
          std::make_unique<BufferedStream>(*inner.second, options)};
}

// What a test relies on, beyond `near` writing and `far` reading.
enum Needs : unsigned { kOneWay = 0, kTwoWay = 1, kResets = 2, kNoAllocation = 4 };

struct Kind {
  const char* name;
  unsigned has;
  Pair (*make)();
  Pair (*wrap)(const Pair&);
};

constexpr Kind kKinds[] = {
    {"tcp", kTwoWay | kResets | kNoAllocation, TcpPair, nullptr},
    {"unix", kTwoWay | kNoAllocation, UnixPair, nullptr},
    {"pipe", kNoAllocation, PipePair, nullptr},
    {"memory", kTwoWay | kResets | kNoAllocation, MemoryPair, nullptr},
    {"tls", kTwoWay | kResets, TcpPair, TlsOver},
    {"buffered", kTwoWay | kResets | kNoAllocation, TcpPair, BufferedOver},
};

class StreamTest : public testing::FiberTest {
 protected:
  static void ForEachKind(unsigned needs,
                          const std::function<void(Stream& near, Stream& far)>& test) {
    for (const Kind& kind : kKinds) {
      if ((kind.has & needs) != needs) continue;
      SCOPED_TRACE(kind.name);
      auto run = [&] {
        const Pair inner = kind.make();
        const Pair outer = kind.wrap != nullptr ? kind.wrap(inner) : Pair();
        const Pair& pair = kind.wrap != nullptr ? outer : inner;
        test(*pair.first, *pair.second);
        return absl::OkStatus();
      };
      if (!simulated()) {
        testing::RunInFiber(run, Options());
      } else if (kind.make == MemoryPair ||
                 (kind.make == TcpPair && (needs & kNoAllocation) == 0)) {
        EXPECT_OK(sim::Simulation(1).Run(run, {.loops = 2}));
      }
    }
  }
};
WEFT_ON_EACH_BACKEND_AND_SIM(StreamTest);

TEST_P(StreamTest, CarriesBulkBothWaysAtOnceAndAcrossLoops) {
  const std::string sent = testing::Pattern(kFlood);
  auto exchange = [&](Stream& stream) {
    return All([&] { EXPECT_TRUE(*ReadToEnd(stream) == sent); },
               [&] {
                 WEFT_RETURN_IF_ERROR(stream.WriteAll(sent));
                 return stream.CloseWrite();
               });
  };
  ForEachKind(kTwoWay, [&](Stream& near, Stream& far) {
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
  ForEachKind(kOneWay, [&](Stream& near, Stream& far) {
    EXPECT_OK(All([&] { EXPECT_TRUE(*ReadToEnd(far) == sent); },
                  [&] {
                    EXPECT_OK(near.WritePieces(pieces));
                    EXPECT_OK(near.WriteAll(""));
                    return near.Close();
                  }));
  });
}

TEST_P(StreamTest, HalfCloseLeavesTheOtherDirectionOpen) {
  ForEachKind(kTwoWay, [](Stream& near, Stream& far) {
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
  ForEachKind(kOneWay, [&](Stream& near, Stream& far) {
    std::string received;
    EXPECT_OK(WithScope([&](Scope& scope) {
      EXPECT_OK(scope.Spawn({.loop = 1}, [&] {
        for (const char& byte : sent) {
          EXPECT_OK(near.WriteAll({&byte, 1}));
          EXPECT_OK(Sleep(absl::Microseconds(40)));
        }
      }));
      std::array<char, 8> buffer;
      for (int round = 0; received.size() < sent.size(); ++round) {
        const Timeout timeout(absl::Microseconds(round % 100));
        const absl::StatusOr<size_t> size = far.Read(buffer);
        if (size.ok()) received.append(buffer.data(), *size);
        ASSERT_TRUE(size.ok() || timeout.expired());
      }
    }));
    EXPECT_EQ(received, sent);
  });
}

TEST_P(StreamTest, ACancelledWriteNeverLooksWhole) {
  ForEachKind(kResets, [](Stream& near, Stream& far) {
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
  ForEachKind(kTwoWay | kResets, [](Stream& near, Stream& far) {
    int begun = 0;
    EXPECT_OK(All(
        [&] {
          ++begun;
          EXPECT_EQ(ErrnoIn(ReadToEnd(near)), ECANCELED);
        },
        [&] {
          ++begun;
          EXPECT_FALSE(near.WriteAll(std::string(kFlood, 'x')).ok());
        },
        [&] {
          while (begun < 2) Yield();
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
    ForEachKind(kOneWay, [yields](Stream& near, Stream& far) {
      bool returned = false;
      bool begun = false;
      char byte = 0;
      auto close = [&] {
        while (!begun) Yield();
        for (int i = 0; i < yields; ++i) EXPECT_OK(Sleep(absl::ZeroDuration()));
        EXPECT_OK(far.Close());
        EXPECT_TRUE(returned);
      };
      auto read = [&] {
        begun = true;
        while (far.Read({&byte, 1}).ok()) {
        }
        returned = true;
      };
      EXPECT_OK(near.WriteAll(std::string(1000, 'x')));
      EXPECT_OK(All(read, close, close));
    });
  }
}

TEST_P(StreamTest, AWriteThatRacesCloseIsWholeOrReset) {
  for (const size_t size : {size_t{5}, kFlood}) {
    ForEachKind(kResets, [size](Stream& near, Stream& far) {
      bool written = false;
      bool begun = false;
      EXPECT_OK(All(
          [&] {
            begun = true;
            written = near.WriteAll(std::string(size, 'x')).ok();
          },
          [&] {
            while (!begun) Yield();
            return near.Close();
          }));
      const absl::StatusOr<std::string> received = ReadToEnd(far);
      EXPECT_EQ(received.ok(), written);
      EXPECT_TRUE(!written || received->size() == size);
    });
  }
}

TEST_P(StreamTest, AnEmptyBufferIsNotMistakenForTheEnd) {
  ForEachKind(kOneWay, [](Stream& near, Stream&) {
    EXPECT_TRUE(absl::IsInvalidArgument(near.Read({}).status()));
  });
}

TEST_P(StreamTest, AStreamThatIsAlwaysReadyLetsOthersRun) {
  ForEachKind(kOneWay, [](Stream& near, Stream& far) {
    EXPECT_OK(near.WriteAll(std::string(20'000, 'x')));
    int reads = 0;
    char byte = 0;
    auto hog = [&] {
      while (reads < 20'000 && far.Read({&byte, 1}).ok()) ++reads;
    };
    EXPECT_OK(Race(hog, [] { return Sleep(absl::ZeroDuration()); }));
    EXPECT_LT(reads, 20'000);
  });
}

TEST_P(StreamTest, SteadyTransfersDoNotAllocate) {
  ForEachKind(kNoAllocation, [](Stream& near, Stream& far) {
    char byte = 0;
    size_t before = 0;
    for (int round = 0; round < 100; ++round) {
      if (round == 5) before = testing::Allocations();
      ASSERT_TRUE(
          All([&] { return far.Read({&byte, 1}); }, [&] { return near.WriteAll("x"); }).ok());
    }
    EXPECT_EQ(testing::Allocations(), before);
  });
}

TEST_P(StreamTest, ASecondReaderNamesTheRule) {
  EXPECT_DEATH(ForEachKind(kOneWay,
                           [](Stream&, Stream& far) {
                             auto read = [&] { return ReadToEnd(far); };
                             All(read, read).IgnoreError();
                           }),
               "one reader and one writer");
}

TEST_P(StreamTest, ASecondWriterNamesTheRuleInsteadOfMixingItsBytesIn) {
  EXPECT_DEATH(ForEachKind(kOneWay,
                           [](Stream& near, Stream&) {
                             auto write = [&] {
                               return near.WriteAll(std::string(4 * kFlood, 'x'));
                             };
                             All(write, write).IgnoreError();
                           }),
               "one reader and one writer");
}

TEST_P(StreamTest, ACancelledWriteSomeCanBeResumed) {
  const std::string sent = testing::Pattern(kFlood);
  ForEachKind(kOneWay, [&](Stream& near, Stream& far) {
    std::string_view rest = sent;
    auto write = [&](absl::Duration patience) {
      const Timeout timeout(patience);
      for (absl::StatusOr<size_t> size; !rest.empty() && (size = near.WriteSome(rest)).ok();)
        rest.remove_prefix(*size);
    };
    write(absl::Milliseconds(10));
    EXPECT_OK(All([&] { return write(absl::InfiniteDuration()), near.CloseWrite(); },
                  [&] { EXPECT_TRUE(*ReadToEnd(far) == sent); }));
  });
}

TEST_P(StreamTest, WritingToAPeerThatLeftIsAnErrorNotASignal) {
  ForEachKind(kOneWay, [](Stream& near, Stream& far) {
    EXPECT_OK(far.Close());
    int error = 0;
    while (error == 0) error = ErrnoIn(near.WriteAll("x"));
    EXPECT_TRUE(error == EPIPE || error == ECONNRESET) << error;
    EXPECT_OK(near.Close());
  });
}

TEST_P(StreamTest, ClosingAfterThePeerHasAbortedIsNoSignalEither) {
  ASSERT_EQ(std::signal(SIGPIPE, SIG_DFL), SIG_DFL);
  ForEachKind(kResets, [](Stream& near, Stream& far) {
    far.Abort();
    far.Close().IgnoreError();
    EXPECT_EQ(ErrnoIn(ReadToEnd(near)), ECONNRESET);
    near.CloseWrite().IgnoreError();
    EXPECT_OK(near.Close());
  });
  EXPECT_EQ(std::signal(SIGPIPE, SIG_DFL), SIG_DFL);
}

}  // namespace
}  // namespace weft::net
