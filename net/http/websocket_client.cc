#include "weft/net/http/websocket_client.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "weft/coro/fiber.h"
#include "weft/coro/status.h"
#include "weft/coro/stream.h"
#include "weft/net/http/headers.h"
#include "weft/net/http/internal/websocket/frames.h"
#include "weft/net/http/internal/websocket/session.h"

namespace weft::http {

absl::Status ConnectWebSocket(Client& client, Call call,
                              absl::FunctionRef<absl::Status(WebSocket&)> use,
                              const WebSocketOptions& options) {
  const bool own_scheme = absl::StartsWithIgnoreCase(call.url, "ws://") ||
                          absl::StartsWithIgnoreCase(call.url, "wss://");
  const std::string url =
      own_scheme ? absl::StrCat("http", call.url.substr(2)) : std::string(call.url);
  Host& host = CurrentLoop().host();
  const std::array<uint64_t, 2> nonce = {host.Random(), host.Random()};
  const std::string key =
      absl::Base64Escape({reinterpret_cast<const char*>(nonce.data()), sizeof nonce});
  call.url = url;
  call.upgrade = "websocket";
  call.headers.Set("Sec-WebSocket-Version", "13");
  call.headers.Set("Sec-WebSocket-Key", key);
  if (!options.protocols.empty())
    call.headers.Set("Sec-WebSocket-Protocol", absl::StrJoin(options.protocols, ", "));

  return client.Send(call, [&](IncomingReply& reply) -> absl::Status {
    WEFT_ASSIGN_OR_RETURN(Stream* const stream, reply.Upgraded());
    const Headers& headers = reply.headers();
    const std::string_view protocol = headers.Get("Sec-WebSocket-Protocol").value_or("");
    if (headers.Get("Sec-WebSocket-Accept") != internal::AcceptValueFor(key))
      return FromDependency(absl::DataLossError("the server's Sec-WebSocket-Accept is wrong"));
    if (headers.Get("Sec-WebSocket-Extensions") ||
        (!protocol.empty() && std::ranges::count(options.protocols, protocol) == 0)) {
      return FromDependency(absl::DataLossError(
          "the server chose an extension or a subprotocol that was not offered"));
    }
    internal::WebSocketSession session(*stream, /*is_server=*/false, options);
    session.protocol = protocol;
    WebSocket socket(session);
    return session.Run([&] { return use(socket); });
  });
}

}  // namespace weft::http
