#include "weft/net/http/response.h"

#include <algorithm>
#include <charconv>
#include <iterator>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "weft/coro/fiber.h"
#include "weft/coro/status.h"
#include "weft/net/http/internal/characters.h"
#include "weft/net/http/text.h"
#include "weft/net/serve.h"

namespace weft::http {
namespace {

using internal::SameName;

// Up to this, copying a body behind its header is cheaper than a vectored write.
constexpr size_t kMaxCopied = size_t{8} << 10;
// Replies to pipelined requests gather until there are this many bytes.
constexpr size_t kMaxGathered = size_t{32} << 10;

// With one check for room, and no calls for the pieces whose sizes are constant.
template <typename... Pieces>
void Append(std::string& out, const Pieces&... pieces) {
  const size_t before = out.size();
  out.resize(before + (std::string_view(pieces).size() + ...));
  char* end = out.data() + before;
  ((end = std::ranges::copy(std::string_view(pieces), end).out), ...);
}

// Good until the fiber next waits. Sharing it spares each new connection the formatting.
std::string_view DateLine() {
  static constinit thread_local int64_t second = INT64_MIN;
  static constinit thread_local char line[64];
  static constinit thread_local size_t size = 0;
  const absl::Time now = CurrentLoop().host().WallTime();
  if (const int64_t present = absl::ToUnixSeconds(now); std::exchange(second, present) != present) {
    size = absl::StrCat("Date: ", FormatDate(now), "\r\n").copy(line, sizeof line);
  }
  return {line, size};
}

}  // namespace

Response::Response(Request& request, std::string& headers)
    : request_(request), wire_(request.wire_), headers_(headers) {
  Reset();
}

void Response::Reset() {
  headers_.clear();
  error_ = absl::OkStatus();
  has_date_ = false;
  keep_alive_ = request_.parser_.head().keep_alive;
}

void Response::AddHeader(std::string_view name, std::string_view value) {
  auto refuse = [&](std::string_view why) {
    error_.Update(
        absl::InternalError(absl::StrCat("response header \"", EscapeForLog(name), "\" ", why)));
  };
  if (begun_) return refuse("was added after the response began");
  if (!IsValid({name, value})) return refuse("has a character that HTTP does not allow");
  if (SameName(name, "Content-Length") || SameName(name, "Transfer-Encoding")) {
    return refuse("is set by the server; give the length to Begin");
  }
  if (SameName(name, "Connection")) {
    if (absl::StrContainsIgnoreCase(value, "close")) keep_alive_ = false;
    return;
  }
  has_date_ = has_date_ || SameName(name, "Date");
  Append(headers_, name, ": ", value, "\r\n");
}

absl::Status Response::AppendHead(std::optional<uint64_t> length) {
  if (begun_) return absl::InternalError("the response has already begun");
  if (!error_.ok()) return error_;
  if (status_ < 200 || status_ > 599) {
    return absl::InternalError(absl::StrCat(status_, " is not a final HTTP status"));
  }
  const bool http11 = request_.parser_.head().minor_version == 1;
  const bool has_body = status_ != 204 && status_ != 304;
  begun_ = true;
  sends_body_ = has_body && request_.method() != "HEAD";
  chunked_ = has_body && !length && http11;
  bytes_left_ = length;
  // To HTTP/1.0, the end of the connection is what ends a body of unknown length.
  if (!request_.CanSkipBody() || net::Draining() || (sends_body_ && !length && !http11)) {
    keep_alive_ = false;
  }
  request_.owes_continue_ = false;

  std::string& out = wire_.output();
  if (status_ == 200) {
    Append(out, "HTTP/1.1 200 OK\r\n", headers_, has_date_ ? "" : DateLine());
  } else {
    absl::StrAppend(&out, "HTTP/1.1 ", status_, " ", ReasonPhrase(status_), "\r\n", headers_,
                    has_date_ ? "" : DateLine());
  }
  if (has_body && length) {
    char digits[20];
    const char* const end = std::to_chars(std::begin(digits), std::end(digits), *length).ptr;
    Append(out, "Content-Length: ", std::string_view(digits, end), "\r\n");
  }
  if (chunked_) out += "Transfer-Encoding: chunked\r\n";
  if (!keep_alive_) out += "Connection: close\r\n";
  if (keep_alive_ && !http11) out += "Connection: keep-alive\r\n";
  out += "\r\n";
  return absl::OkStatus();
}

absl::Status Response::Send(std::string_view body) {
  WEFT_RETURN_IF_ERROR(AppendHead(body.size()));
  return Write(body);
}

absl::Status Response::SendError(int status, std::string_view detail) {
  SetStatus(status);
  AddHeader("Content-Type", "text/plain; charset=utf-8");
  AddHeader("X-Content-Type-Options", "nosniff");
  return Send(
      absl::StrCat(status, " ", ReasonPhrase(status), detail.empty() ? "" : ": ", detail, "\n"));
}

absl::Status Response::Begin(std::optional<uint64_t> length) {
  WEFT_RETURN_IF_ERROR(AppendHead(length));
  return length ? absl::OkStatus() : wire_.Flush();
}

absl::Status Response::Write(std::string_view bytes) {
  if (!begun_) WEFT_RETURN_IF_ERROR(AppendHead(std::nullopt));
  if (bytes_left_ && bytes.size() > *bytes_left_) {
    error_.Update(absl::InternalError("the response body is longer than its declared length"));
  }
  if (!error_.ok()) return error_;
  if (bytes_left_) *bytes_left_ -= bytes.size();
  if (!sends_body_) bytes = {};
  bytes_written_ += bytes.size();

  std::string& out = wire_.output();
  const std::string_view suffix = chunked_ && !bytes.empty() ? "\r\n" : "";
  if (!suffix.empty()) absl::StrAppend(&out, absl::Hex(bytes.size()), "\r\n");
  if (bytes.size() > kMaxCopied) return wire_.Flush(bytes, suffix);
  out.append(bytes);
  if (!suffix.empty()) out.append(suffix);
  // With another request already here, a finished reply can leave along with the next.
  const bool more_to_come = bytes_left_ == 0 && request_.parser_.done() && !wire_.input().empty();
  return more_to_come && out.size() < kMaxGathered ? absl::OkStatus() : wire_.Flush();
}

absl::StatusOr<Stream*> Response::Upgrade(std::string_view protocol) {
  const internal::Head& head = request_.parser_.head();
  if (head.minor_version == 0 || !head.headers.HasToken("Connection", "upgrade") ||
      !head.headers.HasToken("Upgrade", protocol) || !request_.parser_.done()) {
    return absl::InvalidArgumentError(absl::StrCat("the request is not an upgrade to ", protocol));
  }
  AddHeader("Upgrade", protocol);
  WEFT_RETURN_IF_ERROR(error_);
  status_ = 101;
  begun_ = true;
  keep_alive_ = false;
  absl::StrAppend(&wire_.output(), "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\n",
                  headers_, "\r\n");
  WEFT_RETURN_IF_ERROR(wire_.Flush());
  upgraded_ = std::make_unique<net::BufferedStream>(
      wire_.stream(), net::BufferOptions{.write_buffer = 0}, wire_.input());
  wire_.Consume(wire_.input().size());
  return upgraded_.get();
}

absl::Status Response::Finish() {
  if (!begun_) return Send();
  if (sends_body_ && bytes_left_.value_or(0) > 0) {
    error_.Update(absl::InternalError("the response body is shorter than its declared length"));
  }
  if (error_.ok() && sends_body_ && chunked_) wire_.output() += "0\r\n\r\n";
  return error_;
}

}  // namespace weft::http
