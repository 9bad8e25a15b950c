// Weft's "Hello, World!" over HTTP, and a WebSocket echo at /ws. It takes the flags that all the
// tools do.

#include <cstddef>
#include <optional>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/flags/flag.h"
#include "absl/strings/str_cat.h"
#include "weft/coro/per_loop.h"
#include "weft/coro/runtime.h"
#include "weft/coro/status.h"
#include "weft/net/http/router.h"
#include "weft/net/http/server.h"
#include "weft/net/http/websocket.h"
#include "weft/tools/common/server_main.h"

ABSL_FLAG(bool, routed, false, "Answers only 15 routes, such as /api/users/{id}.");
ABSL_FLAG(bool, cache, false, "Answers from a cache that is sharded by loop.");

namespace weft::tools {
namespace {

absl::Status Echo(http::WebSocket& socket) {
  for (;;) {
    WEFT_ASSIGN_OR_RETURN(const std::optional<http::WebSocketMessage> message, socket.Receive());
    if (!message) return absl::OkStatus();
    WEFT_RETURN_IF_ERROR(socket.Send(*message));
  }
}

absl::Status Hello(http::Request& request, http::Response& response) {
  if (request.target() == "/ws") return http::AcceptWebSocket(request, response, Echo);
  if (request.content_length() != 0U) WEFT_RETURN_IF_ERROR(request.ReadAll().status());
  response.AddHeader("Content-Type", "text/plain");
  return response.Send("Hello, World!");
}

// Each request takes the next of a thousand keys, so on two loops half are for the other's shard.
absl::Status ServeCache(net::TcpListener& listener) {
  PerLoop<absl::flat_hash_map<size_t, std::string>> shards;
  PerLoop<size_t> requests;
  return http::Serve(listener, [&](http::Request&, http::Response& response) {
    const size_t key = requests.local()++ % 1000;
    auto look_up = [&] { return shards.local().try_emplace(key, "Hello, World!").first->second; };
    WEFT_ASSIGN_OR_RETURN(const std::string value,
                          QuickCallOn(key % Runtime::Current().loop_count(), look_up));
    return response.Send(value);
  });
}

absl::Status Main(Arguments) {
  WEFT_ASSIGN_OR_RETURN(net::TcpListener listener, ListenAndAnnounce("http"));
  if (absl::GetFlag(FLAGS_cache)) return ServeCache(listener);
  if (!absl::GetFlag(FLAGS_routed)) return http::Serve(listener, Hello);
  http::Router router;
  for (const char* kind : {"users", "orders", "items", "carts", "reviews"}) {
    for (const char* rest : {"", "/{id}", "/{id}/history"})
      router.Add("GET", absl::StrCat("/api/", kind, rest), Hello);
  }
  return http::Serve(listener, router);
}

}  // namespace

const Tool kTool = {
    .usage = "answers every HTTP request with a greeting, and echoes WebSocket messages at /ws.",
    .default_port = 8080};

}  // namespace weft::tools

int main(int argc, char** argv) { return weft::tools::ServerMain(argc, argv, weft::tools::Main); }
