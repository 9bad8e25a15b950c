// Opens a client's connections, and keeps those that are idle. An idle connection belongs to no
// loop, so any fiber may take it.

#ifndef WEFT_NET_HTTP_INTERNAL_CONNECTION_POOL_H_
#define WEFT_NET_HTTP_INTERNAL_CONNECTION_POOL_H_

#include <cstddef>
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "weft/coro/semaphore.h"
#include "weft/loop/instant.h"
#include "weft/net/http/client_options.h"
#include "weft/net/http/internal/client_connection.h"
#include "weft/net/http/url.h"
#include "weft/net/tls/context.h"

namespace weft::http::internal {

class ConnectionPool {
  struct Host;
  struct Idle {
    Host* host;
    std::unique_ptr<ClientConnection> connection;
    Instant since;
  };
  // It exists while it has a lease or an idle connection.
  struct Host {
    Host(std::string its_origin, size_t max_connections)
        : origin(std::move(its_origin)), room(max_connections) {}

    const std::string origin;
    Semaphore room;
    size_t leases = 0;
    std::deque<std::list<Idle>::iterator> idle;  // The oldest first.
  };

 public:
  // One call's right to a connection to its URL's origin.
  class Lease {
   public:
    Lease(ConnectionPool& pool, const Url& url);
    Lease(const Lease&) = delete;
    ~Lease();

    // Comes first.
    absl::Status AwaitRoom();
    // The most recently used that still looks good, or null.
    std::unique_ptr<ClientConnection> TakeIdle();
    void PutIdle(std::unique_ptr<ClientConnection> connection);

   private:
    ConnectionPool& pool_;
    Host* host_;
    bool has_room_ = false;
  };

  explicit ConnectionPool(ClientOptions options) : options_(std::move(options)) {}

  const ClientOptions& options() const { return options_; }
  absl::StatusOr<std::unique_ptr<ClientConnection>> Connect(const Url& url);

 private:
  absl::StatusOr<tls::ClientContext> TlsContext();
  void TrimInto(std::list<Idle>& dropped);
  void ForgetIfUnused(Host& host);

  const ClientOptions options_;
  Semaphore tls_turn_{1};
  std::optional<tls::ClientContext> tls_;
  std::mutex mutex_;  // Guards the rest, except each host's semaphore.
  std::map<std::string, Host> hosts_;
  std::list<Idle> idle_;  // The oldest first.
};

}  // namespace weft::http::internal

#endif  // WEFT_NET_HTTP_INTERNAL_CONNECTION_POOL_H_
