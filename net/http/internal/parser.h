// Parses requests or responses, and does no I/O. This is the only code that sees Boost.Beast.

#ifndef WEFT_NET_HTTP_INTERNAL_PARSER_H_
#define WEFT_NET_HTTP_INTERNAL_PARSER_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "weft/net/http/headers.h"
#include "weft/net/http/limits.h"

namespace weft::http::internal {

struct Head {
  std::string method;  // Of a request.
  std::string target;
  int status = 0;  // Of a response.
  int minor_version = 1;
  Headers headers;
  std::optional<uint64_t> content_length;  // Empty if the length of the body is not known.
  bool keep_alive = false;
  bool expects_continue = false;
};

// Why a message is refused, with the status that a server answers. Nothing can follow it.
struct Refusal {
  int status;
  std::string reason;
};

template <bool kIsRequest>
class Parser {
 public:
  struct Progress {
    size_t consumed = 0;  // Of the input. Neither it nor a refusal means that more is needed.
    size_t produced = 0;  // Of the body.
  };

  explicit Parser(const Limits& limits);
  ~Parser();

  // Comes before each message. The response to a HEAD request has no body, whatever it says.
  void Reset(bool without_body = false);

  // Takes the next step: some of the head, or some of the body, which goes to `body`.
  Progress Parse(std::string_view input, std::span<char> body = {});
  // The stream has ended, after the head. That completes the message or refuses it.
  void EndOfStream();

  const Head& head() const { return head_; }
  bool head_done() const;
  bool done() const;
  // Empty if that is not known.
  std::optional<uint64_t> body_left() const;

  const std::optional<Refusal>& refusal() const { return refusal_; }
  void Refuse(int status, std::string reason) { refusal_ = {status, std::move(reason)}; }

 private:
  class Beast;

  void CheckFraming();
  void CheckRequest();

  const Limits& limits_;
  Head head_;
  std::optional<Refusal> refusal_;
  const std::unique_ptr<Beast> beast_;
};

using RequestParser = Parser<true>;
using ResponseParser = Parser<false>;

}  // namespace weft::http::internal

#endif  // WEFT_NET_HTTP_INTERNAL_PARSER_H_
