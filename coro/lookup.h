// Name look-up, on the pool's slow lane. Cancelling returns at once, however stuck the resolver is.
// An unknown name is NotFound, and a name server's failure Unavailable.
//
// Threads: fibers only.

#ifndef WEFT_CORO_LOOKUP_H_
#define WEFT_CORO_LOOKUP_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "weft/loop/address.h"
#include "weft/threadpool/resolver.h"

namespace weft {

// At least one address, in the order to try them. `host` may be numeric.
absl::StatusOr<std::vector<SocketAddress>> Lookup(std::string_view host, uint16_t port);

absl::StatusOr<std::string> ReverseLookup(const SocketAddress& address);

}  // namespace weft

#endif  // WEFT_CORO_LOOKUP_H_
