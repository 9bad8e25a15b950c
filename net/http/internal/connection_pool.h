// Opens a client's connections, and keeps those that are idle. An idle connection belongs to no
// loop, so any fiber may take it.

#ifndef WEFT_NET_HTTP_INTERNAL_CONNECTION_POOL_H_
#define WEFT_NET_HTTP_INTERNAL_CONNECTION_POOL_H_

#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "weft/coro/semaphore.h"
#include "weft/loop/instant.h"
#include "weft/net/http/client.h"
#include "weft/net/http/internal/client_connection.h"
#include "weft/net/http/url.h"

namespace weft::http::internal {

class ConnectionPool {
 public:
  explicit ConnectionPool(ClientOptions options) : options_(std::move(options)) {}

  const ClientOptions& options() const { return options_; }

  absl::StatusOr<std::unique_ptr<ClientConnection>> Connect(const Url& url);
  // The most recently used that still looks good, or null.
  std::unique_ptr<ClientConnection> TakeIdle(const Url& url);
  void PutIdle(const Url& url, std::unique_ptr<ClientConnection> connection);

 private:
  struct Idle {
    std::string origin;
    std::unique_ptr<ClientConnection> connection;
    Instant since;
  };

  absl::StatusOr<tls::ClientContext> TlsContext();
  void TrimInto(std::list<Idle>& dropped);

  const ClientOptions options_;
  Semaphore tls_turn_{1};
  std::optional<tls::ClientContext> tls_;
  std::mutex mutex_;
  std::list<Idle> idle_;  // The most recently used first.
};

}  // namespace weft::http::internal

#endif  // WEFT_NET_HTTP_INTERNAL_CONNECTION_POOL_H_
