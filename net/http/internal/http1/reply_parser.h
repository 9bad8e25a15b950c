// Parses replies. It reads what curl or a browser would, which Beast does not. After anything
// irregular it clears `keep_alive`, so that a doubt about where one reply ends cannot reach the
// next.

#ifndef WEFT_NET_HTTP_INTERNAL_HTTP1_REPLY_PARSER_H_
#define WEFT_NET_HTTP_INTERNAL_HTTP1_REPLY_PARSER_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "weft/net/http/internal/exchange/field_lines.h"
#include "weft/net/http/internal/http1/parser.h"

namespace weft::http::internal {

class ReplyParser final : public Parser {
 public:
  explicit ReplyParser(uint32_t max_header_size) : max_header_size_(max_header_size) {}

  // Comes between messages. The reply to a HEAD request has no body, whatever it says.
  // `irregular` carries the doubt from an interim reply over to the final one.
  void Reset(bool without_body = false, bool irregular = false);
  bool irregular() const { return fields_.irregular; }
  // Refuses the reply, quoting `text`.
  void RefuseText(std::string_view why, std::string_view text);

  Progress Parse(std::string_view input, std::span<char> body) override;
  void EndOfStream() override;

 private:
  enum class State : uint8_t {
    kStatusLine,
    kFields,
    kBody,
    kUntilClose,
    kChunkSize,
    kChunk,
    kChunkEnd,
    kTrailers
  };

  Progress TakeBody(std::string_view input, std::span<char> body);
  // These return false if the line is malformed.
  bool TakeLine(std::string_view line);
  bool TakeStatusLine(std::string_view line);
  bool TakeChunkSize(std::string_view line);
  void ChooseFraming();
  void ReadLength();

  const uint32_t max_header_size_;
  bool without_body_ = false;
  State state_ = State::kStatusLine;
  FieldLines fields_;
  size_t line_bytes_ = 0;  // Since the last byte of body.
  uint64_t left_ = 0;      // Of the body, or of this chunk.
};

}  // namespace weft::http::internal

#endif  // WEFT_NET_HTTP_INTERNAL_HTTP1_REPLY_PARSER_H_
