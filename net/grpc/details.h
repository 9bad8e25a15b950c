// The details of a gRPC status: messages such as google.rpc.RetryInfo that travel with an error.
//
//   absl::Status status = absl::InvalidArgumentError("two fields are wrong");
//   weft::grpc::AddDetail(status, first_violation);
//   weft::grpc::AddDetail(status, second_violation);
//
//   for (const Violation& each : weft::grpc::DetailsOf<Violation>(status)) Show(each);
//
// Each is a payload under its type's URL. A status has one payload for each URL, so the later
// details of one type have "#2", "#3" and so on after it.
//
// Threads: any.

#ifndef WEFT_NET_GRPC_DETAILS_H_
#define WEFT_NET_GRPC_DETAILS_H_

#include <google/protobuf/message_lite.h>

#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"

namespace weft::grpc {
namespace internal {
std::vector<std::string> DetailsLike(const absl::Status& status,
                                     const google::protobuf::MessageLite& example);
}  // namespace internal

// It does nothing to an OK status.
void AddDetail(absl::Status& status, const google::protobuf::MessageLite& detail);

// Those of type T, in order, without any that cannot be parsed.
template <typename T>
std::vector<T> DetailsOf(const absl::Status& status) {
  std::vector<T> details;
  for (const std::string& bytes : internal::DetailsLike(status, T::default_instance())) {
    if (T detail; detail.ParseFromString(bytes)) details.push_back(std::move(detail));
  }
  return details;
}

}  // namespace weft::grpc

#endif  // WEFT_NET_GRPC_DETAILS_H_
