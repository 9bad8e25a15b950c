// WebSocket (RFC 6455), in straight-line code. "weft/net/http/websocket_client.h" has the client.
//
//   absl::Status Echo(weft::http::WebSocket& socket) {
//     for (;;) {
//       WEFT_ASSIGN_OR_RETURN(auto message, socket.Receive());
//       if (!message) return absl::OkStatus();
//       WEFT_RETURN_IF_ERROR(socket.Send(*message));
//     }
//   }
//   return weft::http::AcceptWebSocket(request, response, Echo);
//
// Messages are kept for Receive, however late its first call. Pings, pongs, fragments and the
// closing handshake are seen to, even while the function is not in Receive, until 64 KiB of
// messages wait for it, or `max_message_size` before its first call. Reading then pauses. So a
// function that only sends should call DiscardInput.
//
// When the function returns, the socket closes with 1000, or 1011 after an error. A drain closes it
// with 1001. Once it is closing or lost, the function is cancelled: at once if it has neither
// called Receive nor a message waiting, and otherwise `close_timeout` after it has taken the last.
// If the peer has gone, it has 30 s to take each that waits. Messages are not compressed.
//
// Threads: one fiber at a time receives, and any number send, on any loops.
// Lifetime: the socket lasts until the function returns. To send to many, use a weft::Topic.

#ifndef WEFT_NET_HTTP_WEBSOCKET_H_
#define WEFT_NET_HTTP_WEBSOCKET_H_

#include <cstdint>
#include <optional>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "weft/net/http/request.h"
#include "weft/net/http/response.h"
#include "weft/net/http/websocket_options.h"

namespace weft::http {
namespace internal {
class WebSocketSession;
}

class WebSocket {
 public:
  explicit WebSocket(internal::WebSocketSession& session) : session_(session) {}
  WebSocket(const WebSocket&) = delete;

  // The next whole message. Empty once the peer has closed the socket, and an error if it was lost,
  // the peer broke the protocol, or a ping went unanswered. Cancelling loses nothing.
  absl::StatusOr<std::optional<WebSocketMessage>> Receive();

  // Drops the messages that have come and all later ones. Receive fails from then on.
  absl::Status DiscardInput();

  // These queue the message, which leaves as soon as the fiber waits. If 64 KiB is queued already,
  // they first wait for the peer. Cancelling sends nothing. Text must be UTF-8.
  //
  // If the peer closed long before the first Receive, and its messages still wait, up to 16 sends
  // for each are thrown away without an error. So a function that replies can still take them all.
  absl::Status Send(std::string_view text);
  absl::Status SendBinary(std::string_view bytes);
  absl::Status Send(const WebSocketMessage& message) {
    return message.binary ? SendBinary(message.data) : Send(message.data);
  }

  // Queues a close, after which sends fail and Receive goes on until the peer's. It ignores
  // cancellation. `reason` is cut to 123 bytes.
  absl::Status Close(uint16_t code = 1000, std::string_view reason = {});

  // The one that was agreed on, or empty.
  std::string_view protocol() const;
  // The peer's, once Receive has given nothing. 1005 if it sent no code.
  uint16_t close_code() const;
  std::string_view close_reason() const;

 private:
  internal::WebSocketSession& session_;
};

// Answers the handshake, calls `use`, and closes the socket. A request that is no handshake gives
// 400 or 426, and one from a page whose origin is not allowed 403. It returns the error of `use`,
// unless that only says that the socket has closed or the peer has failed.
absl::Status AcceptWebSocket(Request& request, Response& response,
                             absl::FunctionRef<absl::Status(WebSocket&)> use,
                             const WebSocketOptions& options = {});

}  // namespace weft::http

#endif  // WEFT_NET_HTTP_WEBSOCKET_H_
