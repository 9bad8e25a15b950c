// WebSocket's wire format (RFC 6455). It does no I/O.

#ifndef WEFT_NET_HTTP_INTERNAL_WEBSOCKET_FRAMES_H_
#define WEFT_NET_HTTP_INTERNAL_WEBSOCKET_FRAMES_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace weft::http::internal {

enum class Opcode : uint8_t {
  kContinuation = 0,
  kText = 1,
  kBinary = 2,
  kClose = 8,
  kPing = 9,
  kPong = 10
};

inline constexpr size_t kMaxControlPayload = 125;

// A whole message, or a control frame.
struct Frame {
  Opcode opcode;
  std::string payload;
};

// What the peer did wrong, with the code to close with.
struct Violation {
  uint16_t code;
  std::string reason;
};

class FrameParser {
 public:
  FrameParser(bool masked, size_t max_message_size)
      : masked_(masked), max_size_(max_message_size) {}

  // Takes bytes off `input` until it has a frame, needs more, or finds a violation.
  std::optional<Frame> Parse(std::string_view& input);
  const std::optional<Violation>& violation() const { return violation_; }
  // Of the message that has begun to arrive.
  size_t partial_size() const { return message_.size(); }
  // Returns false.
  bool Refuse(uint16_t code, std::string reason);

 private:
  bool ParseHeader(std::string_view& input);
  std::optional<Frame> Checked(Frame frame);

  const bool masked_;
  const size_t max_size_;
  std::optional<Violation> violation_;

  // The frame that is being read.
  bool in_payload_ = false;
  bool final_ = false;
  Opcode opcode_ = Opcode::kContinuation;
  uint64_t left_ = 0;
  uint32_t mask_ = 0;  // Rotated so that it starts at the next byte.

  std::optional<Opcode> message_opcode_;  // Set from a message's first fragment to its last.
  std::string message_;
  std::string control_;
};

// A client gives a `mask`, and a server none.
void AppendFrame(std::string& out, Opcode opcode, std::string_view payload,
                 std::optional<uint32_t> mask);

bool IsUtf8(std::string_view text);
// Whether it may be sent.
bool IsCloseCode(uint16_t code);
// A close frame's, with `reason` cut to fit.
std::string ClosePayload(uint16_t code, std::string_view reason);
uint16_t CloseCodeOf(std::string_view payload);

// Sec-WebSocket-Accept, for a Sec-WebSocket-Key.
std::string AcceptValueFor(std::string_view key);

}  // namespace weft::http::internal

#endif  // WEFT_NET_HTTP_INTERNAL_WEBSOCKET_FRAMES_H_
