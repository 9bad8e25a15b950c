#include "weft/net/http/internal/parser.h"

#include <algorithm>
#include <boost/beast/http/basic_parser.hpp>
#include <boost/version.hpp>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "weft/net/http/internal/characters.h"

namespace weft::http::internal {

namespace beast = boost::beast;

template <bool kIsRequest>
class Parser<kIsRequest>::Beast final : public beast::http::basic_parser<kIsRequest> {
 public:
  explicit Beast(Head& head) : head_(head) {}

  std::span<char> room;  // What is left of the caller's buffer.

 private:
  using Text = beast::string_view;
  using Error = beast::error_code;

  void on_request_impl(beast::http::verb, Text method, Text target, int version, Error&) override {
    head_.method = method;
    head_.target = target;
    head_.minor_version = version % 10;
  }
  void on_response_impl(int status, Text, int version, Error&) override {
    head_.status = status;
    head_.minor_version = version % 10;
  }
  void on_field_impl(beast::http::field, Text name, Text value, Error&) override {
    // Trailers are dropped: a proxy in front may have checked only the header.
    if (!this->is_header_done()) head_.headers.Add(name, value);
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
  void on_trailer_field_impl(beast::http::field, Text, Text, Error&) override {}
#endif
  void on_finish_impl(Error&) override {}

  Head& head_;
};

template <bool kIsRequest>
Parser<kIsRequest>::Parser(const Limits& limits)
    : limits_(limits), beast_(std::make_unique<Beast>(head_)) {
  Reset();
}

template <bool kIsRequest>
Parser<kIsRequest>::~Parser() = default;

template <bool kIsRequest>
void Parser<kIsRequest>::Reset(bool without_body) {
  head_.method.clear();
  head_.headers.Clear();
  head_.minor_version = 1;
  head_.keep_alive = false;
  std::destroy_at(beast_.get());  // Beast's parser is good for one message.
  std::construct_at(beast_.get(), head_);
  beast_->header_limit(limits_.max_header_size);
  beast_->body_limit(limits_.max_body_size);
  beast_->skip(without_body);
}

template <bool kIsRequest>
bool Parser<kIsRequest>::head_done() const {
  return beast_->is_header_done();
}

template <bool kIsRequest>
bool Parser<kIsRequest>::done() const {
  return beast_->is_done();
}

template <bool kIsRequest>
std::optional<uint64_t> Parser<kIsRequest>::body_left() const {
  if (done()) return 0;
  const auto left = beast_->content_length_remaining();
  return left ? std::optional(*left) : std::nullopt;
}

template <bool kIsRequest>
auto Parser<kIsRequest>::Parse(std::string_view input, std::span<char> body) -> Progress {
  const bool in_head = !head_done();
  // Beast charges the limit for all that it is offered of such a body, not for what is taken.
  if (!in_head && beast_->need_eof()) input = input.substr(0, body.size());
  if (input.empty()) return {};
  beast_->room = body;
  beast::error_code error;
  const size_t consumed = beast_->put({input.data(), input.size()}, error);

  if (error == beast::http::error::header_limit) {
    Refuse(head_.method.empty() ? 414 : 431,
           absl::StrCat("the header is over ", limits_.max_header_size,
                        " bytes, or a folded field over 4096"));
  } else if (error == beast::http::error::body_limit) {
    Refuse(413, absl::StrCat("the body is over ", limits_.max_body_size, " bytes"));
  } else if (error == beast::http::error::need_more) {
    // Beast has no limit on a chunk's size line.
    if (input.size() - consumed > limits_.max_header_size) Refuse(400, "a chunk line is too long");
  } else if (error == beast::http::error::bad_version) {
    Refuse(400, kIsRequest ? "the request line must end with HTTP/1.1 or HTTP/1.0, and then CRLF"
                           : "it is not HTTP/1.1 or HTTP/1.0");
  } else if (error) {
    Refuse(400, error.message());
  } else if (in_head) {
    if (kIsRequest) CheckRequest();
    CheckFraming();
  }
  return {consumed, body.size() - beast_->room.size()};
}

template <bool kIsRequest>
void Parser<kIsRequest>::EndOfStream() {
  if (!beast_->need_eof()) return Refuse(400, "the body is incomplete");
  beast::error_code ignored;
  beast_->put_eof(ignored);
}

// These two check what RFC 9112 requires and Beast lets through.
template <bool kIsRequest>
void Parser<kIsRequest>::CheckFraming() {
  const Headers& headers = head_.headers;
  const bool http11 = head_.minor_version == 1;
  head_.keep_alive = !beast_->need_eof() && !headers.HasToken("Connection", "close") &&
                     (http11 || headers.HasToken("Connection", "keep-alive"));
  head_.content_length = body_left();
  const auto coding = headers.Get("Transfer-Encoding");
  if (!coding) return;
  if (!http11 || !beast_->chunked() || headers.Count("Content-Length") > 0) {
    Refuse(400, "the length of the body is ambiguous");
  } else if (!absl::EqualsIgnoreCase(*coding, "chunked")) {
    Refuse(501, "chunked is the only transfer coding");
  }
}

template <bool kIsRequest>
void Parser<kIsRequest>::CheckRequest() {
  const Headers& headers = head_.headers;
  const bool http11 = head_.minor_version == 1;
  head_.expects_continue = http11 && !done() && headers.HasToken("Expect", "100-continue");

  if (const size_t hosts = headers.Count("Host"); hosts > 1 || (hosts == 0 && http11)) {
    return Refuse(400, "there must be one Host header");
  }
  static constexpr Characters kInHost("-._~%!$&'()*+,;=:[]");
  if (!kInHost.HasAll(headers.Get("Host").value_or(""))) {
    return Refuse(400, "the Host header is malformed");
  }
  const std::string_view target = head_.target;
  if (!target.starts_with('/') && !absl::StartsWithIgnoreCase(target, "http://") &&
      !absl::StartsWithIgnoreCase(target, "https://") && head_.method != "CONNECT" &&
      (target != "*" || head_.method != "OPTIONS")) {
    Refuse(400, "the target must be a path or an absolute URL");
  }
}

template class Parser<true>;
template class Parser<false>;

}  // namespace weft::http::internal
