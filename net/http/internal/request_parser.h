// Parses requests, and does no I/O. This is the only code that sees Boost.Beast.

#ifndef WEFT_NET_HTTP_INTERNAL_REQUEST_PARSER_H_
#define WEFT_NET_HTTP_INTERNAL_REQUEST_PARSER_H_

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

struct RequestHead {
  std::string method;
  std::string target;
  int minor_version = 1;
  Headers headers;
  std::optional<uint64_t> content_length;  // Empty if the body is chunked.
  bool keep_alive = false;
  bool expects_continue = false;
};

// Why a request is refused. The connection cannot be used after one.
struct Refusal {
  int status;
  std::string reason;
};

class RequestParser {
 public:
  struct Progress {
    size_t consumed = 0;  // Of the input. Neither it nor a refusal means that more is needed.
    size_t produced = 0;  // Of the body.
  };

  explicit RequestParser(const Limits& limits);
  ~RequestParser();

  // Comes before each request.
  void Reset();

  // Takes the next step: some of the head, or some of the body, which goes to `body`.
  Progress Parse(std::string_view input, std::span<char> body = {});

  const RequestHead& head() const { return head_; }
  bool head_done() const;
  bool done() const;
  // Empty if that is not known.
  std::optional<uint64_t> body_left() const;

  const std::optional<Refusal>& refusal() const { return refusal_; }
  void Refuse(int status, std::string reason) { refusal_ = {status, std::move(reason)}; }

 private:
  class Beast;

  void CheckHead();

  const Limits& limits_;
  RequestHead head_;
  std::optional<Refusal> refusal_;
  const std::unique_ptr<Beast> beast_;
};

}  // namespace weft::http::internal

#endif  // WEFT_NET_HTTP_INTERNAL_REQUEST_PARSER_H_
