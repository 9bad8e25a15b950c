// Opens a client's connections, and keeps them. An idle HTTP/1.1 connection belongs to no loop, so
// any fiber may take it. An HTTP/2 connection is shared by the calls of the loop that opened it.

#ifndef WEFT_NET_HTTP_INTERNAL_CLIENT_ORIGINS_H_
#define WEFT_NET_HTTP_INTERNAL_CLIENT_ORIGINS_H_

#include <cstddef>
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "weft/coro/cancel.h"
#include "weft/coro/event.h"
#include "weft/coro/semaphore.h"
#include "weft/loop/instant.h"
#include "weft/loop/loop.h"
#include "weft/net/http/client_options.h"
#include "weft/net/http/internal/client/http1_client.h"
#include "weft/net/http/internal/http2/client.h"
#include "weft/net/http/url.h"
#include "weft/net/tls/context.h"

namespace weft::http::internal {

class ConnectionPool {
  struct Host;
  struct Idle {
    Host* host;
    std::unique_ptr<Http1Client> connection;
    Instant since;
  };
  struct Shared {
    const Loop* loop;
    std::weak_ptr<Http2Client> connection;
  };
  // A connection that is being opened, and that other calls of its loop hope to share.
  struct Dial {
    Event done;
    absl::Status status;  // Its failure is theirs too, unless its own call was cancelled.
  };
  // It exists while it has a lease or a connection.
  struct Host {
    Host(std::string its_origin, size_t max_connections)
        : origin(std::move(its_origin)), room(max_connections) {}

    const std::string origin;
    Semaphore room;
    size_t leases = 0;
    std::deque<std::list<Idle>::iterator> idle;  // The oldest first.
    std::vector<Shared> shared;
    std::map<const Loop*, std::shared_ptr<Dial>> dials;
    bool declines_http2 = false;
  };

 public:
  // One of the two.
  struct Connection {
    std::unique_ptr<Http1Client> http1;
    std::shared_ptr<Http2Client> http2;
    bool is_new = false;
  };

  // One call's right to a connection to its URL's origin.
  class Lease {
   public:
    Lease(ConnectionPool& pool, const Url& url);
    Lease(const Lease&) = delete;
    ~Lease();

    // Comes first.
    absl::Status AwaitRoom();
    // One that is open already, if there is one and it `may_be_old`. An HTTP/2 connection's room
    // lasts until the caller next waits.
    absl::StatusOr<Connection> Take(bool may_be_http2, bool may_be_old);
    void PutIdle(std::unique_ptr<Http1Client> connection);

   private:
    // The most recently used that still looks good, or null.
    std::unique_ptr<Http1Client> TakeIdle();
    // Under the pool's mutex.
    std::shared_ptr<Http2Client> FindRoom();
    absl::StatusOr<Connection> Open(bool may_be_http2);
    absl::StatusOr<Connection> OpenForOthers(Dial& dial);

    ConnectionPool& pool_;
    const Url& url_;
    Host* host_;
    bool has_room_ = false;
  };

  explicit ConnectionPool(ClientOptions options) : options_(std::move(options)) {}
  ~ConnectionPool() { closer_.Cancel(); }

  const ClientOptions& options() const { return options_; }

 private:
  absl::StatusOr<std::unique_ptr<Http1Client>> Connect(const Url& url, bool may_be_http2);
  absl::StatusOr<std::shared_ptr<Http2Client>> StartHttp2(std::shared_ptr<Http1Client> opened);
  absl::StatusOr<tls::ClientContext> TlsContext();
  void TrimInto(std::list<Idle>& dropped);
  void ForgetIfUnused(Host& host);

  const ClientOptions options_;
  const CancelHandle closer_;
  Semaphore tls_turn_{1};
  std::optional<tls::ClientContext> tls_;
  std::mutex mutex_;  // Guards the rest, except each host's semaphore.
  std::map<std::string, Host> hosts_;
  size_t next_sweep_ =
      0;  // How many hosts there are when those whose HTTP/2 has ended are next forgotten.
  std::list<Idle> idle_;  // The oldest first.
};

}  // namespace weft::http::internal

#endif  // WEFT_NET_HTTP_INTERNAL_CLIENT_ORIGINS_H_
