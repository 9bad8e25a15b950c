#include "weft/net/http/websocket.h"

#include <algorithm>
#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "weft/coro/status.h"
#include "weft/coro/stream.h"
#include "weft/net/http/error.h"
#include "weft/net/http/headers.h"
#include "weft/net/http/internal/websocket/frames.h"
#include "weft/net/http/internal/websocket/session.h"

namespace weft::http {
namespace {

using internal::Opcode;

// A browser sends a page's cookies along whatever site the page is from.
bool AllowsOrigin(const Headers& headers, const WebSocketOptions& options) {
  const std::optional<std::string_view> origin = headers.Get("Origin");
  if (!origin) return true;
  const size_t mark = origin->find("://");
  // A proxy may have changed Host. A page cannot add headers to a handshake, so it cannot forge
  // either.
  for (const std::string_view name : {"Host", "X-Forwarded-Host"}) {
    if (mark != std::string_view::npos && headers.HasToken(name, origin->substr(mark + 3)))
      return true;
  }
  return std::ranges::any_of(options.origins, [&](std::string_view allowed) {
    return allowed == "*" || absl::EqualsIgnoreCase(absl::StripSuffix(allowed, "/"), *origin);
  });
}

}  // namespace

absl::StatusOr<std::optional<WebSocketMessage>> WebSocket::Receive() {
  return session_.home.Run([this] { return session_.Receive(); });
}

absl::Status WebSocket::DiscardInput() {
  return session_.home.Run([this] {
    session_.DiscardInput();
    return absl::OkStatus();
  });
}

absl::Status WebSocket::Send(std::string_view text) {
  if (!internal::IsUtf8(text))
    return InvalidInput("a WebSocket's text must be UTF-8; use SendBinary");
  return session_.home.Run([&] { return session_.Send(Opcode::kText, text); });
}

absl::Status WebSocket::SendBinary(std::string_view bytes) {
  return session_.home.Run([&] { return session_.Send(Opcode::kBinary, bytes); });
}

absl::Status WebSocket::Close(uint16_t code, std::string_view reason) {
  if (!internal::IsCloseCode(code))
    return InvalidInput(absl::StrCat(code, " is not a WebSocket's close code"));
  return session_.home.Run([&] {
    session_.Close(code, reason);
    return absl::OkStatus();
  });
}

std::string_view WebSocket::protocol() const { return session_.protocol; }
uint16_t WebSocket::close_code() const { return session_.close_code; }
std::string_view WebSocket::close_reason() const { return session_.close_reason; }

absl::Status AcceptWebSocket(Request& request, Response& response,
                             absl::FunctionRef<absl::Status(WebSocket&)> use,
                             const WebSocketOptions& options) {
  const Headers& headers = request.headers();
  if (request.method() != "GET" || !headers.HasToken("Upgrade", "websocket"))
    return Error(400, "this is a WebSocket, and the request is not a handshake");
  if (headers.Get("Sec-WebSocket-Version") != "13") {
    response.AddHeader("Sec-WebSocket-Version", "13");
    return Error(426, "the WebSocket version must be 13");
  }
  const std::string_view key = headers.Get("Sec-WebSocket-Key").value_or("");
  if (std::string nonce; !absl::Base64Unescape(key, &nonce) || nonce.size() != 16)
    return Error(400, "Sec-WebSocket-Key must be 16 bytes in base64");
  if (!AllowsOrigin(headers, options)) return Error(403, "pages of that origin may not connect");

  const auto chosen =
      std::ranges::find_first_of(options.protocols, headers.Tokens("Sec-WebSocket-Protocol"));
  if (chosen != options.protocols.end()) response.AddHeader("Sec-WebSocket-Protocol", *chosen);
  response.AddHeader("Sec-WebSocket-Accept", internal::AcceptValueFor(key));
  WEFT_ASSIGN_OR_RETURN(Stream* const stream, response.Upgrade("websocket"));

  // On the stack it would cost a third page.
  const auto session =
      std::make_unique<internal::WebSocketSession>(*stream, /*is_server=*/true, options);
  if (chosen != options.protocols.end()) session->protocol = *chosen;
  WebSocket socket(*session);
  return session->Run([&] { return use(socket); });
}

}  // namespace weft::http
