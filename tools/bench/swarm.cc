#include "weft/tools/bench/swarm.h"

#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <utility>

#include "absl/strings/str_cat.h"

namespace weft::bench {

std::string Get(std::string_view path, std::string_view fields) {
  return absl::StrCat("GET ", path, " HTTP/1.1\r\nHost: localhost\r\n", fields, "\r\n");
}

Swarm::Client& Swarm::Open(bool tls) {
  Client& client = clients_.emplace_back();
  Reopen(client);
  if (!tls) return client;
  client.tls.reset(SSL_new(context_.get()));
  SSL_set_fd(client.tls.get(), client.socket.fd());
  SSL_set_connect_state(client.tls.get());
  return client;
}

void Swarm::Reopen(Client& client) {
  client.socket = Socket::Connect(port_);
  epoll_event event{.events = EPOLLIN | EPOLLOUT | EPOLLET, .data = {.ptr = &client}};
  Check(epoll_ctl(poller_.fd(), EPOLL_CTL_ADD, client.socket.fd(), &event) == 0, "connect");
}

void Swarm::Ask(Client& client, std::string_view request, size_t reply_size, Done done) {
  client.unsent = request;
  client.head.clear();
  client.received = 0;
  client.expected = reply_size;
  client.asked_at = Nanos();
  client.done = done ? std::move(done) : [reply_size](Client&, std::string_view reply, int64_t) {
    Check(reply_size != kHttp || reply.starts_with("HTTP/1.1 200") ||
              reply.starts_with("HTTP/1.1 101"),
          "a reply was wrong");
  };
  ++unanswered_;
  epoll_event event{.events = EPOLLIN | EPOLLOUT | EPOLLET, .data = {.ptr = &client}};
  epoll_ctl(poller_.fd(), EPOLL_CTL_MOD, client.socket.fd(), &event);  // Raises an event.
}

// Returns 0 if the call would wait.
size_t Swarm::Moved(const Client& client, ssize_t result) {
  if (result > 0) return result;
  const int error = client.tls ? SSL_get_error(client.tls.get(), static_cast<int>(result)) : 0;
  Check(client.tls ? error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE
                   : result < 0 && errno == EAGAIN,
        "the server closed a connection");
  return 0;
}

void Swarm::Advance(Client& client) {
  if (!client.done) return;
  SSL* const tls = client.tls.get();
  const int fd = client.socket.fd();
  if (const std::string_view bytes = client.unsent; !bytes.empty()) {
    client.unsent.remove_prefix(
        Moved(client, tls ? SSL_write(tls, bytes.data(), static_cast<int>(bytes.size()))
                          : send(fd, bytes.data(), bytes.size(), MSG_NOSIGNAL)));
    if (tls != nullptr && !client.unsent.empty()) return;
  }
  do {
    const size_t size =
        Moved(client, tls ? SSL_read(tls, buffer_.data(), static_cast<int>(buffer_.size()))
                          : recv(fd, buffer_.data(), buffer_.size(), 0));
    if (size == 0) return;
    client.received += size;
    client.head.append(buffer_.data(), std::min(size, 512 - client.head.size()));
    const size_t end = client.head.find("\r\n\r\n");
    if (client.expected != kHttp || end == std::string::npos) continue;
    const size_t length = client.head.find("Content-Length: ");
    client.expected = end + 4 + (length < end ? std::stoull(client.head.substr(length + 16)) : 0);
  } while (client.expected == kHttp || client.received < client.expected);
  --unanswered_;
  std::exchange(client.done, nullptr)(client, std::string(client.head), Nanos() - client.asked_at);
}

void Swarm::Poll() {
  std::array<epoll_event, 16> events;
  const int count = epoll_wait(poller_.fd(), events.data(), events.size(), 0);
  for (int i = 0; i < count; ++i) Advance(*static_cast<Client*>(events[i].data.ptr));
}

void Swarm::Settle(size_t most) {
  for (const int64_t end = Nanos() + 30'000'000'000; unanswered_ > most; Poll())
    Check(Nanos() < end, "the server stopped answering");
}

}  // namespace weft::bench
