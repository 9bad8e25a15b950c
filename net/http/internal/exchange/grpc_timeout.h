// The value of a grpc-timeout header, which gRPC and the reverse proxy both read.

#ifndef WEFT_NET_HTTP_INTERNAL_EXCHANGE_GRPC_TIMEOUT_H_
#define WEFT_NET_HTTP_INTERNAL_EXCHANGE_GRPC_TIMEOUT_H_

#include <optional>
#include <string>
#include <string_view>

#include "absl/time/time.h"

namespace weft::http::internal {

// It rounds up, so that the caller's own timeout comes first.
std::string FormatTimeout(absl::Duration time);
// Empty if `text` is malformed.
std::optional<absl::Duration> ParseTimeout(std::string_view text);

}  // namespace weft::http::internal

#endif  // WEFT_NET_HTTP_INTERNAL_EXCHANGE_GRPC_TIMEOUT_H_
