#include "weft/net/http/response.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "weft/coro/status.h"
#include "weft/loop/io_buffer.h"
#include "weft/net/http/internal/exchange/characters.h"
#include "weft/net/http/text.h"
#include "weft/net/serve.h"

namespace weft::http {
namespace {

using internal::SameName;

constexpr uint64_t kFileChunk = 128 << 10;

// Headers that describe the reply which an error replaces. A cookie may be a session that the
// handler went on to refuse.
bool DescribesReply(Header field) {
  for (const std::string_view name :
       {"Cache-Control", "Content-Disposition", "Content-Encoding", "Content-Language",
        "Content-Location", "Content-Range", "Content-Type", "ETag", "Expires", "Last-Modified",
        "Location", "Set-Cookie", "Trailer", "Upgrade"}) {
    if (SameName(field.name, name)) return true;
  }
  return !internal::CheckField(field, "").ok();
}

}  // namespace

absl::Status ResponseFilter::Begin(std::optional<uint64_t> length) {
  if (outer_ != nullptr) return outer_->Begin(length);
  return response_->exchange_.AtHome([&] { return response_->EmitHead(length); });
}

absl::Status ResponseFilter::Write(std::string_view bytes) {
  if (outer_ != nullptr) return outer_->Write(bytes);
  return response_->exchange_.AtHome([&] { return response_->EmitBody(bytes); });
}

absl::Status ResponseFilter::End() {
  if (outer_ != nullptr) return outer_->End();
  return response_->exchange_.AtHome([this] { return response_->EmitEnd(); });
}

Response::Response(Request& request, const ErrorRenderer& renderer)
    : request_(request), exchange_(request.exchange_), renderer_(renderer) {
  headers().Clear();
  exchange_.is_streamed = false;
}

// Filters are the middleware's code, so they run on its loop, and only what they emit goes on to
// the connection's. Without filters, the whole call goes there at once.
template <typename F>
std::invoke_result_t<F> Response::Run(F function) {
  return filter_ != nullptr ? filters_home_->Run(function) : exchange_.AtHome(function);
}

void Response::AddHeader(std::string_view name, std::string_view value) {
  if (!head_sent_) return headers().Add(name, value);
  error_.Update(InvalidInput(absl::StrCat("response header \"", EscapeForLog(name),
                                          "\" was added after the response began")));
}

void Response::AddTrailer(std::string_view name, std::string_view value) {
  if (takes_trailers_) return trailers_.Add(name, value);
  error_.Update(
      InvalidInput(absl::StrCat("response trailer \"", EscapeForLog(name),
                                "\" was added after the response began with a length, or ended")));
}

absl::Status Response::SendInterim(int status, const Headers& headers) {
  if (status < 102 || status > 199 || begun_)
    return InvalidInput("an interim reply has a status from 102 to 199, and comes first");
  WEFT_RETURN_IF_ERROR(internal::CheckFields(headers, "response header"));
  return exchange_.AtHome([&] { return exchange_.WriteInterim(status, headers); });
}

absl::Status Response::Send(std::string_view body) {
  return Run([&] {
    WEFT_RETURN_IF_ERROR(CheckRoom(body.size()));
    WEFT_RETURN_IF_ERROR(Start(body.size()));
    WEFT_RETURN_IF_ERROR(Put(body));
    return Finish();
  });
}

absl::Status Response::SendFile(const File& file, int64_t offset, uint64_t size) {
  if (offset < 0 || size > static_cast<uint64_t>(INT64_MAX - offset))
    return InvalidInput("SendFile: the offset or the size is out of range");
  return Run([&] {
    if (omits_body() || size == 0) {
      WEFT_RETURN_IF_ERROR(Start(size));
      WEFT_RETURN_IF_ERROR(Put({}));
      return Finish();
    }
    WEFT_RETURN_IF_ERROR(CheckRoom(std::min(size, kFileChunk)));
    const IoBuffer buffer(std::min(size, kFileChunk));
    for (internal::FileRange range{.file = file, .offset = offset, .size = size}; range.size > 0;) {
      const size_t wanted = std::min(range.size, kFileChunk);
      WEFT_ASSIGN_OR_RETURN(const size_t got, file.Read({buffer.data(), wanted}, range.offset));
      const bool first = range.size == size;
      if (first && got < wanted)
        return FromDependency(absl::DataLossError("the file is shorter than what was to be sent"));
      bool shrank = got < wanted;
      if (got == range.size) {
        WEFT_ASSIGN_OR_RETURN(shrank, WasTruncated(range));
      }
      if (shrank)
        return FromDependency(absl::DataLossError("the file shrank while it was being sent"));
      if (first) WEFT_RETURN_IF_ERROR(Start(size));
      WEFT_RETURN_IF_ERROR(Put({buffer.data(), got}));
      range.Skip(got);
      if (first) WEFT_RETURN_IF_ERROR(Splice(range));
    }
    return Finish();
  });
}

absl::Status Response::SendError(int status, std::string_view detail) {
  if (head_sent_) return InvalidInput("the response has already begun");
  return Render({.status = status, .detail = std::string(detail)});
}

absl::Status Response::Begin(std::optional<uint64_t> length) {
  return Run([&] {
    WEFT_RETURN_IF_ERROR(StartStream(length));
    return length ? absl::OkStatus() : Put({});
  });
}

absl::Status Response::Write(std::string_view bytes) {
  bool ran = false;
  absl::Status status = Run([&] {
    ran = true;
    WEFT_RETURN_IF_ERROR(CheckRoom(bytes.size()));
    if (!begun_) WEFT_RETURN_IF_ERROR(StartStream(std::nullopt));
    return Put(bytes);
  });
  if (!ran && begun_) error_.Update(status);  // Later writes must not leave a gap in the body.
  return status;
}

absl::Status Response::Write(std::string_view bytes, const net::MemoryClaim& claim) {
  exchange_.output_is_claimed = claim.size() >= bytes.size();
  const absl::Cleanup restore = [this] { exchange_.output_is_claimed = false; };
  return Write(bytes);
}

absl::Status Response::Abort() {
  return exchange_.AtHome([this] {
    exchange_.Abort();
    return FromDependency(absl::CancelledError("the response was given up"));
  });
}

absl::Status Response::CheckRoom(size_t size) {
  // Small replies always get through. One that is under way is not cut short for a usual piece.
  const size_t always_fits =
      head_sent_ && bytes_written_ > 0 ? size_t{256} << 10 : size_t{32} << 10;
  if (size <= always_fits || exchange_.output_is_claimed || omits_body()) return absl::OkStatus();
  absl::Status status = exchange_.AtHome([&] { return exchange_.CheckRoom(size); });
  if (begun_) error_.Update(status);  // Later writes must not leave a gap in the body.
  return status;
}

absl::Status Response::End() {
  return begun_ ? Run([this] { return Finish(); }) : Send();
}

absl::StatusOr<Stream*> Response::Upgrade(std::string_view protocol) {
  return Run([&]() -> absl::StatusOr<Stream*> {
    const internal::Message& request = exchange_.incoming();
    auto has_ended = [&]() -> absl::StatusOr<bool> { return request.done; };
    WEFT_ASSIGN_OR_RETURN(const bool ended, exchange_.AtHome(has_ended));
    if (request.minor_version == 0 || !request.headers.HasToken("Connection", "upgrade") ||
        !request.headers.HasToken("Upgrade", protocol) || !ended) {
      return Error(400, absl::StrCat("the request is not an upgrade to ", protocol));
    }
    AddHeader("Upgrade", protocol);
    SetStatus(101);
    upgrading_ = true;
    WEFT_RETURN_IF_ERROR(Start(std::nullopt));
    if (!head_sent_ || status_ != 101)
      return InvalidInput("a filter kept the upgrade from being sent");
    return exchange_.AtHome([this] { return exchange_.TakeOver(); });
  });
}

absl::Status Response::Start(std::optional<uint64_t> length) {
  if (begun_) return InvalidInput("the response has already begun");
  WEFT_RETURN_IF_ERROR(error_);
  given_ = internal::BodyLength(length);
  WEFT_RETURN_IF_ERROR(filter_ != nullptr ? filter_->Begin(length) : EmitHead(length));
  begun_ = true;
  return absl::OkStatus();
}

absl::Status Response::StartStream(std::optional<uint64_t> length) {
  exchange_.is_streamed = true;
  // The handler may go on to read, and "100 Continue" cannot follow the head.
  auto invite = [this] {
    exchange_.InviteBody();
    return absl::OkStatus();
  };
  if (status_ < 300) WEFT_RETURN_IF_ERROR(exchange_.AtHome(invite));
  return Start(length);
}

absl::Status Response::Put(std::string_view bytes) {
  if (ended_ && bytes.empty()) return error_;
  if (ended_ || upgrading_) error_.Update(InvalidInput("the response has already ended"));
  error_.Update(given_.Add(bytes.size()));
  if (error_.ok()) error_ = filter_ != nullptr ? filter_->Write(bytes) : EmitBody(bytes);
  return error_;
}

absl::Status Response::Splice(internal::FileRange& range) {
  if (filter_ != nullptr) return absl::OkStatus();
  const uint64_t before = range.size;
  error_ = exchange_.Splice(range);
  const uint64_t sent = before - range.size;
  bytes_written_ += sent;
  error_.Update(given_.Add(sent));
  error_.Update(emitted_.Add(sent));
  return error_;
}

absl::Status Response::Finish() {
  if (std::exchange(ended_, true)) return error_;
  exchange_.is_streamed = false;  // A filter may have held the head back until now.
  if (!omits_body()) error_.Update(given_.End());
  if (error_.ok()) error_ = filter_ != nullptr ? filter_->End() : EmitEnd();
  return error_;
}

absl::Status Response::EmitHead(std::optional<uint64_t> length) {
  if (head_sent_) return InvalidInput("the response has already begun");
  if (exchange_.aborted) return FromDependency(absl::CancelledError("the client has left"));
  if ((status_ < 200 || status_ > 599) && !(upgrading_ && status_ == 101)) {
    return InvalidInput(absl::StrCat(status_, " is not a final HTTP status"));
  }
  WEFT_RETURN_IF_ERROR(internal::CheckFields(headers(), "response header"));
  bool close = false;
  if (headers().Get("Connection")) {
    close = headers().HasToken("Connection", "close");
    headers().Remove("Connection");
  }
  emitted_ = internal::BodyLength(length);
  // HTTP/1.1 has trailers only after a chunked body, which has no length.
  if (!trailers_.empty()) length = std::nullopt;
  has_length_ = length.has_value();
  takes_trailers_ = !length || (length != 0U && request_.version() == "HTTP/2.0");
  head_sent_ = true;
  exchange_.WriteHead(status_, headers(), length, close);
  return absl::OkStatus();
}

absl::Status Response::EmitBody(std::string_view bytes) {
  if (!head_sent_) return InvalidInput("a filter passed on a body before its head");
  WEFT_RETURN_IF_ERROR(emitted_.Add(bytes.size()));
  // With HTTP/2, the last byte of a declared length ends the stream, unless trailers are waiting.
  const bool trailers_follow = has_length_ && !trailers_.empty();
  if (has_length_ && emitted_.reached() && !trailers_follow) takes_trailers_ = false;
  WEFT_RETURN_IF_ERROR(exchange_.Write(bytes, emitted_.reached() && !trailers_follow));
  if (!omits_body()) bytes_written_ += bytes.size();
  return absl::OkStatus();
}

absl::Status Response::EmitEnd() {
  if (!head_sent_) return InvalidInput("a filter passed on an end before its head");
  takes_trailers_ = false;
  if (!omits_body()) WEFT_RETURN_IF_ERROR(emitted_.End());
  if (!trailers_.empty())
    WEFT_RETURN_IF_ERROR(internal::CheckFields(trailers_, "response trailer"));
  return exchange_.End(trailers_);
}

bool Response::omits_body() const {
  return !internal::HasBody(status_) || request_.method() == "HEAD";
}

absl::Status Response::Render(const Failure& failure) {
  if (renderer_ && failure.status >= 400 && !request_.method().empty() &&
      !std::exchange(rendering_, true)) {
    SetStatus(failure.status);
    const absl::Status status =
        CatchExceptions([&] { return renderer_(request_, *this, failure); });
    if (begun_) return status.ok() ? End() : status;
    if (!status.ok()) {
      net::ReportError(status);
      ForgetBody();
    }
  }
  SetStatus(failure.status);
  headers().Set("Content-Type", "text/plain; charset=utf-8");
  headers().Set("X-Content-Type-Options", "nosniff");
  return Send(absl::StrCat(failure.status, " ", ReasonPhrase(failure.status),
                           failure.detail.empty() ? "" : ": ", failure.detail, "\n"));
}

void Response::ForgetBody() {
  headers().RemoveIf(DescribesReply);
  trailers_.Clear();
  error_ = absl::OkStatus();
  begun_ = false;
  ended_ = false;
  upgrading_ = false;
}

absl::Status Response::Conclude(absl::Status status) {
  bool aborted = false;
  std::optional<internal::Refusal> refusal;
  status.Update(exchange_.AtHome([&] {
    aborted = exchange_.aborted;
    refusal = exchange_.incoming().refusal;
    return absl::OkStatus();
  }));
  if (aborted) return status;
  // A handler may have ignored the failure of a read.
  if (refusal && !head_sent_ && (!begun_ || !status.ok()))
    status = Error(refusal->status, refusal->reason);
  if (status.ok()) status = End();
  if (status.ok() || head_sent_) return status;
  ForgetBody();
  const bool drained = absl::IsCancelled(status) && net::Draining();
  answered_error_ =
      Render(Failure::Of(drained ? Error(503, "the server is shutting down") : status)).ok();
  return status;
}

}  // namespace weft::http
