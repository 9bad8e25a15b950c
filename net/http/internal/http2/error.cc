#include "weft/net/http/internal/http2/error.h"

#include <nghttp2/nghttp2.h>

#include <cerrno>

#include "absl/base/no_destructor.h"
#include "absl/strings/str_cat.h"
#include "weft/coro/status.h"

namespace weft::http::internal {

std::string_view NameOf(Http2Error error) {
  return nghttp2_http2_strerror(static_cast<uint32_t>(error));
}

const absl::Status& ConnectionClosed() {
  static const absl::NoDestructor<absl::Status> status(
      WithErrno(absl::UnavailableError("the HTTP/2 connection was closed"), ECONNRESET));
  return *status;
}

const absl::Status& ResetByThisEnd() {
  static const absl::NoDestructor<absl::Status> status(FromDependency(absl::CancelledError()));
  return *status;
}

absl::Status ConnectionStalled(std::string_view why) {
  return WithErrno(absl::UnavailableError(absl::StrCat("HTTP/2: ", why)), ETIMEDOUT);
}

absl::Status ProtocolFault(std::string_view why) {
  return WithErrno(absl::UnavailableError(absl::StrCat("HTTP/2: ", why)), EPROTO);
}

absl::Status StreamReset(Http2Error error) {
  return WithErrno(
      absl::UnavailableError(absl::StrCat("the HTTP/2 stream was reset with ", NameOf(error))),
      ECONNRESET);
}

absl::Status MalformedMessage(std::string_view why) {
  return FromDependency(absl::DataLossError(
      absl::StrCat("a malformed HTTP/2 message was reset with PROTOCOL_ERROR: ", why)));
}

}  // namespace weft::http::internal
