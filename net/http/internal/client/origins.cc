#include "weft/net/http/internal/client/origins.h"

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
    options.alpn.clear();
    WEFT_ASSIGN_OR_RETURN(tls_, tls::ClientContext::Create(options));
  }
  return *tls_;
}

absl::StatusOr<std::unique_ptr<Http1Client>> ConnectionPool::Connect(const Url& url,
                                                                     bool may_be_http2) {
  static constexpr std::string_view kProtocols[] = {"h2", "http/1.1"};
  std::unique_ptr<Http1Client> connection;
  {
    const Timeout timeout(options_.connect_timeout);
    WEFT_ASSIGN_OR_RETURN(net::TcpStream tcp, net::TcpStream::Connect(url.server));
    connection = std::make_unique<Http1Client>(std::move(tcp), options_);
  }
  if (url.secure) {
    WEFT_ASSIGN_OR_RETURN(const tls::ClientContext context, TlsContext());
    const absl::Status status = connection->StartTls(
        context, url.server.host, absl::MakeSpan(kProtocols).subspan(may_be_http2 ? 0 : 1));
    if (tls::FailedToResume(status)) return Connect(url, may_be_http2);
    WEFT_RETURN_IF_ERROR(status);
  }
  return connection;
}

absl::StatusOr<std::shared_ptr<Http2Client>> ConnectionPool::StartHttp2(
    std::shared_ptr<Http1Client> opened) {
  Stream& stream = opened->stream();
  const Http2Settings settings{
      .max_header_size = options_.max_header_size,
      .header_timeout = options_.io_timeout,
      .idle_timeout =
          std::max(options_.max_idle_connections > 0 ? options_.idle_timeout : absl::ZeroDuration(),
                   absl::Milliseconds(100)),
      .first_ping = absl::Seconds(10),
      .ping_interval = absl::Seconds(310),
      .ping_timeout = std::max(options_.io_timeout, absl::Seconds(10))};
  return Http2Client::Start({std::move(opened), &stream}, settings, closer_);
}

ConnectionPool::Lease::Lease(ConnectionPool& pool, const Url& url) : pool_(pool), url_(url) {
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
  if (const absl::Status status = host_->room.Acquire(); !status.ok()) {
    if (host_->room.available() > 0) return status;
    return ErrnoStatus(ErrnoOf(status), "wait for room under max_connections_per_host");
  }
  has_room_ = true;
  return absl::OkStatus();
}

absl::StatusOr<ConnectionPool::Connection> ConnectionPool::Lease::Take(bool may_be_http2,
                                                                       bool may_be_old) {
  // One call finds out whether the server speaks HTTP/2, so that a burst opens one connection.
  while (may_be_http2 && may_be_old) {
    std::unique_lock lock(pool_.mutex_);
    if (std::shared_ptr<Http2Client> found = FindRoom())
      return Connection{.http2 = std::move(found)};
    if (host_->declines_http2) break;
    const auto [entry, is_first] =
        host_->dials.try_emplace(&CurrentLoop(), std::make_shared<Dial>());
    const std::shared_ptr<Dial> dial = entry->second;
    lock.unlock();
    if (is_first) return OpenForOthers(*dial);
    WEFT_RETURN_IF_ERROR(ErrnoStatus(ErrnoOf(dial->done.Wait()), "connect"));
    WEFT_RETURN_IF_ERROR(dial->status);
  }
  if (std::unique_ptr<Http1Client> idle = may_be_old ? TakeIdle() : nullptr)
    return Connection{.http1 = std::move(idle)};
  return Open(may_be_http2);
}

std::shared_ptr<Http2Client> ConnectionPool::Lease::FindRoom() {
  for (const auto& [loop, weak] : host_->shared) {
    if (loop != Loop::Current()) continue;
    if (std::shared_ptr<Http2Client> each = weak.lock(); each != nullptr && each->HasRoom())
      return each;
  }
  return nullptr;
}

absl::StatusOr<ConnectionPool::Connection> ConnectionPool::Lease::OpenForOthers(Dial& dial) {
  const absl::Cleanup tell = [&] {
    dial.done.Set();
    const std::lock_guard lock(pool_.mutex_);
    host_->dials.erase(Loop::Current());
  };
  absl::StatusOr<Connection> opened = Open(true);
  if (!opened.ok() && BeginWait().ok()) dial.status = opened.status();
  return opened;
}

absl::StatusOr<ConnectionPool::Connection> ConnectionPool::Lease::Open(bool may_be_http2) {
  Connection opened{.is_new = true};
  WEFT_ASSIGN_OR_RETURN(opened.http1, pool_.Connect(url_, may_be_http2));
  if (!may_be_http2) return opened;
  if (opened.http1->alpn() == "h2" || pool_.options_.http2 == Http2::kAlways) {
    WEFT_ASSIGN_OR_RETURN(opened.http2, pool_.StartHttp2(std::move(opened.http1)));
  }
  const std::lock_guard lock(pool_.mutex_);
  host_->declines_http2 = opened.http2 == nullptr;
  if (opened.http2 != nullptr) host_->shared.push_back({Loop::Current(), opened.http2});
  if (pool_.hosts_.size() < pool_.next_sweep_) return opened;
  for (auto each = pool_.hosts_.begin(); each != pool_.hosts_.end();)
    pool_.ForgetIfUnused((each++)->second);
  pool_.next_sweep_ = 2 * pool_.hosts_.size();
  return opened;
}

std::unique_ptr<Http1Client> ConnectionPool::Lease::TakeIdle() {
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

void ConnectionPool::Lease::PutIdle(std::unique_ptr<Http1Client> connection) {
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
  std::erase_if(host.shared, [](const Shared& each) { return each.connection.expired(); });
  if (host.leases == 0 && host.idle.empty() && host.shared.empty())
    hosts_.erase(hosts_.find(host.origin));
}

}  // namespace weft::http::internal
