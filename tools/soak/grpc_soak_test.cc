// Runs a gRPC server under clients that read slowly, stop reading and cancel, beside ordinary
// callers. Those must all get right replies, and the server must end where it began.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <optional>
#include <random>
#include <ranges>
#include <string>
#include <string_view>
#include <vector>

#include "absl/flags/flag.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/time/time.h"
#include "gtest/gtest.h"
#include "weft/coro/cancel.h"
#include "weft/coro/combine.h"
#include "weft/coro/event.h"
#include "weft/coro/fiber.h"
#include "weft/coro/patterns.h"
#include "weft/coro/scope.h"
#include "weft/coro/status.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/loop/instant.h"
#include "weft/loop/testing/backends.h"
#include "weft/net/grpc/channel.h"
#include "weft/net/http/client.h"
#include "weft/tools/soak/store.weft.h"
#include "weft/tools/soak/subject.h"

namespace weft::testing {
namespace {

using ::soak::Order;
using ::soak::Piece;
using ::soak::Receipt;

// The size of a piece is 2 to some power. These are the greatest powers for an ordinary call, and
// for the server.
constexpr uint32_t kLogLarge = 18;
constexpr uint32_t kLogLargest = 20;
// No reader gets to the end of this many pieces.
constexpr uint32_t kEndless = UINT32_MAX;

std::string_view Stock(size_t offset, uint32_t log_size) {
  static const std::string stock = Pattern(size_t{2} << kLogLargest);
  return std::string_view(stock).substr(offset, size_t{1} << log_size);
}

// Makes calls of each kind, and fails the test if a reply is wrong. All its calls give OK unless
// they fail for a reason that the caller did not bring about.
class Caller {
 public:
  Caller(const grpc::Channel& channel, int seed, uint32_t log_most = kLogLarge)
      : store_(channel), random_(seed + 1), log_most_(log_most) {}

  size_t Below(size_t limit) { return random_() % limit; }

  absl::Status CallNormally() {
    switch (Below(4)) {
      case 0:
        return Echo();
      case 1:
        return Download(Below(log_most_ + 1), Below(8), [] { return absl::OkStatus(); });
      case 2:
        return Upload(Below(8));
      default:
        return Chat([this] { return Below(4) != 0; });
    }
  }

  // The pieces are more than a stream's first window, so the server has to wait during the pauses.
  absl::Status ReadSlowly() {
    return Download(kLogLarge, 8, [this] { return Sleep(absl::Milliseconds(Below(50))); });
  }

  absl::Status StopReadingAndLeave() {
    return CancelAfter(absl::Milliseconds(Below(500)),
                       [this] { return Download(kLogLarge, kEndless, Forever); });
  }

  // The cancellation may come at any stage of the call, or too late.
  absl::Status CancelAnyCall() {
    return CancelAfter(absl::Microseconds(1 << Below(15)), [this] { return CallNormally(); });
  }

  absl::Status CancelAtOnce() {
    return CancelAfter(absl::Microseconds(Below(1000)),
                       [this] { return store_.Hang(Piece()).status(); });
  }

  // Calls `pause` after each piece.
  absl::Status Download(uint32_t log_size, uint32_t pieces,
                        absl::FunctionRef<absl::Status()> pause) {
    Order order;
    order.set_log_size(log_size);
    order.set_pieces(pieces);
    return store_.Download(order, [&](grpc::Reader<Piece>& replies) -> absl::Status {
      Piece piece;
      for (uint32_t count = 0;; ++count) {
        WEFT_ASSIGN_OR_RETURN(const bool more, replies.Read(piece));
        if (!more) {
          EXPECT_EQ(count, pieces);
          return absl::OkStatus();
        }
        EXPECT_TRUE(piece.data() == Stock(0, log_size)) << "a downloaded piece is wrong";
        WEFT_RETURN_IF_ERROR(pause());
      }
    });
  }

  // Exchanges pieces on one stream for as long as `go_on` returns true.
  absl::Status Chat(absl::FunctionRef<bool()> go_on) {
    return store_.Chat(
        [&](grpc::Reader<Piece>& replies, grpc::RequestWriter<Piece>& requests) -> absl::Status {
          while (go_on()) {
            const Piece piece = AnyPiece();
            WEFT_RETURN_IF_ERROR(requests.Write(piece));
            WEFT_ASSIGN_OR_RETURN(const std::optional<Piece> echo, replies.Read());
            EXPECT_TRUE(echo && echo->data() == piece.data()) << "a chat's reply is wrong";
          }
          return absl::OkStatus();
        });
  }

 private:
  Piece AnyPiece() {
    const size_t offset = Below(1000);
    Piece piece;
    piece.set_data(Stock(offset, Below(log_most_ + 1)));
    return piece;
  }

  absl::Status Echo() {
    const Piece piece = AnyPiece();
    WEFT_ASSIGN_OR_RETURN(const Piece echo, store_.Echo(piece));
    EXPECT_TRUE(echo.data() == piece.data()) << "an echo is wrong";
    return absl::OkStatus();
  }

  absl::Status Upload(size_t pieces) {
    const Piece piece = AnyPiece();
    auto write = [&](grpc::RequestWriter<Piece>& requests) -> absl::Status {
      for (size_t i = 0; i < pieces; ++i) WEFT_RETURN_IF_ERROR(requests.Write(piece));
      return absl::OkStatus();
    };
    WEFT_ASSIGN_OR_RETURN(const Receipt receipt, store_.Upload(write));
    EXPECT_EQ(receipt.bytes(), pieces * piece.data().size());
    return absl::OkStatus();
  }

  // The server is told of a Timeout, and may end the call first. Of a Race it learns only when the
  // stream is reset.
  absl::Status CancelAfter(absl::Duration patience, absl::FunctionRef<absl::Status()> call) {
    if (Below(2) == 0) return Race(call, [patience] { return Sleep(patience); });
    const Timeout timeout(patience);
    const absl::Status status = call();
    return absl::IsDeadlineExceeded(status) ? absl::OkStatus() : status;
  }

  ::soak::StoreClient store_;
  std::minstd_rand random_;
  const uint32_t log_most_;
};

// Calls `function` with each number below `count`, all at once. The first failure ends them all.
absl::Status AllAtOnce(int count, absl::FunctionRef<absl::Status(int)> function) {
  return ForEach(std::views::iota(0, count), {.limit = SIZE_MAX}, function);
}

class GrpcSoakTest : public BackendTest {
 protected:
  // Starts the server, runs `load` in a fiber, and checks that the server gives everything back.
  void Soak(absl::FunctionRef<absl::Status()> load, const std::vector<std::string>& flags = {}) {
    std::vector<std::string> command = {"tools/soak/store_server", "--port=0", "--threads=2",
                                        BackendFlag(GetParam())};
    command.insert(command.end(), flags.begin(), flags.end());
    server_.emplace(command);
    RunInFiber([&] {
      // The second loop may not have started its own fiber yet.
      const int64_t fibers = Metric("weft_fibers{") + 1;
      EXPECT_OK(load());
      EXPECT_TRUE(Eventually([&] { return Metric("weft_fibers{") <= fibers; }))
          << Metric("weft_fibers{") << " fibers are left";
    });
    server_->ExpectBaseline();
  }

  // Each channel has a connection of its own.
  grpc::Channel NewChannel() const {
    return *grpc::Channel::Create(absl::StrCat("127.0.0.1:", server_->port()));
  }

  // The sum of the server's metrics whose lines begin with `start`.
  int64_t Metric(std::string_view start) const {
    http::Client client;
    const absl::StatusOr<http::Reply> reply =
        client.Get(absl::StrCat("http://127.0.0.1:", server_->port(), "/metrics"));
    EXPECT_OK(reply);
    if (!reply.ok()) return 0;
    int64_t sum = 0;
    for (const std::string_view line : absl::StrSplit(reply->body, '\n')) {
      if (line.starts_with(start)) sum += std::stoll(std::string(line.substr(line.rfind(' '))));
    }
    return sum;
  }

  // Gives up only so that a fault is reported, rather than left to hang.
  static bool Eventually(absl::FunctionRef<bool()> condition) {
    for (int tries = 0; tries < 300; ++tries) {
      if (condition()) return true;
      EXPECT_OK(Sleep(absl::Milliseconds(100)));
    }
    return false;
  }

  std::optional<Subject> server_;

 private:
  void SetUp() override { SkipIfRefused(); }
};
WEFT_ON_EACH_BACKEND(GrpcSoakTest);

TEST_P(GrpcSoakTest, EveryReplyIsRightAndNothingIsLeft) {
  Soak([&] {
    // Every kind of caller shares each connection. Together they stay well within the budget.
    const std::vector<grpc::Channel> channels = {NewChannel(), NewChannel(), NewChannel()};
    const int callers = std::min(absl::GetFlag(FLAGS_connections) / 20 + 1, 100);
    const Instant end = Now() + absl::GetFlag(FLAGS_time);
    uint64_t calls = 0;
    const absl::Status status = AllAtOnce(callers, [&](int seed) -> absl::Status {
      constexpr absl::Status (Caller::* kActs[])() = {
          &Caller::CallNormally, &Caller::CallNormally,        &Caller::CallNormally,
          &Caller::ReadSlowly,   &Caller::StopReadingAndLeave, &Caller::CancelAnyCall,
          &Caller::CancelAtOnce};
      Caller caller(channels[seed % channels.size()], seed);
      do {
        WEFT_RETURN_IF_ERROR((caller.*kActs[caller.Below(std::size(kActs))])());
        ++calls;
      } while (Now() < end && !HasFailure());
      return absl::OkStatus();
    });
    std::puts(absl::StrCat(calls, " gRPC calls by ", callers, " callers").c_str());
    return status;
  });
}

TEST_P(GrpcSoakTest, ThousandsOfCancellationsFailNoOtherCall) {
  Soak([&] {
    const grpc::Channel channel = NewChannel();
    auto cancel_many = [&] {
      return AllAtOnce(25, [&](int seed) -> absl::Status {
        Caller caller(channel, seed);
        for (int i = 0; i < 100; ++i) WEFT_RETURN_IF_ERROR(caller.CancelAtOnce());
        return absl::OkStatus();
      });
    };
    // One stream spans all the cancellations, so the channel cannot hide a lost connection by
    // making another. The stream is silent during each burst, so the server sees nothing but
    // cancellations.
    int bursts = 0;
    return Caller(channel, 0).Chat([&] {
      EXPECT_OK(cancel_many());
      return ++bursts < 4;
    });
  });
}

TEST_P(GrpcSoakTest, StalledReadersCannotTakeMuchMoreThanTheBudget) {
  // The budget is less than the default, to keep the test light. The readers ask the server to hold
  // 16 times as much.
  constexpr int64_t kBudget = 16 << 20;
  constexpr int kConnections = 32;
  constexpr int kStreams = 8;
  auto load = [&] {
    const int64_t peak_before = server_->PeakKib();
    Event resume;
    int stalled = 0;
    int refused = 0;
    auto stall = [&](const grpc::Channel& channel) {
      int pieces = 0;
      const absl::Status status = Caller(channel, 0).Download(kLogLargest, 20, [&] {
        if (++pieces > 1) return absl::OkStatus();
        ++stalled;
        return resume.Wait();
      });
      if (pieces == 0) ++stalled;
      // A connection that the server closes may not be able to carry the reason.
      if (!absl::IsResourceExhausted(status) && !absl::IsUnavailable(status)) return status;
      ++refused;
      return absl::OkStatus();
    };
    // Its calls are small, so its connection is never among those that hold the most.
    const grpc::Channel ordinary_channel = NewChannel();
    Caller ordinary(ordinary_channel, 0, 10);

    WEFT_RETURN_IF_ERROR(WithScope([&](Scope& scope) -> absl::Status {
      for (int connections = 1; connections <= kConnections; ++connections) {
        WEFT_RETURN_IF_ERROR(scope.Spawn([&] {
          const grpc::Channel channel = NewChannel();
          return AllAtOnce(kStreams, [&](int) { return stall(channel); });
        }));
        while (stalled < connections * kStreams) WEFT_RETURN_IF_ERROR(ordinary.CallNormally());
      }
      // No download can end while its reader is stalled, unless the server gives up on it.
      EXPECT_TRUE(Eventually([&] {
        return Metric(R"(weft_grpc_calls_total{method="/soak.Store/Download",code="OK"})") <
               Metric(R"(weft_grpc_calls_total{method="/soak.Store/Download",)");
      })) << "the server refused no stalled reader";
      WEFT_RETURN_IF_ERROR(ordinary.CallNormally());
      resume.Set();
      return absl::OkStatus();
    }));
    std::puts(absl::StrCat(refused, " of ", stalled, " stalled readers were refused").c_str());
    EXPECT_GT(refused, 0);
    // The margin is for the replies that take the server over its budget, and for malloc's waste.
    EXPECT_LT(server_->PeakKib() - peak_before, 6 * kBudget / 1024 + SpareKib());
    return absl::OkStatus();
  };
  Soak(load, {absl::StrCat("--memory_budget=", kBudget)});
}

}  // namespace
}  // namespace weft::testing
