#include "weft/net/serve.h"

#include <sys/resource.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "absl/time/clock.h"
#include "gtest/gtest.h"
#include "weft/coro/combine.h"
#include "weft/coro/event.h"
#include "weft/coro/offload.h"
#include "weft/coro/patterns.h"
#include "weft/coro/per_loop.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/loop/unique_fd.h"
#include "weft/net/buffered_stream.h"
#include "weft/net/tls/certificates.h"

namespace weft::net {
namespace {

using testing::ErrnoIn;
using testing::ReadToEnd;

char ReadByte(Stream& stream) {
  char byte = 0;
  return stream.Read({&byte, 1}).value_or(0) == 1 ? byte : '\0';
}

class ServeTest : public testing::FiberTest {
 protected:
  // Serves until `client` returns or calls `drain_.Cancel()`.
  void Run(const std::function<absl::Status(TcpStream&)>& handler,
           const std::function<void()>& client, size_t loops = 2) {
    options_.on_error = [this](const absl::Status& error) {
      const std::lock_guard lock(mutex_);
      errors_.push_back(error);
    };
    auto serve = [&] {
      const CancelOn block(drain_);
      return Serve(listener_, handler, options_);
    };
    testing::RunInFiber([&] { return All(serve, [&] { client(), drain_.Cancel(); }); },
                        Options({.loops = loops}));
  }

  TcpStream Connect() { return *TcpStream::Connect(listener_.address()); }

  TcpListener listener_ = *TcpListener::Bind("127.0.0.1:0");
  ServeOptions options_;
  CancelHandle drain_;
  std::mutex mutex_;
  std::vector<absl::Status> errors_;
};
WEFT_ON_EACH_BACKEND(ServeTest);

absl::Status SayLoopAndWait(TcpStream& stream) {
  WEFT_RETURN_IF_ERROR(stream.WriteAll(std::to_string(CurrentLoopIndex())));
  return ReadToEnd(stream).status();
}

TEST_P(ServeTest, AnotherLoopAcceptsWhileServesOwnIsHeld) {
  Run(SayLoopAndWait, [&] {
    TcpStream first = Connect();
    ReadByte(first);
    // These calls block, and so hold loop 0 until they are answered.
    const UniqueFd socket(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
    ASSERT_EQ(connect(socket.get(), listener_.address().data(), listener_.address().size()), 0);
    char loop = 0;
    EXPECT_EQ(TEMP_FAILURE_RETRY(read(socket.get(), &loop, 1)), 1);
    EXPECT_EQ(loop, '1');
  });
}

TEST_P(ServeTest, AWholeBacklogIsAcceptedWithoutWaitingForBusyFibers) {
  std::vector<UniqueFd> sockets(120);
  for (UniqueFd& each : sockets) {
    each = UniqueFd(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
    ASSERT_EQ(connect(each.get(), listener_.address().data(), listener_.address().size()), 0);
  }
  size_t started = 0;
  Run([&](TcpStream&) { return ++started, absl::OkStatus(); },
      [&] {
        int rounds = 0;
        for (; started < sockets.size(); Yield()) rounds += started > 0 ? 1 : 0;
        EXPECT_LE(rounds, 1);
      },
      1);
}

TEST_P(ServeTest, ClientsWaitWhenThereIsNoFiberForThem) {
  auto serve = [&] {
    return Serve(listener_, SayLoopAndWait, {.on_error = [](const absl::Status&) {}});
  };
  auto visit = [&] {
    std::vector<TcpStream> crowd(40);
    for (TcpStream& stream : crowd) EXPECT_OK((stream = Connect()).CloseWrite());
    for (TcpStream& stream : crowd) EXPECT_EQ(ReadToEnd(stream).value_or("").size(), 1U);
  };
  testing::RunInFiber([&] { return WithService(serve, visit); },
                      Options({.loops = 2, .max_fibers_per_loop = 4}));
}

TEST_P(ServeTest, AFailureEndsOnlyItsOwnConnection) {
  auto handler = [](TcpStream& stream) -> absl::Status {
    const char command = ReadByte(stream);
    if (command == 't') throw std::runtime_error("thrown");
    WEFT_RETURN_IF_ERROR(stream.WriteAll("bye"));
    return command == 'e' ? absl::DataLossError("returned") : absl::OkStatus();
  };
  Run(handler, [&] {
    for (const char* command : {"t", "e", "."}) {
      TcpStream stream = Connect();
      EXPECT_OK(stream.WriteAll(command));
      EXPECT_EQ(ReadToEnd(stream).value_or("reset"), *command == '.' ? "bye" : "reset");
    }
  });
  EXPECT_EQ(errors_, (std::vector{FromDependency(absl::InternalError("exception: thrown")),
                                  absl::DataLossError("returned")}));
}

TEST_P(ServeTest, AHandlerThatEndsTheStreamItselfMayStillFail) {
  auto handler = [](TcpStream& stream) -> absl::Status {
    const bool half = ReadByte(stream) == 'h';
    WEFT_RETURN_IF_ERROR(stream.WriteAll(testing::Pattern(1 << 20)));
    WEFT_RETURN_IF_ERROR(half ? stream.CloseWrite() : stream.Close());
    return absl::InvalidArgumentError("refused");
  };
  Run(handler, [&] {
    for (const char* command : {"h", "c"}) {
      TcpStream stream = Connect();
      EXPECT_OK(stream.WriteAll(command));
      EXPECT_TRUE(ReadToEnd(stream).value_or("reset") == testing::Pattern(1 << 20));
    }
  });
  EXPECT_EQ(errors_.size(), 2U);
}

TEST_P(ServeTest, BytesLeftInABufferAreSentIfTheHandlerSucceeds) {
  const tls::TestAuthority authority;
  const auto server = *tls::ServerContext::Create({.identities = {authority.Issue("a.test")}});
  const auto client = *tls::ClientContext::Create({.roots = authority.root()});
  auto reply = [](Stream& stream) -> absl::Status {
    BufferedStream lower(stream);
    WEFT_RETURN_IF_ERROR(lower.WriteAll("whole "));
    BufferedStream upper(lower, {});
    return upper.WriteAll("reply");
  };
  auto handler = [&](TcpStream& tcp) -> absl::Status {
    const char command = ReadByte(tcp);
    if (command == 's' || command == 'u') {
      WEFT_ASSIGN_OR_RETURN(tls::Stream secure, server.Accept(tcp));
      return command == 's' ? reply(secure) : secure.WriteAll("whole reply");
    }
    WEFT_RETURN_IF_ERROR(reply(tcp));
    return command == 'e' ? absl::AbortedError("failed") : absl::OkStatus();
  };
  Run(handler, [&] {
    for (const char* command : {".", "s", "u", "e"}) {
      TcpStream tcp = Connect();
      EXPECT_OK(tcp.WriteAll(command));
      std::optional<tls::Stream> secure;
      if (*command == 's' || *command == 'u') secure = *client.Connect(tcp, "a.test");
      EXPECT_EQ((secure ? ReadToEnd(*secure) : ReadToEnd(tcp)).value_or("reset"),
                *command == 'e' ? "reset" : "whole reply");
    }
  });
  EXPECT_EQ(errors_, std::vector{absl::AbortedError("failed")});
}

TEST_P(ServeTest, BufferedBytesThatCanNoLongerBeSentAreReported) {
  auto handler = [](TcpStream& tcp) -> absl::Status {
    const char command = ReadByte(tcp);
    {
      BufferedStream buffered(tcp);
      WEFT_RETURN_IF_ERROR(buffered.WriteAll("left"));
      if (command == 'c') return tcp.Close();
      if (command == 'h') return tcp.CloseWrite();
    }
    if (command == 'l') return tcp.Close();
    EXPECT_FALSE(tcp.WriteAll("out of order").ok());
    return absl::OkStatus();
  };
  Run(handler, [&] {
    for (const char* command : {"c", "h", "l", "w"}) {
      TcpStream stream = Connect();
      EXPECT_OK(stream.WriteAll(command));
      EXPECT_EQ(ReadToEnd(stream).value_or(""), "");
    }
  });
  EXPECT_EQ(std::ranges::count_if(errors_, absl::IsDataLoss), 4);
}

TEST_P(ServeTest, InputThatTheHandlerLeftUnreadDoesNotCutItsReply) {
  const std::string reply = testing::Pattern(1 << 20);
  auto handler = [&](TcpStream& stream) { return ReadByte(stream), stream.WriteAll(reply); };
  Run(handler, [&] {
    TcpStream stream = Connect();
    EXPECT_OK(stream.WriteAll("x\n"));
    EXPECT_OK(Sleep(absl::Milliseconds(20)));
    EXPECT_TRUE(ReadToEnd(stream).value_or("reset") == reply);
  });
}

TEST_P(ServeTest, ACancellationFromElsewhereIsAFailureDuringADrainToo) {
  auto handler = [](TcpStream& stream) -> absl::Status {
    WEFT_RETURN_IF_ERROR(stream.WriteAll("half"));
    testing::WaitUntil(Draining);
    return absl::CancelledError("a job");
  };
  Run(handler, [&] {
    TcpStream stream = Connect();
    ReadByte(stream);
    drain_.Cancel();
    EXPECT_EQ(ErrnoIn(ReadToEnd(stream)), ECONNRESET);
  });
  EXPECT_EQ(errors_, std::vector{absl::CancelledError("a job")});
}

TEST_P(ServeTest, WorkThatOutlastsServeCanStillAskAboutIt) {
  Event reporting, returned;
  std::atomic<int> reports = 0;
  auto background = [&] {
    ReportError(absl::AbortedError("during"));
    EXPECT_OK(returned.Wait());
    EXPECT_TRUE(Draining());
    ReportError(absl::AbortedError("after"));
    const CancelOnDrain idle;
    EXPECT_TRUE(absl::IsCancelled(testing::Forever()));
  };
  auto serve = [&](Scope& outer) {
    auto on_error = [&](const absl::Status&) {
      reporting.Set();
      Sleep(absl::Milliseconds(20)).IgnoreError();
      ++reports;
    };
    auto handler = [&](TcpStream&) { return outer.Spawn({.loop = 1}, background); };
    EXPECT_OK(Race([&] { return Serve(listener_, handler, {.on_error = on_error}); },
                   [&] { return Connect(), reporting.Wait(); }));
    EXPECT_EQ(reports, 1);
    returned.Set();
  };
  testing::RunInFiber([&] { return WithScope(serve); }, Options());
  EXPECT_EQ(reports, 1);
}

TEST_P(ServeTest, DrainingClosesIdleConnectionsAndLetsBusyOnesFinish) {
  options_.grace_period = absl::Hours(1);
  auto handler = [](TcpStream& stream) -> absl::Status {
    WEFT_RETURN_IF_ERROR(stream.WriteAll("+"));
    {
      const CancelOnDrain idle;
      if (ReadByte(stream) == '\0') return CheckCancelled();
    }
    WEFT_RETURN_IF_ERROR(stream.WriteAll("+"));
    ReadByte(stream);
    return stream.WriteAll(Draining() ? "draining" : "serving");
  };
  Run(handler, [&] {
    TcpStream idle = Connect();
    TcpStream busy = Connect();
    EXPECT_OK(busy.WriteAll("a"));
    EXPECT_EQ(ReadByte(idle) + ReadByte(busy) + ReadByte(busy), 3 * '+');
    drain_.Cancel();
    EXPECT_EQ(*ReadToEnd(idle), "");
    EXPECT_EQ(ErrnoIn(TcpStream::Connect(listener_.address())), ECONNREFUSED);
    EXPECT_OK(busy.WriteAll("b"));
    EXPECT_EQ(*ReadToEnd(busy), "draining");
  });
  EXPECT_TRUE(errors_.empty());
}

TEST_P(ServeTest, TheGracePeriodEndsWithAReset) {
  options_.grace_period = absl::Milliseconds(20);
  Run(SayLoopAndWait, [&] {
    TcpStream stream = Connect();
    ReadByte(stream);
    const Instant start = Now();
    drain_.Cancel();
    EXPECT_EQ(ErrnoIn(ReadToEnd(stream)), ECONNRESET);
    EXPECT_GE(Now() - start, options_.grace_period);
  });
  EXPECT_TRUE(errors_.empty());
}

TEST_P(ServeTest, ADrainEndsWhateverItsClientsAndLookUpsDo) {
  options_.grace_period = absl::Milliseconds(50);
  const auto stage = std::make_shared<std::atomic<int>>(0);
  auto stuck = [stage] {
    ++*stage;
    while (*stage < 4) absl::SleepFor(absl::Milliseconds(1));
    ++*stage;
  };
  auto handler = [&](TcpStream& stream) -> absl::Status {
    const char command = ReadByte(stream);
    if (command == 'l') return OffloadOwned(stuck);
    ++*stage;
    while (command == 'w') WEFT_RETURN_IF_ERROR(stream.WriteAll(std::string(65536, 'x')));
    return ReadToEnd(stream).status();  // The rest of this request never comes.
  };
  std::vector<TcpStream> clients;
  Run(handler, [&] {
    for (const char* command : {"l", "w", "r"})
      EXPECT_OK(clients.emplace_back(Connect()).WriteAll(command));
    testing::WaitUntil([&] { return *stage == 3; });
  });
  EXPECT_TRUE(errors_.empty());
  ++*stage;  // The runtime is gone by now.
  while (*stage < 5) std::this_thread::yield();
}

TEST_P(ServeTest, AClosedListenerIsAnError) {
  testing::RunInFiber(
      [&] {
        EXPECT_OK(listener_.Close());
        EXPECT_EQ(ErrnoIn(Serve(listener_, SayLoopAndWait)), EBADF);
      },
      Options());
}

TEST_P(ServeTest, PausesWithoutDescriptorsAndResumes) {
  auto client = [&] {
    TcpStream old = Connect();
    ReadByte(old);
    Descriptor socket = *OpenSocket(Host::Kernel(), AF_INET, SOCK_STREAM);
    const rlimit limit{64, 64};
    ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &limit), 0);
    std::vector<UniqueFd> hoard;
    while (hoard.emplace_back(dup(0))) {
    }
    std::ignore = connect(socket.fd(), listener_.address().data(), listener_.address().size());
    TcpStream waiting(std::move(socket), {});

    const uint64_t turns = CurrentLoop().turns();
    EXPECT_OK(Sleep(absl::Milliseconds(50)));
    EXPECT_LT(CurrentLoop().turns() - turns, 100U);
    EXPECT_OK(old.CloseWrite());
    EXPECT_OK(ReadToEnd(old));
    hoard.clear();
    EXPECT_NE(ReadByte(waiting), '\0');
  };
  auto in_child = [&] {
    Run(SayLoopAndWait, client);
    std::exit(!HasFailure() && !errors_.empty() && ErrnoOf(errors_[0]) == EMFILE ? 0 : 1);
  };
  EXPECT_EXIT(in_child(), ::testing::ExitedWithCode(0), "");
}

TEST_P(ServeTest, AtItsLimitClientsWaitForRoom) {
  options_.max_connections = 2;
  Run(SayLoopAndWait, [&] {
    TcpStream first = Connect(), second = Connect(), third = Connect();
    EXPECT_TRUE(ReadByte(first) != '\0' && ReadByte(second) != '\0');
    {
      const Timeout timeout(absl::Milliseconds(10));
      EXPECT_EQ(ReadByte(third), '\0');
    }
    EXPECT_OK(first.Close());
    EXPECT_NE(ReadByte(third), '\0');
  });
}

}  // namespace
}  // namespace weft::net
