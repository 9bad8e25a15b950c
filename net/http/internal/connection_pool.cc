#include "weft/net/http/internal/connection_pool.h"

#include <algorithm>
#include <iterator>

#include "absl/cleanup/cleanup.h"
#include "weft/coro/cancel.h"
#include "weft/coro/fiber.h"
#include "weft/coro/status.h"

namespace weft::http::internal {

absl::StatusOr<tls::ClientContext> ConnectionPool::TlsContext() {
  WEFT_RETURN_IF_ERROR(tls_turn_.Acquire());
  const absl::Cleanup release = [this] { tls_turn_.Release(); };
  if (!tls_) {
    tls::ClientOptions options = options_.tls;
    options.alpn = {"http/1.1"};
    WEFT_ASSIGN_OR_RETURN(tls_, tls::ClientContext::Create(options));
  }
  return *tls_;
}

absl::StatusOr<std::unique_ptr<ClientConnection>> ConnectionPool::Connect(const Url& url) {
  std::unique_ptr<ClientConnection> connection;
  {
    const Timeout timeout(options_.connect_timeout);
    WEFT_ASSIGN_OR_RETURN(net::TcpStream tcp, net::TcpStream::Connect(url.server));
    connection = std::make_unique<ClientConnection>(std::move(tcp), options_);
  }
  if (url.secure) {
    WEFT_ASSIGN_OR_RETURN(const tls::ClientContext context, TlsContext());
    WEFT_RETURN_IF_ERROR(connection->StartTls(context, url.server.host));
  }
  return connection;
}

std::unique_ptr<ClientConnection> ConnectionPool::TakeIdle(const Url& url) {
  const std::string origin = url.Origin();
  for (;;) {
    std::list<Idle> taken;  // Closed after unlocking.
    {
      const std::lock_guard lock(mutex_);
      TrimInto(taken);
      const auto found = std::ranges::find(idle_, origin, &Idle::origin);
      if (found == idle_.end()) return nullptr;
      taken.splice(taken.begin(), idle_, found);
    }
    if (!taken.front().connection->spoiled()) return std::move(taken.front().connection);
  }
}

void ConnectionPool::PutIdle(const Url& url, std::unique_ptr<ClientConnection> connection) {
  std::list<Idle> moving;
  moving.push_back({url.Origin(), std::move(connection), Now()});
  const std::lock_guard lock(mutex_);
  idle_.splice(idle_.begin(), moving);
  TrimInto(moving);
}

void ConnectionPool::TrimInto(std::list<Idle>& dropped) {
  const Instant now = Now();
  while (!idle_.empty() && (idle_.size() > options_.max_idle_connections ||
                            now - idle_.back().since >= options_.idle_timeout)) {
    dropped.splice(dropped.end(), idle_, std::prev(idle_.end()));
  }
}

}  // namespace weft::http::internal
