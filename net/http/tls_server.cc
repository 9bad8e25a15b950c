#include "weft/net/http/tls_server.h"

#include <string_view>

#include "absl/types/span.h"
#include "weft/net/linger.h"
#include "weft/net/park.h"
#include "weft/net/serve.h"

namespace weft::http {

absl::Status ServeTls(net::TcpListener& listener, const tls::ServerContext& context,
                      Handler handler, const ServerOptions& options) {
  static constexpr std::string_view kProtocols[] = {"h2", "http/1.1", "http/1.0"};
  internal::LimitUnsent(listener);
  auto serve = [&](net::TcpStream& tcp) {
    auto& stream = net::ConnectionState<absl::StatusOr<tls::Stream>>();
    if (!stream.ok()) {
      const net::CancelOnDrain no_request_yet;
      stream = context.Accept(tcp, absl::MakeSpan(kProtocols).subspan(options.http2 ? 0 : 1));
      // A TLS 1.3 client is already sending, and a reset would hide the alert that says why.
      if (!stream.ok()) return net::Linger(tcp, absl::Seconds(1)), absl::OkStatus();
    }
    absl::Status status = internal::ServeOrPark(*stream, handler, options, tcp.peer_address(),
                                                options.http2 && stream->alpn() == "h2");
    if (!net::IsParking(status)) stream->Close().IgnoreError();
    return status;
  };
  return net::Serve(listener, serve, internal::ServeOptionsOf(options));
}

const tls::Stream* TlsOf(const Request& request) {
  return dynamic_cast<const tls::Stream*>(&request.stream());
}

}  // namespace weft::http
