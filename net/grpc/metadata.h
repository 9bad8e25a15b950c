// The names and values that go with a call, beside its messages.
//
// Threads: a plain value.

#ifndef WEFT_NET_GRPC_METADATA_H_
#define WEFT_NET_GRPC_METADATA_H_

#include "weft/net/http/headers.h"

namespace weft::grpc {

// A name has letters, digits and "-_.", and arrives in lower case. Those that begin with "grpc-",
// and the few that HTTP uses, such as content-type, are reserved. A value is text, unless its name
// ends in "-bin": then it is any bytes, and Weft does the base64.
using Metadata = http::Headers;

}  // namespace weft::grpc

#endif  // WEFT_NET_GRPC_METADATA_H_
