#include "weft/net/http/multipart.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "weft/coro/fiber.h"
#include "weft/coro/status.h"
#include "weft/net/http/error.h"
#include "weft/net/http/internal/exchange/reader_stream.h"
#include "weft/net/http/url.h"

namespace weft::http {
namespace {

// To a browser a backslash is an ordinary character, and a quote only ever ends a value. Some
// libraries escape a quote with a backslash, which shows when the value goes on after that quote.
bool StartsWithEscapedQuote(std::string_view text) {
  if (!absl::ConsumePrefix(&text, "\\\"")) return false;
  text = absl::StripLeadingAsciiWhitespace(text);
  return !text.empty() && !text.starts_with(';');
}

// Takes a parameter's value, quoted or not, off the start of `text`.
std::string TakeValue(std::string_view& text) {
  text = absl::StripLeadingAsciiWhitespace(text);
  if (!absl::ConsumePrefix(&text, "\""))
    return std::string(absl::StripAsciiWhitespace(text.substr(0, text.find(';'))));
  std::string value;
  for (; !text.empty() && text[0] != '"'; text.remove_prefix(1)) {
    if (StartsWithEscapedQuote(text)) text.remove_prefix(1);
    value += text[0];
  }
  return value;
}

// From a header's value such as `form-data; name="a"`.
std::optional<std::string> ParameterOf(std::string_view text, std::string_view name) {
  for (size_t mark = 0; (mark = text.find(';')) != std::string_view::npos;) {
    text.remove_prefix(mark + 1);
    const std::string_view key = text.substr(0, text.find_first_of("=;"));
    text.remove_prefix(key.size());
    if (!absl::ConsumePrefix(&text, "=")) continue;
    std::string value = TakeValue(text);
    if (absl::EqualsIgnoreCase(absl::StripAsciiWhitespace(key), name)) return value;
  }
  return std::nullopt;
}

// Browsers write a quote as %22, and leave a percent sign as it is.
std::string Unquote(std::string_view text) { return absl::StrReplaceAll(text, {{"%22", "\""}}); }

}  // namespace

MultipartReader::MultipartReader(Stream& body, std::string_view content_type,
                                 const MultipartLimits& limits)
    : source_(body),
      limits_(limits),
      part_body_(std::make_unique<internal::RequestStreamOf<MultipartReader>>(*this)) {
  constexpr size_t kMaxBoundary = 200;  // The RFC says 70, and some clients go over.
  const std::string boundary = ParameterOf(content_type, "boundary").value_or("");
  delimiter_ = "\r\n--" + boundary;
  if (!absl::StartsWithIgnoreCase(content_type, "multipart/")) {
    refusal_ = Error(415, "the body must be multipart/form-data");
  } else if (boundary.empty() || boundary.size() > kMaxBoundary) {
    refusal_ = Error(400, "the Content-Type needs a boundary of 1 to 200 characters");
  }
}

absl::Status MultipartReader::Refuse(int status, std::string_view why) {
  return refusal_ = Error(status, why);
}

absl::Status MultipartReader::Fill() {
  // A large step only after a large read, as the new room has to be zeroed.
  const size_t step = buffer_.size() > 4096 ? 65536 : 8192;
  buffer_.erase(0, std::exchange(begin_, 0));
  const size_t before = buffer_.size();
  buffer_.resize(before + step);
  const absl::StatusOr<size_t> size = source_.Read(std::span(buffer_).subspan(before));
  buffer_.resize(before + size.value_or(0));
  if (size.ok() && *size == 0)
    return Refuse(400, "the multipart body ends before its last boundary");
  return size.status();
}

absl::StatusOr<size_t> MultipartReader::AwaitContents() {
  while (state_ == State::kContents && contents_ == 0) {
    const std::string_view text = unread();
    const void* const found =
        memmem(text.data(), text.size(), delimiter_.data(), delimiter_.size());
    if (found == text.data()) {
      begin_ += delimiter_.size();
      state_ = State::kAfterDelimiter;
      header_size_ = 0;
    } else if (found != nullptr) {
      contents_ = static_cast<const char*>(found) - text.data();
    } else if (text.size() >= delimiter_.size()) {
      contents_ = text.size() - delimiter_.size() + 1;  // The rest may begin a delimiter.
    } else {
      WEFT_RETURN_IF_ERROR(Fill());
    }
  }
  return contents_;
}

absl::StatusOr<size_t> MultipartReader::Read(std::span<char> buffer) {
  WEFT_RETURN_IF_ERROR(refusal_);
  WEFT_RETURN_IF_ERROR(BeginWait());
  if (buffer.empty() || parts_ == 0)
    return InvalidInput("read: the buffer is empty, or Next has not been called");
  WEFT_ASSIGN_OR_RETURN(const size_t known, AwaitContents());
  const size_t size = unread().copy(buffer.data(), std::min(known, buffer.size()));
  begin_ += size;
  contents_ -= size;
  return size;
}

absl::StatusOr<std::string_view> MultipartReader::ReadLine() {
  for (;;) {
    const std::string_view line = unread().substr(0, unread().find('\n'));
    if (header_size_ + line.size() >= limits_.max_header_size)
      return Refuse(413,
                    absl::StrCat("a part's header is over ", limits_.max_header_size, " bytes"));
    if (line.size() < unread().size()) {
      begin_ += line.size() + 1;
      header_size_ += line.size() + 1;
      return absl::StripSuffix(line, "\r");
    }
    WEFT_RETURN_IF_ERROR(Fill());
  }
}

absl::StatusOr<const Part*> MultipartReader::Next() {
  WEFT_RETURN_IF_ERROR(refusal_);
  WEFT_RETURN_IF_ERROR(BeginWait());
  while (state_ == State::kContents) {
    begin_ += std::exchange(contents_, 0);
    WEFT_RETURN_IF_ERROR(AwaitContents().status());
  }
  if (state_ == State::kAfterDelimiter) {
    while (unread().size() < 2) WEFT_RETURN_IF_ERROR(Fill());
    if (unread().starts_with("--")) {
      state_ = State::kEnd;
      begin_ = 0;
    }
  }
  if (state_ == State::kEnd) {
    // To the very end, so that a checksum there is checked and the connection can be kept.
    buffer_.resize(4096);
    for (size_t size = 1; size > 0;) {
      WEFT_ASSIGN_OR_RETURN(size, source_.Read(buffer_));
    }
    return nullptr;
  }
  if (state_ == State::kAfterDelimiter) {
    WEFT_ASSIGN_OR_RETURN(const std::string_view padding, ReadLine());
    if (!absl::StripAsciiWhitespace(padding).empty())
      return Refuse(400, "a part holds its own boundary");
    if (++parts_ > limits_.max_parts)
      return Refuse(413, absl::StrCat("the body has over ", limits_.max_parts, " parts"));
    part_.headers.Clear();
    state_ = State::kHeader;
  }
  while (state_ == State::kHeader) {
    WEFT_ASSIGN_OR_RETURN(const std::string_view line, ReadLine());
    if (!fields_.Take(line, part_.headers)) return Refuse(400, "a part's header has a NUL");
    if (line.empty()) state_ = State::kAfterHeader;
  }
  // In a part that has no contents, the empty line may be the start of the delimiter.
  const std::string_view boundary = std::string_view(delimiter_).substr(2);
  while (unread().size() < boundary.size()) WEFT_RETURN_IF_ERROR(Fill());
  state_ = State::kContents;
  if (unread().starts_with(boundary)) buffer_.replace(0, std::exchange(begin_, 0), "\r\n");
  Describe();
  return &part_;
}

void MultipartReader::Describe() {
  const std::string_view disposition = part_.headers.Get("Content-Disposition").value_or("");
  part_.name = Unquote(ParameterOf(disposition, "name").value_or(""));
  std::optional<std::string>& name = part_.filename;
  name = ParameterOf(disposition, "filename");
  if (name) name = Unquote(*name);
  // As in `filename*=UTF-8''na%C3%AFve.txt`.
  if (const auto extended = ParameterOf(disposition, "filename*")) {
    if (auto decoded = PercentDecode(extended->substr(extended->rfind('\'') + 1)))
      name = std::move(decoded);
  }
  if (!name) return;
  std::erase_if(*name, absl::ascii_iscntrl);
  name->erase(0, name->find_last_of("/\\") + 1);
  name->erase(0, name->find_first_not_of('.'));
}

}  // namespace weft::http
