// One open WebSocket, at either end: its reading, writing, keep-alive and closing.
//
// The user's fiber reads, in Receive. When it has stayed away for a moment, a helper reads in its
// place, until the inbox is full, so that pings and closes are still answered.
//
// Threads: the home loop. Callers go through `home`.

#ifndef WEFT_NET_HTTP_INTERNAL_WEBSOCKET_SESSION_H_
#define WEFT_NET_HTTP_INTERNAL_WEBSOCKET_SESSION_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "weft/coro/cancel.h"
#include "weft/coro/fiber.h"
#include "weft/coro/stream.h"
#include "weft/coro/support/home_loop.h"
#include "weft/loop/timer.h"
#include "weft/net/http/internal/http1/wire.h"
#include "weft/net/http/internal/websocket/frames.h"
#include "weft/net/http/websocket_options.h"
#include "weft/net/memory_claim.h"

namespace weft::http::internal {

class WebSocketSession {
 public:
  WebSocketSession(Stream& stream, bool is_server, const WebSocketOptions& options);

  // Calls `use`, and then closes.
  absl::Status Run(absl::FunctionRef<absl::Status()> use);

  // As WebSocket's.
  absl::StatusOr<std::optional<WebSocketMessage>> Receive();
  void DiscardInput();
  absl::Status Send(Opcode opcode, std::string_view payload);
  void Close(uint16_t code, std::string_view reason);

  support::HomeLoop home;
  std::string_view protocol;
  uint16_t close_code = 0;
  std::string close_reason;

 private:
  // Reads until the inbox has `size` bytes, or it is `over_`. It fails only if cancelled.
  absl::Status ReadOn(size_t size);
  void Handle(Frame frame);
  void ReadIfUserStaysAway();
  void ReadForUser();
  size_t InboxLimit() const;
  void EmptyInbox();
  // What to tell the user of a failed call.
  absl::Status Explain(const absl::Status& failure);
  // Runs `step` in a fiber of its own, so that nothing waits in one between steps.
  void RunAfter(Timer& timer, absl::Duration delay, void (WebSocketSession::*step)());
  void KeepAlive();
  absl::Status ClaimMemory();
  void Queue(Opcode opcode, std::string_view payload);
  // Nothing more will be read.
  void SetOver(absl::Status error);
  void HurryUser();
  void AnswerClose();
  void StopUserAfter(absl::Duration delay);
  void Finish(uint16_t code);

  const bool is_server_;
  const WebSocketOptions& options_;
  Loop& loop_ = CurrentLoop();
  Wire wire_;
  FrameParser parser_;

  net::MemoryClaim claim_;  // For the message that is arriving.

  std::vector<WebSocketMessage> inbox_;
  size_t taken_ = 0;            // From its front. It is cleared once all are.
  size_t inbox_size_ = 0;       // In bytes, with some for each message.
  bool user_receives_ = false;  // It has called Receive at least once.
  bool discards_input_ = false;
  bool in_receive_ = false;
  bool user_saw_close_ = false;
  std::optional<CancelHandle> helper_;  // Set while it reads.
  const Instant opened_ = loop_.Now();
  bool heard_ = false;  // Since the last keep-alive check.
  bool pinged_ = false;
  bool draining_ = false;
  bool over_ = false;
  absl::Status error_;  // Why it is over, unless the peer closed.
  Timer away_timer_;
  Timer keep_alive_timer_;

  bool close_sent_ = false;
  bool answered_close_early_ = false;  // Before the user had taken the peer's last messages.
  int sends_to_discard_ = 0;
  bool closed_normally_ = false;
  uint16_t code_sent_first_ = 0;  // If this end began the close. The peer then only echoes it.
  bool pong_queued_ = false;      // Behind a full backlog.
  size_t blocked_senders_ = 0;

  const CancelHandle stop_user_;
  Timer stop_timer_;
};

}  // namespace weft::http::internal

#endif  // WEFT_NET_HTTP_INTERNAL_WEBSOCKET_SESSION_H_
