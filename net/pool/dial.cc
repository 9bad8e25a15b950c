#include "weft/net/pool/dial.h"

#include "weft/coro/status.h"

namespace weft::net::pool {

absl::StatusOr<std::unique_ptr<Transport>> Dial(absl::FunctionRef<Socket()> connect,
                                                const Security& security) {
  for (;;) {
    auto transport = std::make_unique<Transport>();
    WEFT_ASSIGN_OR_RETURN(transport->socket, connect());
    if (security.context == nullptr) return transport;
    absl::StatusOr<tls::Stream> secure =
        security.context->Connect(*transport->socket, security.host, security.protocols);
    if (tls::FailedToResume(secure.status())) continue;
    WEFT_ASSIGN_OR_RETURN(transport->tls, std::move(secure));
    return transport;
  }
}

}  // namespace weft::net::pool
