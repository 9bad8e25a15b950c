// Parses requests with Boost.Beast, strictly, so that no proxy in front can frame them otherwise.

#ifndef WEFT_NET_HTTP_INTERNAL_HTTP1_REQUEST_PARSER_H_
#define WEFT_NET_HTTP_INTERNAL_HTTP1_REQUEST_PARSER_H_

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include "weft/net/http/internal/http1/parser.h"

namespace weft::http::internal {

class RequestParser final : public Parser {
 public:
  explicit RequestParser(uint32_t max_header_size);
  ~RequestParser() override;

  // Comes between messages.
  void Reset();

  Progress Parse(std::string_view input, std::span<char> body) override;
  void EndOfStream() override;

 private:
  class Beast;

  void CheckFraming();
  void CheckTarget();

  const uint32_t max_header_size_;
  const std::unique_ptr<Beast> beast_;
};

}  // namespace weft::http::internal

#endif  // WEFT_NET_HTTP_INTERNAL_HTTP1_REQUEST_PARSER_H_
