#include "weft/net/http/internal/http2/head_reader.h"

#include <algorithm>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "weft/coro/status.h"
#include "weft/net/http/internal/exchange/characters.h"

namespace weft::http::internal {
namespace {

// Other white space is left, to be found as control characters.
std::string_view WithoutBlanks(std::string_view value) {
  auto is_blank = [](char c) { return c == ' ' || c == '\t'; };
  while (!value.empty() && is_blank(value.front())) value.remove_prefix(1);
  while (!value.empty() && is_blank(value.back())) value.remove_suffix(1);
  return value;
}

bool IsNumber(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, absl::ascii_isdigit);
}

bool HasSpaceOrControl(std::string_view text) {
  bool found = false;
  for (const unsigned char c : text) found |= c <= ' ' || c == 0x7f;
  return found;
}

}  // namespace

void HeadReader::Begin(Message& message) {
  message_ = &message;
  fields_ = message.head_done ? &message.trailers : &message.headers;
  size_ = 0;
  cookies_ = 0;
  seen_ = message.head_done ? kRegular : 0;
  fault_.clear();
}

void HeadReader::Add(std::string_view name, std::string_view value) {
  size_ += name.size() + value.size() + 4;
  if (size_ > settings_.max_header_size) {
    if (message_->refusal) return;
    message_->refusal = {name == ":path" ? 414 : 431,
                         absl::StrCat("the header is over ", settings_.max_header_size, " bytes")};
    return;
  }
  if (name.starts_with(':')) return AddPseudo(name, value);
  seen_ |= kRegular;
  if (settings_.server) {
    AddStrictly(name, WithoutBlanks(value));
  } else {
    AddLeniently(name, Trimmed(value));
  }
}

void HeadReader::AddPseudo(std::string_view name, std::string_view value) {
  unsigned which = 0;
  if (!settings_.server) {
    which = name == ":status" ? kStatus : 0;
  } else if (name == ":path") {
    which = kPath;
  } else if (name == ":method") {
    which = kMethod;
  } else if (name == ":scheme") {
    which = kScheme;
  } else if (name == ":authority") {
    which = kAuthority;
  }
  if (which == 0) return FaultIn(name, "does not belong in this message");
  if ((seen_ & (which | kRegular)) != 0) return FaultIn(name, "is repeated, or comes too late");
  seen_ |= which;

  bool valid = true;
  if (which == kPath) {
    valid = !value.empty() && !HasSpaceOrControl(value);
    message_->target.append(value);
  } else if (which == kMethod) {
    valid = IsToken(value);
    message_->method.append(value);
  } else if (which == kScheme) {
    valid = IsToken(value);
  } else if (which == kAuthority) {
    AddHost(value);
  } else {
    valid = value.size() == 3 && IsNumber(value) && absl::SimpleAtoi(value, &message_->status);
  }
  if (!valid) FaultIn(name, "has a value that HTTP does not allow");
}

void HeadReader::AddStrictly(std::string_view name, std::string_view value) {
  if (!IsLowerCaseToken(name)) return FaultIn(name, "has a name that HTTP/2 does not allow");
  if (IsConnectionSpecific(name, value)) return FaultIn(name, "is not allowed in HTTP/2");
  if (!message_->head_done) {
    if (name == "host") return AddHost(value);
    if (name == "content-length") AddLength(value);
    if (name == "cookie") ++cookies_;
    if (name == "expect") message_->expects_continue = true;
  }
  fields_->Add(name, value);
}

void HeadReader::AddLeniently(std::string_view name, std::string_view value) {
  if (!IsLowerCaseToken(name)) {
    if (IsToken(name)) AddLeniently(absl::AsciiStrToLower(name), value);
    return;
  }
  if (CountControls(value) > 0 || IsConnectionSpecific(name, value)) return;
  if (name == "content-length" && !message_->head_done) AddLength(value);
  fields_->Add(name, value);
}

// The first usable host counts, and :authority comes first. On a Unix socket, some gRPC clients
// send the socket's path as the authority.
void HeadReader::AddHost(std::string_view value) {
  if ((seen_ & kHost) != 0 || value.empty()) return;
  if (IsAuthority(value)) {
    seen_ |= kHost;
    fields_->Add("host", value);
  } else if (!settings_.local) {
    message_->refusal = {400, "the authority is malformed"};
  }
}

void HeadReader::AddLength(std::string_view value) {
  uint64_t length = 0;
  if (!IsNumber(value) || !absl::SimpleAtoi(value, &length))
    return FaultIn("content-length", "is not a number");
  if (message_->declared_length && (settings_.server || length != message_->declared_length))
    return FaultIn("content-length", "is repeated");
  message_->content_length = length;
  message_->declared_length = length;
}

bool HeadReader::End(bool ends_stream) {
  if (settings_.server) CheckValues();
  // The fields past the limit were skipped, so none may be reported as missing.
  if (size_ > settings_.max_header_size) return fault_.empty();
  if (message_->head_done) {
    if (!ends_stream) Fault("the trailers do not end the stream");
  } else if (settings_.server) {
    EndRequest(ends_stream);
  } else {
    EndReply(ends_stream);
  }
  return fault_.empty();
}

// One pass over all the text is quickest. Its only control characters should be the line endings.
void HeadReader::CheckValues() {
  if (CountControls(fields_->text()) == 2 * fields_->size()) return;
  for (const auto [name, value] : *fields_) {
    if (CountControls(value) > 0) return FaultIn(name, "has a control character");
  }
}

void HeadReader::EndRequest(bool ends_stream) {
  Message& request = *message_;
  if ((seen_ & kHost) == 0 && settings_.local) AddHost("localhost");
  if ((seen_ & kHost) == 0 && !request.refusal) request.refusal = {400, "the authority is missing"};
  if (request.method == "CONNECT") {
    if ((seen_ & (kScheme | kPath)) != 0) Fault("CONNECT has a :scheme or a :path");
    request.target = request.headers.Get("host").value_or("");
  } else if ((~seen_ & (kMethod | kScheme | kPath)) != 0) {
    Fault("the request lacks a :method, a :scheme or a :path");
  } else if (!request.target.starts_with('/') &&
             (request.target != "*" || request.method != "OPTIONS")) {
    Fault("the :path does not begin with a slash");
  }
  if (request.expects_continue)
    request.expects_continue = !ends_stream && request.headers.HasToken("expect", "100-continue");
  if (cookies_ > 1) JoinCookies();
}

void HeadReader::EndReply(bool ends_stream) {
  if ((seen_ & kStatus) == 0) return Fault("the reply lacks a :status");
  if (message_->status == 101) return Fault("HTTP/2 has no status 101");
  if (message_->status / 100 != 1) return;
  if (ends_stream) Fault("an interim reply ends the stream");
  message_->content_length.reset();
  message_->declared_length.reset();
}

void HeadReader::JoinCookies() {
  std::vector<std::string_view> crumbs;
  for (const auto [name, value] : *fields_) {
    if (name == "cookie") crumbs.push_back(value);
  }
  fields_->Set("cookie", absl::StrJoin(crumbs, "; "));
}

void HeadReader::Fault(std::string_view why) {
  if (fault_.empty()) fault_ = why;
}

void HeadReader::FaultIn(std::string_view name, std::string_view why) {
  if (!fault_.empty()) return;
  fault_ = absl::StrCat("the field \"", EscapeForLog(name.substr(0, 100)), "\" ", why);
}

}  // namespace weft::http::internal
