#include "weft/net/grpc/server_call.h"

#include <algorithm>
#include <cstdint>
#include <span>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "weft/coro/fiber.h"
#include "weft/coro/status.h"
#include "weft/net/grpc/internal/fields.h"
#include "weft/net/http/error.h"
#include "weft/net/serve.h"

namespace weft::grpc {
namespace {

// A client that finds the trailers too large loses the status's code along with its details. gRPC
// C++ states a limit of 16 KiB, and refuses trailers at random from half of that.
size_t TrailerLimit(const http::Request& request) {
  constexpr size_t kAnyClient = size_t{8} << 10;
  constexpr size_t kMost = size_t{40} << 10;
  // A proxy states its own limit, and not that of the client behind it.
  for (const std::string_view name : {"forwarded", "via", "x-forwarded-for", "x-forwarded-proto"}) {
    if (request.headers().Get(name)) return kAnyClient;
  }
  const size_t stated = request.max_reply_header_size().value_or(UINT32_MAX);
  return std::min(stated <= 2 * kAnyClient ? std::min(stated, kAnyClient) : stated - stated / 4,
                  kMost);
}

}  // namespace

const Metadata& ServerCall::metadata() {
  if (!metadata_) metadata_ = internal::DecodeMetadata(request_.headers());
  return *metadata_;
}

absl::StatusOr<bool> ServerCall::Next(internal::Message* message) {
  auto source = [this](std::span<char> buffer) -> absl::StatusOr<size_t> {
    const bool between_requests = may_pause_ && !reader_.has_input();
    absl::StatusOr<size_t> size =
        between_requests ? request_.ReadAfterPause(buffer) : request_.Read(buffer);
    if (size.ok() || IsCancellation(size.status())) return size;
    // The HTTP layer's detail is fit to show. The error's message may have addresses.
    const http::Failure failure = http::Failure::Of(size.status());
    if (failure.status == 413 || failure.status == 503)
      return absl::ResourceExhaustedError(failure.detail);
    return absl::UnavailableError(failure.detail.empty() ? "the request was cut short"
                                                         : failure.detail);
  };
  return reader_.Read(source, request_.headers(), message);
}

absl::StatusOr<bool> ServerCall::Read(internal::Message& message) {
  read_failed_.store(true, std::memory_order_relaxed);
  WEFT_RETURN_IF_ERROR(read_turn_.Acquire());
  const absl::Cleanup release = [this] { read_turn_.Release(); };
  absl::StatusOr<bool> more = Next(&message);
  read_failed_.store(!more.ok(), std::memory_order_relaxed);
  return more;
}

absl::Status ServerCall::UnnoticedFailure() const {
  WEFT_RETURN_IF_ERROR(reader_.fault());
  WEFT_RETURN_IF_ERROR(overload_);
  return read_failed_.load(std::memory_order_relaxed) ? BeginWait() : absl::OkStatus();
}

absl::Status ServerCall::ReadOnly(internal::Message& message) {
  WEFT_ASSIGN_OR_RETURN(const bool any, Next(&message));
  if (!any) return absl::InternalError("the call has no request");
  WEFT_ASSIGN_OR_RETURN(const bool more, Next(nullptr));
  return more ? absl::InternalError("the call has more than one request") : absl::OkStatus();
}

bool ServerCall::Compresses() {
  if (!gzip_) gzip_ = compress_ && request_.headers().HasToken("grpc-accept-encoding", "gzip");
  return *gzip_;
}

absl::Status ServerCall::AddHeaders() {
  if (response_.begun() || has_headers_) return absl::OkStatus();
  http::Headers& headers = response_.headers();
  if (!reply_metadata_.empty())
    WEFT_RETURN_IF_ERROR(internal::EncodeMetadata(std::exchange(reply_metadata_, {}), headers));
  has_headers_ = true;
  headers.Add("content-type", internal::kContentType);
  if (Compresses()) headers.Add("grpc-encoding", "gzip");
  // Only a client that compresses needs to know.
  if (request_.headers().Get("grpc-encoding")) headers.Add("grpc-accept-encoding", "identity,gzip");
  return absl::OkStatus();
}

absl::Status ServerCall::SendMetadata() {
  WEFT_RETURN_IF_ERROR(write_turn_.Acquire());
  const absl::Cleanup release = [this] { write_turn_.Release(); };
  WEFT_RETURN_IF_ERROR(AddHeaders());
  return response_.Write({});
}

absl::Status ServerCall::Write(const internal::Message& message, const WriteOptions& options) {
  WEFT_RETURN_IF_ERROR(write_turn_.Acquire());
  const absl::Cleanup release = [this] { write_turn_.Release(); };
  WEFT_RETURN_IF_ERROR(overload_);
  absl::Status status = WriteInTurn(message, options);
  if (absl::IsResourceExhausted(status)) overload_ = status;
  return status;
}

absl::Status ServerCall::WriteInTurn(const internal::Message& message,
                                     const WriteOptions& options) {
  net::MemoryClaim claim;
  internal::OutgoingMessage outgoing;
  WEFT_RETURN_IF_ERROR(outgoing.Set(message, Compresses() && options.may_compress, &claim));
  WEFT_RETURN_IF_ERROR(AddHeaders());
  return response_.Write(outgoing.bytes(), claim);
}

absl::Status ServerCall::Finish(const absl::Status& status) {
  const std::string_view reply = status.ok() ? only_reply_.bytes() : "";
  // With nothing before them, the trailers are the only header.
  const bool trailers_only = !response_.begun() && reply.empty() && reply_metadata_.empty();
  const bool is_plain_success = status.ok() && trailing_metadata_.empty() && !trailers_only;
  http::Headers trailers;
  if (!is_plain_success) WEFT_RETURN_IF_ERROR(EncodeTrailers(status, trailers));
  WEFT_RETURN_IF_ERROR(AddHeaders());
  if (trailers_only) {
    for (const auto [name, value] : trailers) response_.AddHeader(name, value);
    return response_.Send();
  }
  // The trailers are added last, so that another status can be sent if there is no room for the
  // reply.
  WEFT_RETURN_IF_ERROR(response_.Write(reply, reply_claim_));
  if (is_plain_success) response_.AddTrailer("grpc-status", "0");
  for (const auto [name, value] : trailers) response_.AddTrailer(name, value);
  return absl::OkStatus();
}

absl::Status ServerCall::EncodeTrailers(const absl::Status& status, http::Headers& trailers) const {
  WEFT_RETURN_IF_ERROR(internal::EncodeMetadata(trailing_metadata_, trailers));
  const size_t limit = TrailerLimit(request_);
  const size_t dropped = internal::EncodeStatus(status, trailers, limit);
  if (dropped == 0) return absl::OkStatus();
  net::ReportError(absl::ResourceExhaustedError(
      absl::StrCat(method(), ": ", dropped, " of a status's details did not fit in the ", limit,
                   " bytes of trailers that the client takes")));
  return absl::OkStatus();
}

}  // namespace weft::grpc
