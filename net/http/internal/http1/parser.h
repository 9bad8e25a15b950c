// Parses HTTP/1.1 messages, one after another, and does no I/O.

#ifndef WEFT_NET_HTTP_INTERNAL_HTTP1_PARSER_H_
#define WEFT_NET_HTTP_INTERNAL_HTTP1_PARSER_H_

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "weft/net/http/internal/exchange/message.h"

namespace weft::http::internal {

class Parser {
 public:
  struct Progress {
    size_t consumed = 0;  // Of the input. Neither it nor a refusal means that more is needed.
    size_t produced = 0;  // Of the body.
  };

  virtual ~Parser() = default;

  // Takes the next step: some of the head, or some of the body, which goes to `body`.
  virtual Progress Parse(std::string_view input, std::span<char> body) = 0;
  // The stream has ended, after the head. That completes the message or refuses it.
  virtual void EndOfStream() = 0;

  void Refuse(int status, std::string reason) { message.refusal = {status, std::move(reason)}; }

  Message message;
};

}  // namespace weft::http::internal

#endif  // WEFT_NET_HTTP_INTERNAL_HTTP1_PARSER_H_
