#include "weft/net/http/tls_server.h"

#include "weft/net/linger.h"
#include "weft/net/serve.h"

namespace weft::http {

absl::Status ServeTls(net::TcpListener& listener, const tls::ServerContext& context,
                      Handler handler, const ServerOptions& options) {
  internal::LimitUnsent(listener);
  auto serve = [&](net::TcpStream& tcp) {
    absl::StatusOr<tls::Stream> stream;
    {
      const net::CancelOnDrain no_request_yet;
      stream = context.Accept(tcp);
      // A TLS 1.3 client is already sending, and a reset would hide the alert that says why.
      if (!stream.ok()) net::Linger(tcp, absl::Seconds(1));
    }
    if (!stream.ok()) return absl::OkStatus();
    absl::Status status = ServeConnection(*stream, handler, options, tcp.peer_address());
    stream->Close().IgnoreError();
    return status;
  };
  return net::Serve(listener, serve, options.serve);
}

const tls::Stream* TlsOf(const Request& request) {
  return dynamic_cast<const tls::Stream*>(&request.stream());
}

}  // namespace weft::http
