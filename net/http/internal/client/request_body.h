// Sends a call's body, in any version of HTTP.

#ifndef WEFT_NET_HTTP_INTERNAL_CLIENT_REQUEST_BODY_H_
#define WEFT_NET_HTTP_INTERNAL_CLIENT_REQUEST_BODY_H_

#include <cstddef>
#include <cstdint>
#include <optional>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "weft/net/http/call.h"
#include "weft/net/http/internal/exchange/exchange.h"

namespace weft::http::internal {

// A body up to this size fits the socket's buffer, so sending it need not overlap with reading.
inline constexpr size_t kSmallBody = size_t{8} << 10;
// For a server that ignores "Expect: 100-continue".
inline constexpr absl::Duration kContinueTimeout = absl::Seconds(1);

inline bool HasRequestBody(const Call& call) {
  return call.body_source || !call.body.empty() || call.trailers != nullptr;
}
inline bool AwaitsContinue(const Call& call) {
  return HasRequestBody(call) && call.headers.HasToken("Expect", "100-continue");
}

// What Content-Length should say, if it should be sent.
std::optional<uint64_t> DeclaredLength(const Call& call);

// Writes the body and ends the request. `in_source` is true while `body_source` runs.
absl::Status SendRequestBody(const Call& call, Exchange& exchange, bool& in_source);

}  // namespace weft::http::internal

#endif  // WEFT_NET_HTTP_INTERNAL_CLIENT_REQUEST_BODY_H_
