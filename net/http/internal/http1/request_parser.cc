#include "weft/net/http/internal/http1/request_parser.h"

#include <boost/beast/http/basic_parser.hpp>
#include <boost/version.hpp>
#include <cstddef>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "weft/net/http/headers.h"
#include "weft/net/http/internal/exchange/characters.h"

namespace weft::http::internal {

namespace beast = boost::beast;

class RequestParser::Beast final : public beast::http::basic_parser<true> {
 public:
  Beast(Message& message, uint32_t max_header_size) : message_(message) {
    header_limit(max_header_size);
    body_limit(UINT64_MAX);  // The limit depends on the route, so the reader applies it.
  }

  std::span<char> room;  // What is left of the caller's buffer.

 private:
  using Text = beast::string_view;
  using Error = beast::error_code;

  void on_request_impl(beast::http::verb, Text method, Text target, int version, Error&) override {
    message_.method = method;
    message_.target = target;
    message_.minor_version = version % 10;
  }
  void on_response_impl(int, Text, int, Error&) override {}
  void on_field_impl(beast::http::field, Text name, Text value, Error&) override {
    // Trailers are kept apart: a proxy in front may have checked only the header.
    (is_header_done() ? message_.trailers : message_.headers).Add(name, value);
  }
  size_t on_body_impl(Text body, Error&) override {
    const size_t size = body.copy(room.data(), room.size());
    room = room.subspan(size);
    return size;
  }
  size_t on_chunk_body_impl(uint64_t, Text body, Error& error) override {
    return on_body_impl(body, error);
  }
  void on_header_impl(Error&) override {}
  void on_body_init_impl(const boost::optional<uint64_t>&, Error&) override {}
  // Beast lets a line feed through inside quotes, where a proxy in front may have ended the line.
  void on_chunk_header_impl(uint64_t, Text extensions, Error& error) override {
    if (!IsValid({"x", extensions})) error = beast::http::error::bad_chunk_extension;
  }
#if BOOST_VERSION >= 109000
  void on_trailer_field_impl(beast::http::field, Text name, Text value, Error&) override {
    message_.trailers.Add(name, value);
  }
#endif
  void on_finish_impl(Error&) override {}

  Message& message_;
};

RequestParser::RequestParser(uint32_t max_header_size)
    : max_header_size_(max_header_size),
      beast_(std::make_unique<Beast>(message, max_header_size)) {}

RequestParser::~RequestParser() = default;

void RequestParser::Reset() {
  message.Clear();
  std::destroy_at(beast_.get());  // Beast's parser is good for one message.
  std::construct_at(beast_.get(), message, max_header_size_);
}

Parser::Progress RequestParser::Parse(std::string_view input, std::span<char> body) {
  if (input.empty()) return {};
  beast_->room = body;
  beast::error_code error;
  const size_t consumed = beast_->put({input.data(), input.size()}, error);
  message.done = !error && beast_->is_done();

  if (error == beast::http::error::header_limit) {
    Refuse(message.method.empty() ? 414 : 431, absl::StrCat("the header is over ", max_header_size_,
                                                            " bytes, or a folded field over 4096"));
  } else if (error == beast::http::error::need_more) {
    // Beast has no limit on a chunk's size line.
    if (input.size() - consumed > max_header_size_) Refuse(400, "a chunk line is too long");
  } else if (error == beast::http::error::bad_version) {
    Refuse(400, "the request line must end with HTTP/1.1 or HTTP/1.0, and then CRLF");
  } else if (error) {
    Refuse(400, error.message());
  } else if (!std::exchange(message.head_done, true)) {
    CheckTarget();
    CheckFraming();
  }
  return {consumed, body.size() - beast_->room.size()};
}

void RequestParser::EndOfStream() { Refuse(400, "the body is incomplete"); }

// These two check what RFC 9112 requires and Beast lets through.
void RequestParser::CheckFraming() {
  const Headers& headers = message.headers;
  const bool http11 = message.minor_version == 1;
  message.keep_alive = !headers.HasToken("Connection", "close") &&
                       (http11 || headers.HasToken("Connection", "keep-alive"));
  message.expects_continue = http11 && !message.done && headers.HasToken("Expect", "100-continue");
  if (!beast_->chunked()) message.content_length = beast_->content_length().value_or(0);
  const auto coding = headers.Get("Transfer-Encoding");
  if (!coding) return;
  if (!http11 || !beast_->chunked() || headers.Count("Content-Length") > 0) {
    Refuse(400, "the length of the body is ambiguous");
  } else if (!absl::EqualsIgnoreCase(*coding, "chunked")) {
    Refuse(501, "chunked is the only transfer coding");
  }
}

void RequestParser::CheckTarget() {
  Headers& headers = message.headers;
  if (const size_t hosts = headers.Count("Host");
      hosts > 1 || (hosts == 0 && message.minor_version == 1)) {
    return Refuse(400, "there must be one Host header");
  }
  if (!IsAuthority(headers.Get("Host").value_or("")))
    return Refuse(400, "the Host header is malformed");

  std::string_view target = message.target;
  if (target.starts_with('/') || message.method == "CONNECT" ||
      (target == "*" && message.method == "OPTIONS"))
    return;
  if (!absl::StartsWithIgnoreCase(target, "http://") &&
      !absl::StartsWithIgnoreCase(target, "https://")) {
    return Refuse(400, "the target must be a path or an absolute URL");
  }
  target.remove_prefix(target.find("//") + 2);
  const std::string_view host = target.substr(0, target.find_first_of("/?"));
  if (host.empty() || !IsAuthority(host)) return Refuse(400, "the target's host is malformed");
  headers.Set("Host", host);
}

}  // namespace weft::http::internal
