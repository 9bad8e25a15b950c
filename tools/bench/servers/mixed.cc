// A server with a route for each kind of load that the benchmarks and the soak apply.

#include <array>
#include <cstddef>
#include <ctime>
#include <optional>
#include <string>
#include <string_view>

#include "absl/flags/flag.h"
#include "absl/status/status.h"
#include "absl/time/time.h"
#include "weft/coro/channel.h"
#include "weft/coro/combine.h"
#include "weft/coro/fiber.h"
#include "weft/coro/offload.h"
#include "weft/coro/resource_pool.h"
#include "weft/coro/status.h"
#include "weft/loop/instant.h"
#include "weft/net/buffered_stream.h"
#include "weft/net/http/metrics.h"
#include "weft/net/http/router.h"
#include "weft/net/http/server.h"
#include "weft/net/http/tls_server.h"
#include "weft/net/http/websocket.h"
#include "weft/net/park.h"
#include "weft/tools/common/server_main.h"

ABSL_FLAG(std::string, identity, "", "Serves HTTPS with the certificate and key in this file.");
ABSL_FLAG(bool, lines, false, "Echoes lines instead of serving HTTP.");
ABSL_FLAG(bool, shed_load, false, "Refuses what cannot be served promptly.");

namespace weft::tools {
namespace {

constexpr absl::Duration kBurn = absl::Milliseconds(2);
constexpr absl::Duration kHold = absl::Milliseconds(10);

using http::Request;
using http::Response;

absl::Status EchoMessages(http::WebSocket& socket) {
  for (;;) {
    WEFT_ASSIGN_OR_RETURN(const std::optional<http::WebSocketMessage> message, socket.Receive());
    if (!message) return absl::OkStatus();
    WEFT_RETURN_IF_ERROR(socket.Send(*message));
  }
}

absl::Status EchoBody(Request& request, Response& response) {
  WEFT_ASSIGN_OR_RETURN(const std::string body, request.ReadAll());
  return response.Send(body);
}

absl::Status UseStack(Request&, Response& response) {
  std::array<volatile char, 200 << 10> frame;
  for (size_t i = 0; i < frame.size(); i += 1024) frame[i] = 1;
  return response.Send("deep");
}

absl::Status Burn(Request&, Response& response) {
  for (const Instant end = Now() + kBurn; Now() < end;) {
  }
  return response.Send("burnt");
}

absl::Status BurnOnThePool(Request&, Response& response) {
  auto used = [] {
    timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return absl::DurationFromTimespec(time);
  };
  WEFT_RETURN_IF_ERROR(Offload([used] {
    for (const absl::Duration end = used() + kHold; used() < end;) {
    }
  }));
  return response.Send("burnt");
}

// A reader and a writer, with a channel between them.
absl::Status EchoLines(net::TcpStream& tcp) {
  net::BufferedStream stream(tcp);
  Channel<std::string> lines(1024);
  auto read = [&]() -> absl::Status {
    for (;;) {
      WEFT_ASSIGN_OR_RETURN(const std::string_view line, stream.ReadUntil("\n"));
      if (line.empty()) return lines.Close(), absl::OkStatus();
      WEFT_RETURN_IF_ERROR(lines.Send(std::string(line)));
    }
  };
  auto write = [&]() -> absl::Status {
    for (;;) {
      WEFT_ASSIGN_OR_RETURN(const std::optional<std::string> line, lines.Receive());
      if (!line) return absl::OkStatus();
      WEFT_RETURN_IF_ERROR(stream.WriteAll(*line));
      if (lines.size() == 0) WEFT_RETURN_IF_ERROR(stream.Flush());
    }
  };
  return All(read, write);
}

absl::Status Main(Arguments) {
  const std::string identity = absl::GetFlag(FLAGS_identity);
  std::optional<tls::ServerContext> context;
  if (!identity.empty()) {
    WEFT_ASSIGN_OR_RETURN(const tls::Identity loaded, tls::Identity::Load(identity, identity));
    WEFT_ASSIGN_OR_RETURN(context, tls::ServerContext::Create({.identities = {loaded}}));
  }
  WEFT_ASSIGN_OR_RETURN(net::TcpListener listener, ListenAndAnnounce());
  if (absl::GetFlag(FLAGS_lines)) return net::Serve(listener, EchoLines, ServeOptionsFromFlags());

  ResourcePool<int> pool([] { return 0; }, {.max_size = 4});
  http::Router router;
  router.Add("GET", "/",
             [](Request&, Response& response) { return response.Send("Hello, World!"); });
  router.Add("GET", "/metrics", http::SendMetrics);
  router.Add("GET", "/deep", UseStack);
  router.Add("GET", "/burn", Burn);
  router.Add("GET", "/offload", BurnOnThePool);
  router.Add("GET", "/queue", [&](Request&, Response& response) {
    WEFT_RETURN_IF_ERROR(pool.Use([](int&) { return Sleep(kHold); }));
    return response.Send("served");
  });
  router.Add("POST", "/echo", EchoBody);
  router.Add("GET", "/ws", [](Request& request, Response& response) {
    return http::AcceptWebSocket(request, response, EchoMessages);
  });
  const http::ServerOptions options{.limits = {.shed_load = absl::GetFlag(FLAGS_shed_load)},
                                    .serve = ServeOptionsFromFlags()};
  return context ? http::ServeTls(listener, *context, router, options)
                 : http::Serve(listener, router, options);
}

}  // namespace

const Tool kTool = {.usage = "serves /, /deep, /burn, /offload, /queue, /echo, /ws and /metrics.",
                    .default_port = 8080};

}  // namespace weft::tools

int main(int argc, char** argv) { return weft::tools::ServerMain(argc, argv, weft::tools::Main); }
