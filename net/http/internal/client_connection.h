// One of a client's connections, which carries one request at a time.

#ifndef WEFT_NET_HTTP_INTERNAL_CLIENT_CONNECTION_H_
#define WEFT_NET_HTTP_INTERNAL_CLIENT_CONNECTION_H_

#include <cstddef>
#include <optional>
#include <span>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "weft/net/http/client.h"
#include "weft/net/http/internal/parser.h"
#include "weft/net/http/internal/wire.h"
#include "weft/net/tcp.h"
#include "weft/net/tls/context.h"

namespace weft::http::internal {

class ClientConnection {
 public:
  ClientConnection(net::TcpStream tcp, const ClientOptions& options);

  absl::Status StartTls(const tls::ClientContext& context, std::string_view host);

  // `head` is the request up to its body.
  absl::Status Exchange(std::string_view head, const Call& call,
                        absl::FunctionRef<absl::Status(IncomingReply&)> receive);

  // After Exchange: whether another request may follow.
  bool reusable() const { return reusable_; }
  // After a failed one: whether the server closed the connection without a byte in reply.
  bool closed_unanswered() const { return closed_ && !answered_; }
  // While idle: whether the server has closed it, or sent something that nobody asked for.
  bool spoiled() const;

  const Head& head() const { return parser_.head(); }
  absl::StatusOr<size_t> ReadBody(std::span<char> buffer);

 private:
  absl::Status SendBody(const Call& call);
  absl::Status ReadHead(bool without_body);
  absl::StatusOr<size_t> ReceiveMore();
  absl::Status Malformed() const;

  const Limits limits_;
  net::TcpStream tcp_;
  std::optional<tls::Stream> tls_;
  std::optional<Wire> wire_;
  ResponseParser parser_{limits_};
  bool sending_ = false;
  Instant sent_at_;
  bool answered_ = false;
  bool closed_ = false;
  bool reusable_ = false;
};

}  // namespace weft::http::internal

#endif  // WEFT_NET_HTTP_INTERNAL_CLIENT_CONNECTION_H_
