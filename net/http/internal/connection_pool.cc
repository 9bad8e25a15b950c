#include "weft/net/http/internal/connection_pool.h"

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
    const absl::Status status = connection->StartTls(context, url.server.host);
    if (tls::FailedToResume(status)) return Connect(url);
    WEFT_RETURN_IF_ERROR(status);
  }
  return connection;
}

ConnectionPool::Lease::Lease(ConnectionPool& pool, const Url& url) : pool_(pool) {
  const std::string origin = url.Origin();
  const std::lock_guard lock(pool.mutex_);
  host_ = &pool.hosts_.try_emplace(origin, origin, pool.options_.max_connections_per_host)
               .first->second;
  ++host_->leases;
}

ConnectionPool::Lease::~Lease() {
  if (has_room_) host_->room.Release();
  const std::lock_guard lock(pool_.mutex_);
  --host_->leases;
  pool_.ForgetIfUnused(*host_);
}

absl::Status ConnectionPool::Lease::AwaitRoom() {
  if (pool_.options_.max_connections_per_host == 0)
    return InvalidInput("max_connections_per_host is 0");
  WEFT_RETURN_IF_ERROR(host_->room.Acquire());
  has_room_ = true;
  return absl::OkStatus();
}

std::unique_ptr<ClientConnection> ConnectionPool::Lease::TakeIdle() {
  for (;;) {
    std::list<Idle> taken;  // Closed after unlocking.
    {
      const std::lock_guard lock(pool_.mutex_);
      pool_.TrimInto(taken);
      if (host_->idle.empty()) return nullptr;
      taken.splice(taken.begin(), pool_.idle_, host_->idle.back());
      host_->idle.pop_back();
    }
    if (!taken.front().connection->spoiled()) return std::move(taken.front().connection);
  }
}

void ConnectionPool::Lease::PutIdle(std::unique_ptr<ClientConnection> connection) {
  std::list<Idle> moving;
  moving.push_back({host_, std::move(connection), Now()});
  const std::lock_guard lock(pool_.mutex_);
  host_->idle.push_back(moving.begin());
  pool_.idle_.splice(pool_.idle_.end(), moving);
  pool_.TrimInto(moving);
}

void ConnectionPool::TrimInto(std::list<Idle>& dropped) {
  const Instant now = Now();
  const absl::Duration spared =
      options_.max_idle_connections > 0 ? absl::Seconds(1) : -absl::InfiniteDuration();
  while (!idle_.empty()) {
    const absl::Duration age = now - idle_.front().since;
    if (age < options_.idle_timeout &&
        (idle_.size() <= options_.max_idle_connections || age < spared))
      return;
    Host& host = *idle_.front().host;
    dropped.splice(dropped.end(), idle_, idle_.begin());
    host.idle.pop_front();
    ForgetIfUnused(host);
  }
}

void ConnectionPool::ForgetIfUnused(Host& host) {
  if (host.leases == 0 && host.idle.empty()) hosts_.erase(hosts_.find(host.origin));
}

}  // namespace weft::http::internal
