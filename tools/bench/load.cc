#include "weft/tools/bench/load.h"

#include <openssl/ssl.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <memory>
#include <optional>
#include <random>
#include <utility>

namespace weft::bench {
namespace {

constexpr size_t kChunk = size_t{256} << 10;
constexpr int64_t kPatienceNanos = 20'000'000'000;

struct Connection {
  Socket socket;
  std::unique_ptr<SSL, decltype(&SSL_free)> tls{nullptr, SSL_free};
  bool is_upstream = false;
  std::string_view unsent;
  size_t received = 0;  // Of the replies to what was last sent.
  int64_t sent_at = 0;
};

class Driver {
 public:
  Driver(const Load& load, std::unique_ptr<Server> server)
      : load_(load), server_(std::move(server)) {
    if (load.proxied) Watch(server_->upstream().fd(), nullptr, EPOLLIN);
    latencies_.reserve(size_t{1} << 16);
    for (const std::string& path : load.paths) {
      requests_.emplace_back();
      for (int i = 0; i < load.depth; ++i) {
        requests_.back() += "GET " + path +
                            " HTTP/1.1\r\nHost: localhost\r\nUser-Agent: compare\r\n" +
                            (load.churn ? "Connection: close" : "Accept: */*") + "\r\n\r\n";
      }
    }
    if (load.paths.empty()) {
      requests_.emplace_back();
      while (requests_[0].size() < load.size) requests_[0] += Pattern();
      requests_[0].resize(load.size);
    }
    if (load.websocket) Frame();
  }

  Sample Turn(double seconds) {
    std::optional<Pin> pin;
    if (server_->pinned()) pin.emplace(1);
    if (connections_.empty()) {
      connections_.resize(load_.connections);
      for (Connection& connection : connections_) Open(connection);
    }
    latencies_.clear();
    const int64_t cpu_before = server_->CpuNanos();
    const int64_t start = Nanos();
    end_ = start + static_cast<int64_t>(seconds * 1e9);
    for (Connection& connection : connections_) Ask(connection);
    for (busy_ = connections_.size(); busy_ > 0; Poll()) {
      Check(Nanos() < end_ + kPatienceNanos, "the server stopped answering");
    }
    const double time = Nanos() - start;
    usleep(1000);  // Another process's clock is brought up to date only when it stops running.
    const double cpu = server_->CpuNanos() - cpu_before;
    const double replies = static_cast<double>(latencies_.size()) * load_.depth;
    // The first replies also waited for the load to send all its other requests.
    if (latencies_.size() > connections_.size()) {
      latencies_.erase(latencies_.begin(), latencies_.begin() + load_.connections);
    }
    std::ranges::sort(latencies_);
    return {.time = time / replies,
            .cpu = cpu / replies,
            .p99 = latencies_[latencies_.size() * 99 / 100],
            .memory = (server_->Memory() - memory_before_) / load_.connections};
  }

 private:
  size_t reply_size() const { return head_size_ + load_.size; }

  void Frame() {
    const std::string length = {static_cast<char>(load_.size >> 8), static_cast<char>(load_.size)};
    const std::string mask = "mask";
    for (size_t i = 0; i < load_.size; ++i)
      requests_[0][i] = static_cast<char>(requests_[0][i] ^ mask[i % 4]);
    requests_[0].insert(0, "\x82\xfe" + length + mask);
    head_start_ = "\x82\x7e" + length;
    head_size_ = head_start_.size();
  }

  void Handshake(Connection& connection) {
    connection.unsent =
        "GET /ws HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
        "Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n";
    std::string reply;
    for (const int64_t end = Nanos() + kPatienceNanos; !reply.ends_with("\r\n\r\n");) {
      Check(Nanos() < end, "the server did not answer a handshake");
      Send(connection);
      reply.append(buffer_.data(), Read(connection));
    }
    Check(reply.starts_with("HTTP/1.1 101"), "the server refused a handshake");
  }

  void Watch(int fd, Connection* connection, uint32_t events) {
    epoll_event event{.events = events, .data = {.ptr = connection}};
    Check(epoll_ctl(poller_.fd(), EPOLL_CTL_ADD, fd, &event) == 0, "epoll_ctl");
  }

  void Open(Connection& connection) {
    connection.socket = Socket::Connect(server_->port());
    Check(connection.socket.fd() >= 0, "connect");
    if (load_.tls) {
      connection.tls.reset(SSL_new(context_.get()));
      SSL_set_fd(connection.tls.get(), connection.socket.fd());
      SSL_set_connect_state(connection.tls.get());
    }
    if (load_.websocket) Handshake(connection);
    Watch(connection.socket.fd(), &connection, EPOLLIN | EPOLLOUT | EPOLLET);
  }

  void Ask(Connection& connection) {
    connection.unsent = requests_[asked_++ % requests_.size()];
    connection.received = 0;
    connection.sent_at = Nanos();
    Send(connection);
  }

  // These two return 0 if the call would wait.
  size_t Outcome(const Connection& connection, ssize_t result) {
    if (result > 0) return result;
    Check(connection.tls
              ? SSL_get_error(connection.tls.get(), static_cast<int>(result)) == SSL_ERROR_WANT_READ
              : result < 0 && errno == EAGAIN,
          "the server closed a connection");
    return 0;
  }
  size_t Read(Connection& connection) {
    return Outcome(connection, connection.tls
                                   ? SSL_read(connection.tls.get(), buffer_.data(), kChunk)
                                   : recv(connection.socket.fd(), buffer_.data(), kChunk, 0));
  }

  void Send(Connection& connection) {
    const std::string_view bytes = connection.unsent;
    if (bytes.empty()) return;
    connection.unsent.remove_prefix(
        Outcome(connection,
                connection.tls
                    ? SSL_write(connection.tls.get(), bytes.data(), static_cast<int>(bytes.size()))
                    : send(connection.socket.fd(), bytes.data(), bytes.size(), MSG_NOSIGNAL)));
  }

  void Poll() {
    std::array<epoll_event, 256> events;
    const int count = epoll_wait(poller_.fd(), events.data(), events.size(), 0);
    for (int i = 0; i < count; ++i) {
      auto* const connection = static_cast<Connection*>(events[i].data.ptr);
      if (connection == nullptr) {
        AcceptUpstream();
      } else if (connection->is_upstream) {
        Echo(*connection);
      } else {
        Send(*connection);
        if ((events[i].events & ~EPOLLOUT) != 0) Receive(*connection);
      }
    }
  }

  void Receive(Connection& connection) {
    while (const size_t size = Read(connection)) {
      Verify({buffer_.data(), size}, connection.received);
      connection.received += size;
      if (connection.received >= reply_size() * load_.depth) return Finish(connection);
    }
  }

  void Finish(Connection& connection) {
    Check(connection.received == reply_size() * load_.depth, "the server sent too much");
    const int64_t now = Nanos();
    latencies_.push_back(static_cast<double>(now - connection.sent_at));
    while (load_.pause_nanos > 0 && Nanos() < now + load_.pause_nanos) {
    }
    if (load_.churn) Open(connection);
    if (now < end_ || (latencies_.size() <= 2 * connections_.size() && load_.size <= kChunk)) {
      Ask(connection);
    } else {
      --busy_;
    }
  }

  // Every reply has a header as long as the first one's.
  void Verify(std::string_view bytes, size_t offset) {
    if (head_size_ == 0 && !load_.paths.empty()) {
      head_size_ = bytes.find("\r\n\r\n") + 4;
      Check(head_size_ > 4, "a header did not come in one piece");
    }
    const std::string_view start = head_start_;
    while (!bytes.empty()) {
      const size_t at = offset % reply_size();
      const std::string_view body = load_.body.empty() ? Pattern() : load_.body;
      std::string_view expected = at < head_size_ ? start.substr(std::min(at, start.size()))
                                                  : body.substr((at - head_size_) % body.size());
      const size_t size = std::min(
          {bytes.size(), reply_size() - at, at < head_size_ ? head_size_ - at : expected.size()});
      expected = expected.substr(0, size);
      Check(bytes.starts_with(expected), "a reply was wrong");
      bytes.remove_prefix(size);
      offset += size;
    }
  }

  void AcceptUpstream() {
    Connection& connection = *upstreams_.emplace_back(std::make_unique<Connection>());
    connection.socket = Socket(accept4(server_->upstream().fd(), nullptr, nullptr, SOCK_CLOEXEC));
    connection.is_upstream = true;
    Watch(connection.socket.fd(), &connection, EPOLLIN);
  }

  // It blocks, but one message always fits in the buffers on its way back.
  void Echo(Connection& connection) {
    const ssize_t size = recv(connection.socket.fd(), buffer_.data(), kChunk, MSG_DONTWAIT);
    if (size > 0) {
      send(connection.socket.fd(), buffer_.data(), size, MSG_NOSIGNAL);
    } else if (size == 0 || errno != EAGAIN) {
      connection.socket = {};
    }
  }

  const Load load_;
  const std::unique_ptr<Server> server_;
  const double memory_before_ = server_->Memory();
  const Socket poller_{epoll_create1(EPOLL_CLOEXEC)};
  const std::unique_ptr<SSL_CTX, decltype(&SSL_CTX_free)> context_{SSL_CTX_new(TLS_client_method()),
                                                                   SSL_CTX_free};
  std::vector<std::string> requests_;
  std::vector<Connection> connections_;
  std::vector<std::unique_ptr<Connection>> upstreams_;
  alignas(64) std::array<char, kChunk> buffer_;
  std::vector<double> latencies_;
  std::string head_start_ = "HTTP/1.1 200 OK\r\n";
  size_t head_size_ = 0;
  size_t asked_ = 0;
  size_t busy_ = 0;
  int64_t end_ = 0;
};

}  // namespace

std::string_view Pattern() {
  static const auto pattern = [] {
    std::array<char, 65521> bytes;  // A prime, so that it lines up with no buffer.
    std::ranges::generate(bytes, std::minstd_rand(1));
    return bytes;
  }();
  return {pattern.data(), pattern.size()};
}

Measure Apply(const Load& load, std::unique_ptr<Server> server, double seconds) {
  const auto driver = std::make_shared<Driver>(load, std::move(server));
  driver->Turn(seconds);
  return [driver, seconds] { return driver->Turn(seconds); };
}

}  // namespace weft::bench
