// HTTPS: "weft/net/http/server.h" over TLS.
//
// Threads: as that header says.

#ifndef WEFT_NET_HTTP_TLS_SERVER_H_
#define WEFT_NET_HTTP_TLS_SERVER_H_

#include "absl/status/status.h"
#include "weft/net/http/server.h"
#include "weft/net/tcp.h"
#include "weft/net/tls/context.h"

namespace weft::http {

// A failed handshake ends only its own connection, and is not reported. Clients choose between "h2"
// and "http/1.1" by ALPN, unless the context has a list of its own.
absl::Status ServeTls(net::TcpListener& listener, const tls::ServerContext& context,
                      Handler handler, const ServerOptions& options = {});

// The TLS connection that a request came on, for its client's certificate. Null if there is none.
const tls::Stream* TlsOf(const Request& request);

}  // namespace weft::http

#endif  // WEFT_NET_HTTP_TLS_SERVER_H_
