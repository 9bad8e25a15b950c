// Notices that a client has left while its handler is busy with something else.

#ifndef WEFT_NET_HTTP_INTERNAL_SERVER_DEPARTURE_H_
#define WEFT_NET_HTTP_INTERNAL_SERVER_DEPARTURE_H_

#include "weft/net/http/internal/http1/wire.h"

namespace weft::http::internal {

// Returns true once the client has left, and false if cancelled. It reads ahead into `wire`.
bool AwaitDeparture(Wire& wire);

}  // namespace weft::http::internal

#endif  // WEFT_NET_HTTP_INTERNAL_SERVER_DEPARTURE_H_
