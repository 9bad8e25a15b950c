// What gRPC puts in HTTP's header and trailer fields.

#ifndef WEFT_NET_GRPC_INTERNAL_FIELDS_H_
#define WEFT_NET_GRPC_INTERNAL_FIELDS_H_

#include <compare>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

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

// What a detail is kept under among a status's payloads.
struct DetailKey {
  static DetailKey Parse(std::string_view key);
  std::string ToString() const;
  auto operator<=>(const DetailKey&) const = default;

  std::string url;
  size_t number = 1;  // Among those of its type.
};

struct Detail {
  DetailKey key;
  std::string bytes;
};

// The status's payloads, except Weft's own, in order of their keys.
std::vector<Detail> DetailsIn(const absl::Status& status);

// Adds the status to `fields`, with its details in a google.rpc.Status. The largest details are
// left out, and the message says so, until `fields` come to at most `limit` as HTTP/2 counts their
// size. Returns how many were left out.
size_t EncodeStatus(const absl::Status& status, http::Headers& fields, size_t limit = SIZE_MAX);
// Empty if there is no grpc-status.
std::optional<absl::Status> DecodeStatus(const http::Headers& fields);
// For a reply that is not gRPC's.
absl::Status StatusOfHttp(int status);

}  // namespace weft::grpc::internal

#endif  // WEFT_NET_GRPC_INTERNAL_FIELDS_H_
