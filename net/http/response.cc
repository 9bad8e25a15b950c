#include "weft/net/http/response.h"

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "weft/coro/fiber.h"
#include "weft/coro/status.h"
#include "weft/net/http/text.h"
#include "weft/net/serve.h"

namespace weft::http {
namespace {

// Up to this, copying a body behind its header is cheaper than a vectored write.
constexpr size_t kMaxCopied = size_t{8} << 10;
// Replies to pipelined requests gather until there are this many bytes.
constexpr size_t kMaxGathered = size_t{32} << 10;

}  // namespace

Response::Response(Request& request, Scratch& scratch)
    : request_(request), wire_(request.wire_), scratch_(scratch) {
  Reset();
}

void Response::Reset() {
  scratch_.headers.clear();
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
  if (absl::EqualsIgnoreCase(name, "Content-Length") ||
      absl::EqualsIgnoreCase(name, "Transfer-Encoding")) {
    return refuse("is set by the server; give the length to Begin");
  }
  if (absl::EqualsIgnoreCase(name, "Connection")) {
    if (absl::StrContainsIgnoreCase(value, "close")) keep_alive_ = false;
    return;
  }
  has_date_ = has_date_ || absl::EqualsIgnoreCase(name, "Date");
  scratch_.headers.append(name).append(": ").append(value).append("\r\n");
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
  absl::StrAppend(&out, "HTTP/1.1 ", status_, " ", ReasonPhrase(status_), "\r\n", scratch_.headers);
  if (!has_date_) AppendDate(out);
  if (has_body && length) absl::StrAppend(&out, "Content-Length: ", *length, "\r\n");
  if (chunked_) out += "Transfer-Encoding: chunked\r\n";
  if (!keep_alive_) out += "Connection: close\r\n";
  if (keep_alive_ && !http11) out += "Connection: keep-alive\r\n";
  out += "\r\n";
  return absl::OkStatus();
}

void Response::AppendDate(std::string& out) {
  const absl::Time now = CurrentLoop().host().WallTime();
  if (const int64_t second = absl::ToUnixSeconds(now);
      second != scratch_.date_second || scratch_.date.empty()) {
    scratch_.date_second = second;
    scratch_.date = absl::StrCat("Date: ", FormatDate(now), "\r\n");
  }
  out += scratch_.date;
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
  out.append(bytes).append(suffix);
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
                  scratch_.headers, "\r\n");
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
