#include "weft/net/http/internal/http1/reply_parser.h"

#include <algorithm>
#include <charconv>
#include <optional>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "weft/net/http/headers.h"
#include "weft/net/http/internal/exchange/characters.h"

namespace weft::http::internal {
namespace {

// Empty unless all of `text` is digits.
std::optional<uint64_t> Number(std::string_view text, int base) {
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number, base);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(number)
                                                                  : std::nullopt;
}

}  // namespace

void ReplyParser::Reset(bool without_body, bool irregular) {
  message.Clear();
  without_body_ = without_body;
  state_ = State::kStatusLine;
  fields_ = {};
  fields_.irregular = irregular;
  line_bytes_ = 0;
}

Parser::Progress ReplyParser::Parse(std::string_view input, std::span<char> body) {
  if (state_ == State::kBody || state_ == State::kUntilClose || state_ == State::kChunk)
    return TakeBody(input, body);
  const bool in_head = !message.head_done;
  size_t consumed = 0;
  do {
    const size_t size = input.find('\n');
    std::string_view line = input.substr(0, size);
    if (line_bytes_ + line.size() >= max_header_size_) {
      Refuse(400, absl::StrCat("the header, trailer or chunk line is over ", max_header_size_,
                               " bytes"));
    }
    if (size == std::string_view::npos || message.refusal) break;
    input.remove_prefix(size + 1);
    consumed += size + 1;
    line_bytes_ += size + 1;
    if (!absl::ConsumeSuffix(&line, "\r")) fields_.irregular = true;
    if (!TakeLine(line)) RefuseText("cannot read the line", line);
  } while (in_head && !message.head_done && !message.refusal);
  if (fields_.irregular) message.keep_alive = false;
  return {consumed, 0};
}

Parser::Progress ReplyParser::TakeBody(std::string_view input, std::span<char> body) {
  const size_t size = input.copy(body.data(), std::min<uint64_t>(body.size(), left_));
  line_bytes_ = 0;
  left_ -= size;
  if (left_ == 0 && state_ == State::kBody) message.done = true;
  if (left_ == 0 && state_ == State::kChunk) state_ = State::kChunkEnd;
  return {size, size};
}

bool ReplyParser::TakeLine(std::string_view line) {
  switch (state_) {
    case State::kStatusLine:
      return TakeStatusLine(line);
    case State::kFields:
      if (!fields_.Take(line, message.headers)) return false;
      if (line.empty()) ChooseFraming();
      return true;
    case State::kChunkSize:
      return TakeChunkSize(line);
    case State::kChunkEnd:
      state_ = State::kChunkSize;
      return line.empty();
    default:
      message.done = line.empty();
      return fields_.Take(line, message.trailers);
  }
}

bool ReplyParser::TakeStatusLine(std::string_view line) {
  constexpr std::string_view kPrefix = "HTTP/1.";
  if (!line.starts_with(kPrefix)) fields_.irregular = true;
  line = absl::StripAsciiWhitespace(line);
  if (line.empty()) return true;
  if (!absl::StartsWithIgnoreCase(line, kPrefix) || line.size() == kPrefix.size() ||
      !absl::ascii_isdigit(line[kPrefix.size()]))
    return false;
  message.minor_version = line[kPrefix.size()] == '0' ? 0 : 1;
  line = absl::StripLeadingAsciiWhitespace(line.substr(kPrefix.size() + 1));
  const uint64_t status =
      Number(line.substr(0, line.find_first_not_of("0123456789")), 10).value_or(0);
  message.status = static_cast<int>(status);
  state_ = State::kFields;
  return status >= 100 && status <= 999;
}

bool ReplyParser::TakeChunkSize(std::string_view line) {
  line = line.substr(0, line.find(';'));
  const std::string_view digits = absl::StripAsciiWhitespace(line);
  const std::optional<uint64_t> size = Number(digits, 16);
  if (digits.size() != line.size()) fields_.irregular = true;
  left_ = size.value_or(0);
  state_ = left_ > 0 ? State::kChunk : State::kTrailers;
  return size.has_value();
}

void ReplyParser::ReadLength() {
  if (message.headers.Count("Content-Length") == 0) return;
  const std::vector<std::string_view> lengths = message.headers.Tokens("Content-Length");
  for (const std::string_view text : lengths) {
    const std::optional<uint64_t> length = Number(absl::StripPrefix(text, "+"), 10);
    if (text.data() != lengths[0].data() && length != message.declared_length)
      return RefuseText("it has several lengths",
                        absl::StrCat("Content-Length: ", absl::StrJoin(lengths, ", ")));
    message.declared_length = length;
  }
  if (lengths.size() != 1 || !Number(lengths[0], 10)) fields_.irregular = true;
}

void ReplyParser::ChooseFraming() {
  Headers& headers = message.headers;
  const bool http11 = message.minor_version == 1;
  message.head_done = true;
  message.keep_alive = !headers.HasToken("Connection", "close") &&
                       (http11 || headers.HasToken("Connection", "keep-alive"));
  line_bytes_ = 0;

  const bool bodiless =
      without_body_ || message.status < 200 || message.status == 204 || message.status == 304;
  bool chunked = false;
  for (const std::string_view coding : headers.Tokens("Transfer-Encoding")) {
    const bool is_chunked = SameName(coding, "chunked");
    if (!is_chunked || chunked || !http11) fields_.irregular = true;
    if (!is_chunked && !SameName(coding, "identity") && !bodiless)
      return RefuseText("chunked is the only transfer coding",
                        absl::StrCat("Transfer-Encoding: ", coding));
    chunked = chunked || is_chunked;
  }
  if (chunked && headers.Count("Content-Length") > 0) {
    fields_.irregular = true;
    headers.Remove(
        "Content-Length");  // RFC 9112: the chunks decide, and a proxy must not pass it on.
  }
  ReadLength();

  if (bodiless) {
    if (message.status == 204 && (chunked || message.declared_length > 0U))
      fields_.irregular = true;
    message.content_length = 0;
  } else if (chunked) {
    state_ = State::kChunkSize;
  } else {
    message.content_length = message.declared_length;
    left_ = message.declared_length.value_or(UINT64_MAX);
    state_ = message.declared_length ? State::kBody : State::kUntilClose;
    if (!message.declared_length) message.keep_alive = false;
  }
  message.done = message.content_length == 0U;
}

void ReplyParser::EndOfStream() {
  // After the last chunk the body is whole, and some servers do not send the empty line.
  if (state_ == State::kTrailers) fields_.Take("", message.trailers);
  message.keep_alive = false;
  message.done = state_ == State::kUntilClose || state_ == State::kTrailers;
  if (!message.done) Refuse(400, "the body is incomplete");
}

void ReplyParser::RefuseText(std::string_view why, std::string_view text) {
  constexpr size_t kMaxQuoted = 100;
  Refuse(400, absl::StrCat(why, ": \"", absl::CHexEscape(text.substr(0, kMaxQuoted)), "\""));
}

}  // namespace weft::http::internal
