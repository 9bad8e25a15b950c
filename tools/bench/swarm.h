// Clients that each do as they are told, one request at a time. They share no code with Weft.

#ifndef WEFT_TOOLS_BENCH_SWARM_H_
#define WEFT_TOOLS_BENCH_SWARM_H_

#include <sys/epoll.h>

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "openssl/ssl.h"
#include "weft/tools/bench/server.h"

namespace weft::bench {

class Swarm {
 public:
  struct Client;
  // Is given the start of the reply, and how long all of it took.
  using Done = std::function<void(Client&, std::string_view reply, int64_t nanos)>;

  struct Client {
    Socket socket;
    std::unique_ptr<SSL, decltype(&SSL_free)> tls{nullptr, SSL_free};
    std::string_view unsent;
    std::string head;
    size_t received = 0;
    size_t expected = 0;
    int64_t asked_at = 0;
    Done done;
  };

  // As a reply's size: it is HTTP's, and has no body unless it has a Content-Length.
  static constexpr size_t kHttp = 0;

  explicit Swarm(uint16_t port) : port_(port) {}

  Client& Open(bool tls = false);
  void Reopen(Client& client);
  // `request` lasts until the reply has come, which is when `reply_size` bytes have.
  void Ask(Client& client, std::string_view request, size_t reply_size = kHttp, Done done = {});
  // It never sleeps, so that no server pays for waking it.
  void Poll();
  // Polls until no more than `most` requests are unanswered.
  void Settle(size_t most = 0);

 private:
  void Advance(Client& client);
  size_t Moved(const Client& client, ssize_t result);

  const uint16_t port_;
  const Socket poller_{epoll_create1(EPOLL_CLOEXEC)};
  const std::unique_ptr<SSL_CTX, decltype(&SSL_CTX_free)> context_{SSL_CTX_new(TLS_client_method()),
                                                                   SSL_CTX_free};
  std::deque<Client> clients_;
  size_t unanswered_ = 0;
  std::vector<char> buffer_ = std::vector<char>(size_t{256} << 10);
};

std::string Get(std::string_view path, std::string_view fields = "");

}  // namespace weft::bench

#endif  // WEFT_TOOLS_BENCH_SWARM_H_
