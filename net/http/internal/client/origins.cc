#include "weft/net/http/internal/client/origins.h"

#include <algorithm>
#include <optional>
#include <string_view>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "weft/coro/cancel.h"
#include "weft/coro/semaphore.h"
#include "weft/coro/status.h"
#include "weft/net/http/internal/client/http1_client.h"
#include "weft/net/http/internal/http2/client.h"
#include "weft/net/pool/dial.h"
#include "weft/net/tcp.h"
#include "weft/net/tls/context.h"

namespace weft::http::internal {

class Origins::Dialler {
 public:
  explicit Dialler(ClientOptions its_options) : options(std::move(its_options)) {}

  absl::StatusOr<std::unique_ptr<net::pool::Connection>> Connect(const net::HostAndPort& server,
                                                                 bool secure, bool may_be_http2);

  const ClientOptions options;

 private:
  absl::StatusOr<const tls::ClientContext*> TlsContext();
  Http2Settings SettingsForHttp2() const;

  Semaphore tls_turn_{1};
  std::optional<tls::ClientContext> tls_;
};

absl::StatusOr<const tls::ClientContext*> Origins::Dialler::TlsContext() {
  WEFT_RETURN_IF_ERROR(tls_turn_.Acquire());
  const absl::Cleanup release = [this] { tls_turn_.Release(); };
  if (tls_) return &*tls_;
  tls::ClientOptions without_alpn = options.tls;
  without_alpn.alpn.clear();
  WEFT_ASSIGN_OR_RETURN(tls::ClientContext context, tls::ClientContext::Create(without_alpn));
  return &tls_.emplace(std::move(context));
}

Http2Settings Origins::Dialler::SettingsForHttp2() const {
  const absl::Duration idle_timeout =
      options.max_idle_connections > 0 ? options.idle_timeout : absl::ZeroDuration();
  return {.max_header_size = options.max_header_size,
          .header_timeout = options.io_timeout,
          .idle_timeout = std::max(idle_timeout, absl::Milliseconds(100)),
          .keep_alive = {.first_ping = absl::Seconds(10),
                         .interval = absl::Seconds(310),
                         .timeout = std::max(options.io_timeout, absl::Seconds(10))}};
}

absl::StatusOr<std::unique_ptr<net::pool::Connection>> Origins::Dialler::Connect(
    const net::HostAndPort& server, bool secure, bool may_be_http2) {
  static constexpr std::string_view kProtocols[] = {"h2", "http/1.1"};
  net::pool::Security security{
      .host = server.host, .protocols = absl::MakeSpan(kProtocols).subspan(may_be_http2 ? 0 : 1)};
  if (secure) {
    WEFT_ASSIGN_OR_RETURN(security.context, TlsContext());
  }
  auto connect = [&] {
    const Timeout timeout(options.connect_timeout);
    return net::pool::SocketOf(net::TcpStream::Connect(server));
  };
  WEFT_ASSIGN_OR_RETURN(std::unique_ptr<net::pool::Transport> transport,
                        net::pool::Dial(connect, security));
  const bool chose_http2 = transport->tls && transport->tls->alpn() == "h2";
  if (!may_be_http2 || (!chose_http2 && options.http2 != Http2::kAlways))
    return std::make_unique<Http1Client>(std::move(transport), options);
  Stream& stream = transport->stream();
  const std::shared_ptr<net::pool::Transport> owner = std::move(transport);
  return StartHttp2({owner, &stream}, SettingsForHttp2());
}

Origins::Origins(ClientOptions options)
    : dialler_(std::make_shared<Dialler>(std::move(options))),
      group_(std::make_shared<net::pool::Group>(
          net::pool::Group::Options{.idle_timeout = dialler_->options.idle_timeout,
                                    .max_idle = dialler_->options.max_idle_connections})) {}

const ClientOptions& Origins::options() const { return dialler_->options; }

std::shared_ptr<net::pool::Pool> Origins::PoolFor(const Url& url) {
  std::string origin = url.Origin();
  const std::lock_guard lock(mutex_);
  if (const auto found = pools_.find(origin); found != pools_.end()) return found->second;
  if (pools_.size() >= forget_at_) ForgetUnused();
  auto connect = [dialler = dialler_, server = url.server, secure = url.secure](
                     const SocketAddress&, bool may_share) {
    return dialler->Connect(server, secure, may_share);
  };
  auto pool = std::make_shared<net::pool::Pool>(
      group_, net::pool::Pool::Options{.connect = std::move(connect),
                                       .max_connections = options().max_connections_per_host,
                                       .limit_name = "max_connections_per_host"});
  pools_.emplace(std::move(origin), pool);
  return pool;
}

// It is called each time that the number of pools has doubled, so its cost is spread over them.
void Origins::ForgetUnused() {
  std::erase_if(pools_, [](const auto& each) {
    return each.second.use_count() == 1 && each.second->empty();
  });
  forget_at_ = 2 * pools_.size() + 1;
}

}  // namespace weft::http::internal
