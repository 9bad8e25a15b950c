// Runs servers that park, shed, resume sessions and query PostgreSQL, under clients that rest,
// leave and ask for too much, and under shortages of memory and descriptors.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <random>
#include <ranges>
#include <string>
#include <string_view>
#include <vector>

#include "absl/flags/flag.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "gtest/gtest.h"
#include "weft/coro/cancel.h"
#include "weft/coro/combine.h"
#include "weft/coro/fiber.h"
#include "weft/coro/patterns.h"
#include "weft/coro/status.h"
#include "weft/coro/stream.h"
#include "weft/coro/testing/each_backend.h"
#include "weft/loop/instant.h"
#include "weft/loop/testing/process_state.h"
#include "weft/net/buffered_stream.h"
#include "weft/net/http/websocket_client.h"
#include "weft/net/postgres/database.h"
#include "weft/net/postgres/test_server.h"
#include "weft/net/tcp.h"
#include "weft/net/tls/certificates.h"
#include "weft/tools/soak/subject.h"

namespace weft::testing {
namespace {

constexpr char kMixed[] = "tools/bench/servers/mixed";
constexpr char kStock[] = "1000000000";

struct Ports {
  uint16_t http;
  uint16_t https;
  uint16_t lines;
  uint16_t shop;  // 0 if there is none.
};

// Any reply must be right. An error, or a refusal, is excused only in a shortage or an overload.
class Visitors {
 public:
  Visitors(const Ports& ports, const std::string& roots)
      : ports_(ports),
        secure_(
            *tls::ClientContext::Create({.roots = roots, .handshake_timeout = absl::Minutes(1)})) {}

  void Visit(int seed, Instant end) {
    std::minstd_rand random(seed + 1);
    http::Client client({.retry = {}});
    for (Rest(random); Now() < end; Rest(random)) {
      const Instant began = Now();
      const absl::Status status = Act(client, random);
      if (status.ok()) ++right;
      if (!status.ok() && began > excused_until) ADD_FAILURE() << status;
    }
  }

  absl::Status Fetch(http::Client& client, const http::Call& call, std::string_view expected) {
    WEFT_ASSIGN_OR_RETURN(const http::Reply reply, client.Fetch(call));
    if (reply.status == 503 || reply.status == 504) return ++shed, absl::OkStatus();
    EXPECT_TRUE(reply.status / 100 == 2 && reply.body.starts_with(expected))
        << call.url << " " << reply.status << " " << reply.body.substr(0, 99);
    return absl::OkStatus();
  }

  Instant excused_until = Instant::Past();
  uint64_t right = 0;
  uint64_t shed = 0;
  uint64_t resumed = 0;

 private:
  // Often for just as long as a server waits before it parks.
  static void Rest(std::minstd_rand& random) {
    const int64_t millis[] = {1, 50, 1000, 1000, 2000};
    EXPECT_OK(
        Sleep(absl::Milliseconds(millis[random() % 5]) - absl::Microseconds(random() % 1000)));
  }

  absl::Status Act(http::Client& client, std::minstd_rand& random) {
    const std::string url = absl::StrCat("http://127.0.0.1:", ports_.http);
    const std::string_view text =
        std::string_view(text_).substr(random() % 100, size_t{1} << random() % 19);
    switch (random() % 12) {
      case 0:
        return Fetch(client,
                     {.url = url + "/deep", .headers = {{"Cookie", text.substr(0, 30'000)}}},
                     "deep");
      case 1:
        return Fetch(client, {.url = url + "/burn"}, "burnt");
      case 2:
      case 3:
      case 4:
        return Fetch(client, {.url = url + "/queue"}, "served");
      case 5:
        return Fetch(client, {.method = "POST", .url = url + "/echo", .body = text}, text);
      case 6: {  // An upload that never ends.
        WEFT_ASSIGN_OR_RETURN(net::TcpStream stream, Dial(ports_.http));
        stream
            .WritePieces(
                {"POST /echo HTTP/1.1\r\nHost: h\r\nContent-Length: 9999999\r\n\r\n", text})
            .IgnoreError();
        return Rest(random), absl::OkStatus();
      }
      case 7:
        return http::ConnectWebSocket(
            client, {.url = url + "/ws"}, [&](http::WebSocket& socket) -> absl::Status {
              Rest(random);
              WEFT_RETURN_IF_ERROR(socket.Send(text));
              WEFT_ASSIGN_OR_RETURN(const auto echo, socket.Receive());
              EXPECT_TRUE(!echo || echo->data == text);
              return echo ? absl::OkStatus() : absl::UnavailableError("the WebSocket closed");
            });
      case 8: {
        WEFT_ASSIGN_OR_RETURN(net::TcpStream stream, Dial(ports_.lines));
        return Converse(stream, absl::StrCat(text, "\n"), absl::StrCat(text, "\n"), random);
      }
      case 9: {
        WEFT_ASSIGN_OR_RETURN(net::TcpStream tcp, Dial(ports_.https));
        WEFT_ASSIGN_OR_RETURN(tls::Stream stream, secure_.Connect(tcp, "localhost"));
        resumed += stream.resumed() ? 1 : 0;
        return Converse(stream, "GET / HTTP/1.1\r\nHost: h\r\n\r\n", "\r\n\r\nHello, World!",
                        random);
      }
      default:
        return Order(client, absl::Microseconds(1 << random() % 22));
    }
  }

  absl::Status Order(http::Client& client, absl::Duration patience) {
    if (ports_.shop == 0) return absl::OkStatus();
    const Timeout timeout(patience);
    const absl::Status status =
        Fetch(client,
              {.method = "POST",
               .url = absl::StrCat("http://127.0.0.1:", ports_.shop, "/items/1/orders"),
               .headers = {{"Content-Type", "application/json"}},
               .body = R"({"quantity": 3})"},
              R"({"id":)");
    return timeout.expired() ? absl::OkStatus() : status;
  }

  static absl::StatusOr<net::TcpStream> Dial(uint16_t port) {
    return net::TcpStream::Connect(absl::StrCat("127.0.0.1:", port));
  }

  static absl::Status Converse(Stream& inner, const std::string& request, const std::string& end,
                               std::minstd_rand& random) {
    net::BufferedStream stream(inner, {.write_buffer = 0});
    for (int i = 0; i < 2; ++i) {
      if (i > 0) Rest(random);
      WEFT_RETURN_IF_ERROR(stream.WriteAll(request));
      WEFT_ASSIGN_OR_RETURN(const std::string_view reply,
                            stream.ReadUntil(end.substr(end.size() - 1)));
      if (reply.empty()) return absl::UnavailableError("closed");
      EXPECT_TRUE(reply.ends_with(end)) << reply.substr(0, 99);
    }
    return absl::OkStatus();
  }

  const Ports ports_;
  const tls::ClientContext secure_;
  const std::string text_ = absl::Base64Escape(Pattern(200'000));
};

void RunShort(Visitors& visitors, const Subject& subject, int kind, absl::Duration length) {
  visitors.excused_until = Instant::Never();
  if (kind == 0) {
    const rlim_t usual = subject.LimitDescriptors(subject.Descriptors());
    EXPECT_OK(Sleep(length));
    subject.LimitDescriptors(usual);
  } else if (!kSanitized) {
    subject.LimitAddressSpace(1 << 20);
    EXPECT_OK(Sleep(length));
    subject.LimitAddressSpace(RLIM_INFINITY);
  }
  visitors.excused_until = Now();
}

class LoadSoakTest : public BackendTest {
  void SetUp() override { SkipIfRefused(); }
};
WEFT_ON_EACH_BACKEND(LoadSoakTest);

TEST_P(LoadSoakTest, EveryReplyIsRightAndNothingIsLeft) {
  const TempDirectory files;
  const tls::TestAuthority authority;
  const tls::Identity identity = authority.Issue("localhost", absl::Hours(48));
  auto mixed = [&](const std::string& flag) {
    return std::vector<std::string>{kMixed, "--port=0", "--threads=2", BackendFlag(GetParam()),
                                    flag};
  };
  const std::array subjects = {
      Subject(mixed("--shed_load")),
      Subject(mixed("--identity=" +
                    files.Write("pem", identity.certificate_chain + identity.private_key))),
      Subject(mixed("--lines"))};
  std::optional<postgres::TestServer> database;
  std::optional<Subject> shop;
  if (postgres::TestServer::Available())
    shop.emplace(std::vector<std::string>{"tools/examples/shop", "0", database.emplace().where()});
  auto query = [&](const std::string& sql) {
    return std::string(postgres::Database(database->where()).Query(sql)->first().value_or(""));
  };

  auto main = [&] {
    if (shop) query(absl::StrCat("INSERT INTO items (name, stock) VALUES ('tea', ", kStock, ")"));
    Visitors visitors({subjects[0].port(), subjects[1].port(), subjects[2].port(),
                       shop ? shop->port() : uint16_t{0}},
                      authority.root());
    const absl::Duration time = absl::GetFlag(FLAGS_time);
    const Instant end = Now() + time;
    auto visit = [&] {
      const int count = std::max(absl::GetFlag(FLAGS_connections) / 4, 1);
      return ForEach(std::views::iota(0, count), {.limit = SIZE_MAX},
                     [&](int seed) { visitors.Visit(seed, end); });
    };
    auto disturb = [&] {
      const absl::Duration length = std::min(time / 12, absl::Seconds(5));
      for (int round = 0; Sleep(length).ok() && Now() < end && !HasFailure(); ++round)
        RunShort(visitors, subjects[round % 3], round % 2, length);
    };
    EXPECT_OK(All(visit, disturb));
    std::puts(absl::StrCat(visitors.right, " visits, ", visitors.shed, " shed, ", visitors.resumed,
                           " sessions resumed")
                  .c_str());
    EXPECT_GT(visitors.right, 0U);
    if (shop)
      EXPECT_EQ(query("SELECT stock + (SELECT coalesce(sum(quantity), 0) FROM orders) FROM items"),
                kStock);
  };
  RunInFiber(main);
  for (const Subject& subject : subjects) subject.ExpectBaseline();
  if (shop) shop->ExpectBaseline(15);
}

}  // namespace
}  // namespace weft::testing
