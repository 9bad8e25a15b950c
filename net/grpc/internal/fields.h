// What gRPC puts in HTTP's header and trailer fields.

#ifndef WEFT_NET_GRPC_INTERNAL_FIELDS_H_
#define WEFT_NET_GRPC_INTERNAL_FIELDS_H_

#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "weft/net/grpc/metadata.h"
#include "weft/net/http/headers.h"
#include "weft/net/http/internal/exchange/grpc_timeout.h"

namespace weft::grpc::internal {

inline constexpr std::string_view kContentType = "application/grpc";

// Whether it is gRPC with protobuf messages.
bool IsGrpc(const http::Headers& fields);

using http::internal::FormatTimeout;
using http::internal::ParseTimeout;

absl::Status EncodeMetadata(const Metadata& metadata, http::Headers& fields);
// It leaves out what EncodeMetadata would refuse, and values that are not base64 when they should
// be.
Metadata DecodeMetadata(const http::Headers& fields);

// Payloads travel as the details of a google.rpc.Status, except Weft's own.
void EncodeStatus(const absl::Status& status, http::Headers& fields);
// Empty if there is no grpc-status.
std::optional<absl::Status> DecodeStatus(const http::Headers& fields);
// For a reply that is not gRPC's.
absl::Status StatusOfHttp(int status);

}  // namespace weft::grpc::internal

#endif  // WEFT_NET_GRPC_INTERNAL_FIELDS_H_
