// Parses a peer's message.
//
// Threads: any.

#ifndef WEFT_NET_GRPC_INTERNAL_PARSE_H_
#define WEFT_NET_GRPC_INTERNAL_PARSE_H_

#include <string_view>

#include "weft/net/grpc/streams.h"

namespace weft::grpc::internal {

// False if the bytes are not a whole message of that type.
bool Parse(std::string_view bytes, Message& message);

}  // namespace weft::grpc::internal

#endif  // WEFT_NET_GRPC_INTERNAL_PARSE_H_
