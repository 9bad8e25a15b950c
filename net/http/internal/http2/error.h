// HTTP/2's error codes, and the statuses that stand for its failures.

#ifndef WEFT_NET_HTTP_INTERNAL_HTTP2_ERROR_H_
#define WEFT_NET_HTTP_INTERNAL_HTTP2_ERROR_H_

#include <cstdint>
#include <string_view>

#include "absl/status/status.h"

namespace weft::http::internal {

// RFC 9113, section 7.
enum class Http2Error : uint8_t {
  kNone = 0,
  kProtocol = 1,
  kInternal = 2,
  kClosed = 5,
  kRefused = 7,
  kCancel = 8,
  kCalm = 11,
  kSecurity = 12
};

// As the RFC spells it.
std::string_view NameOf(Http2Error error);

// These two allocate only when first called, so that things can end when there is no memory.
const absl::Status& ConnectionClosed();
const absl::Status& ResetByThisEnd();
// The code is Unavailable, since DeadlineExceeded would pass for the caller's own timeout.
absl::Status ConnectionStalled(std::string_view why);
// For a peer that broke the protocol or a limit, or that says this end did.
absl::Status ProtocolFault(std::string_view why);
absl::Status StreamReset(Http2Error error);
absl::Status MalformedMessage(std::string_view why);

}  // namespace weft::http::internal

#endif  // WEFT_NET_HTTP_INTERNAL_HTTP2_ERROR_H_
