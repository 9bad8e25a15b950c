// A loop that gets to its work late still prefers what came in time to the timeout.

#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <functional>
#include <string>
#include <vector>

#include "absl/time/clock.h"
#include "gtest/gtest.h"
#include "weft/coro/cancel.h"
#include "weft/coro/channel.h"
#include "weft/coro/combine.h"
#include "weft/coro/scope.h"
#include "weft/coro/subprocess.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/net/buffered_stream.h"
#include "weft/net/tcp.h"
#include "weft/net/unix.h"

namespace weft::net {
namespace {

constexpr absl::Duration kPatience = absl::Milliseconds(20);

WEFT_FIBER_SUITE(LateLoopTest);

// Each client sends `request` before its server's deadline, and the loop is held until that has
// passed. Returns how many were answered.
size_t Answered(size_t clients, std::string_view request,
                const std::function<absl::Status(Stream&)>& serve) {
  std::vector<std::pair<UnixStream, UnixStream>> pairs(clients);
  for (auto& pair : pairs) pair = *UnixStream::Pair();
  auto serve_in_time = [&](Stream& stream) {
    const Timeout timeout(kPatience);
    serve(stream).IgnoreError();
  };
  auto send_and_hold = [&] {
    for (auto& [client, server] : pairs)
      send(client.descriptor().fd(), request.data(), request.size(), 0);
    absl::SleepFor(2 * kPatience);
  };
  // They all run in one turn, so no timer fires before the requests are there.
  EXPECT_OK(WithScope([&](Scope& scope) {
    for (auto& pair : pairs) EXPECT_OK(scope.Spawn([&] { serve_in_time(pair.second); }));
    EXPECT_OK(scope.Spawn(send_and_hold));
  }));
  return std::ranges::count_if(pairs, [](auto& pair) {
    char byte = 0;
    return recv(pair.first.descriptor().fd(), &byte, 1, MSG_DONTWAIT) == 1;
  });
}

WEFT_FIBER_TEST(LateLoopTest, EveryClientOfACrowdIsAnswered) {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
  const size_t clients = std::min<size_t>(testing::kSanitized ? 150 : 3000, files.rlim_max / 3);
  EXPECT_EQ(Answered(clients, "x",
                     [](Stream& stream) -> absl::Status {
                       char byte = 0;
                       WEFT_RETURN_IF_ERROR(stream.Read({&byte, 1}).status());
                       return stream.WriteAll("y");
                     }),
            clients);
}

WEFT_FIBER_TEST(LateLoopTest, SoIsARequestThatTakesSeveralReads) {
  EXPECT_EQ(Answered(20, std::string(20'004, 'x'),
                     [](Stream& stream) -> absl::Status {
                       BufferedStream buffered(stream);
                       WEFT_RETURN_IF_ERROR(buffered.ReadExactly(4).status());
                       WEFT_RETURN_IF_ERROR(buffered.ReadExactly(20'000).status());
                       return stream.WriteAll("y");
                     }),
            20U);
}

WEFT_FIBER_TEST(LateLoopTest, SoIsACrowdWhoseHandlersEndTheLoopsTurnsEarly) {
  EXPECT_EQ(Answered(100, "xx",
                     [](Stream& stream) -> absl::Status {
                       BufferedStream buffered(stream);
                       WEFT_RETURN_IF_ERROR(buffered.ReadExactly(1).status());
                       absl::SleepFor(absl::Microseconds(300));  // Uses up the time slice.
                       WEFT_RETURN_IF_ERROR(buffered.ReadExactly(1).status());
                       const absl::Status status = stream.WriteAll("y");
                       CheckCancelled().IgnoreError();
                       return status;
                     }),
            100U);
}

WEFT_FIBER_TEST(LateLoopTest, InputWinsWhenItComesByWayOfAnotherFiber) {
  auto [client, server] = *UnixStream::Pair();
  Channel<char> requests;
  auto read = [&, &stream = server]() -> absl::Status {
    char byte = 0;
    WEFT_RETURN_IF_ERROR(stream.Read({&byte, 1}).status());
    return requests.Send(byte);
  };
  auto answer = [&, &stream = server]() -> absl::Status {
    const Timeout timeout(kPatience);
    WEFT_RETURN_IF_ERROR(requests.Receive().status());
    return stream.WriteAll("y");
  };
  auto send_and_hold = [&stream = client] {
    send(stream.descriptor().fd(), "x", 1, 0);
    absl::SleepFor(2 * kPatience);
  };
  EXPECT_OK(All(read, answer, send_and_hold));
}

WEFT_FIBER_TEST(LateLoopTest, AChildThatEndedInTimeIsNotTimedOut) {
  Subprocess child = *Subprocess::Spawn({.command = {"echo", "done"}, .output = Stdio::Pipe()});
  auto collect = [&]() -> absl::Status {
    const Timeout timeout(kPatience);
    WEFT_ASSIGN_OR_RETURN(auto output, All([&] { return child.output().ReadToEnd(100); }, [] {}));
    EXPECT_EQ(std::get<0>(output), "done\n");
    return child.Wait().status();
  };
  auto hold = [&] {
    siginfo_t info;
    waitid(P_PID, child.pid(), &info, WEXITED | WNOWAIT);
    absl::SleepFor(2 * kPatience);
  };
  EXPECT_OK(All(collect, hold));
}

WEFT_FIBER_TEST(LateLoopTest, APeerThatNeverPausesIsStillTimedOut) {
  auto [client, server] = *UnixStream::Pair();
  auto flood = [&stream = client]() -> absl::Status {
    for (;;) WEFT_RETURN_IF_ERROR(stream.WriteAll(std::string(4096, 'x')));
  };
  auto read = [&stream = server]() -> absl::Status {
    const Timeout timeout(absl::Milliseconds(5));
    for (std::array<char, 1> byte;;) WEFT_RETURN_IF_ERROR(stream.Read(byte).status());
  };
  EXPECT_TRUE(absl::IsDeadlineExceeded(All(flood, read)));
}

WEFT_FIBER_TEST(LateLoopTest, ASleepThatEndsAfterTheDeadlineDoesNotWin) {
  auto sleep = [] {
    const Timeout timeout(absl::Milliseconds(1));
    return Sleep(absl::Milliseconds(2));
  };
  EXPECT_TRUE(
      absl::IsDeadlineExceeded(All(sleep, [] { absl::SleepFor(absl::Milliseconds(5)), Yield(); })));
}

WEFT_FIBER_TEST(LateLoopTest, ABusyNeighbourDelaysATimeoutByOneRound) {
  int rounds = 0;
  auto wait = [] {
    const Timeout timeout(absl::Microseconds(1));
    return testing::Forever();
  };
  auto busy = [&] {
    for (; BeginWait().ok(); Yield()) ++rounds, absl::SleepFor(absl::Milliseconds(1));
  };
  EXPECT_TRUE(absl::IsDeadlineExceeded(All(wait, busy)));
  EXPECT_LE(rounds, 4);
}

}  // namespace
}  // namespace weft::net
