// Sends one call to its origin, on a connection of either version, and again if the server is known
// not to have acted on it. Retries that the user asks for, and redirects, are the Client's.

#ifndef WEFT_NET_HTTP_INTERNAL_CLIENT_SEND_H_
#define WEFT_NET_HTTP_INTERNAL_CLIENT_SEND_H_

#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "weft/net/http/call.h"
#include "weft/net/http/internal/client/origins.h"
#include "weft/net/http/internal/exchange/exchange.h"
#include "weft/net/http/url.h"

namespace weft::http::internal {

using Receiver = absl::FunctionRef<absl::Status(Exchange&)>;

bool IsIdempotent(std::string_view method);

// Calls `receive` once the head of the final reply is here. It sets `sent` if the server may have
// acted on the call.
absl::Status SendTo(Origins& origins, const Url& url, const Call& call, Receiver receive,
                    bool& sent);

}  // namespace weft::http::internal

#endif  // WEFT_NET_HTTP_INTERNAL_CLIENT_SEND_H_
