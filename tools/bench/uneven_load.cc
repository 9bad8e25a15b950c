#include "weft/tools/bench/uneven_load.h"

#include <nghttp2/nghttp2.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <deque>
#include <map>
#include <memory>
#include <random>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "weft/tools/bench/server.h"
#include "weft/tools/bench/servers/uneven_work.h"
#include "weft/tools/bench/swarm.h"

namespace weft::bench {
namespace {

using Protocol = UnevenLoad::Protocol;
using namespace std::string_view_literals;

// One of the two kinds of request.
struct Kind {
  std::string path;
  std::string body;
  std::string reply;
  std::vector<double> waits;
};

struct Request {
  Kind* kind = nullptr;
  int64_t due = 0;
  std::string received;
};

// A gRPC message with a short Note.
std::string Framed(const std::string& text) {
  const auto size = static_cast<char>(text.size());
  return std::string{0, 0, 0, 0, static_cast<char>(size + 2), 10, size} + text;
}

Kind KindOf(const UnevenLoad& load, bool costly) {
  const uint64_t steps = costly ? load.costly_steps : 0;
  const std::string answer = absl::StrCat(Compute(steps));
  const bool has_own_route = !costly && !load.one_route;
  if (load.protocol != Protocol::kGrpc)
    return {absl::StrCat(has_own_route ? "/cheap/" : "/compute/", steps), "", answer};
  return {has_own_route ? "/bench.Work/Cheap" : "/bench.Work/Compute", Framed(absl::StrCat(steps)),
          Framed(answer)};
}

// A connection, with or without TLS. Its writes are small enough never to wait.
class Link {
 public:
  Link(uint16_t port, SSL_CTX* context) : socket_(Socket::Connect(port)) {
    Check(socket_.fd() >= 0, "connect");
    if (context == nullptr) return;
    tls_.reset(SSL_new(context));
    SSL_set_fd(tls_.get(), fd());
    for (int result = 0; (result = SSL_connect(tls_.get())) != 1;)
      Check(SSL_get_error(tls_.get(), result) == SSL_ERROR_WANT_READ, "a handshake failed");
  }

  int fd() const { return socket_.fd(); }

  void Send(std::string_view bytes) {
    const ssize_t sent = tls_ ? SSL_write(tls_.get(), bytes.data(), static_cast<int>(bytes.size()))
                              : send(fd(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    Check(std::cmp_equal(sent, bytes.size()), "the server stopped reading");
  }

  // One TLS record fits, so nothing is left inside OpenSSL where epoll would not see it.
  std::string Receive() {
    std::array<char, 16'384> buffer;
    const ssize_t size = tls_ ? SSL_read(tls_.get(), buffer.data(), buffer.size())
                              : recv(fd(), buffer.data(), buffer.size(), 0);
    if (size > 0) return {buffer.data(), static_cast<size_t>(size)};
    Check(tls_ ? SSL_get_error(tls_.get(), static_cast<int>(size)) == SSL_ERROR_WANT_READ
               : size < 0 && errno == EAGAIN,
          "the server closed a connection");
    return "";
  }

 private:
  Socket socket_;
  std::unique_ptr<SSL, decltype(&SSL_free)> tls_{nullptr, SSL_free};
};

class UnevenClient {
 public:
  UnevenClient(const UnevenLoad& load, uint16_t port) : load_(load) {
    const std::string_view alpn = is_http1() ? "\10http/1.1"sv : "\2h2"sv;
    SSL_CTX_set_alpn_protos(context_.get(), reinterpret_cast<const uint8_t*>(alpn.data()),
                            alpn.size());
    for (int i = 0; i < (is_http1() ? 48 : 1); ++i) {
      const Link& link = links_.emplace_back(port, load.tls ? context_.get() : nullptr);
      epoll_event event{.events = EPOLLIN, .data = {.u32 = static_cast<uint32_t>(i)}};
      epoll_ctl(poller_.fd(), EPOLL_CTL_ADD, link.fd(), &event);
      idle_.push_back(i);
    }
    if (!is_http1()) StartSession();
  }

  size_t in_flight() const { return requests_.size(); }
  bool has_room() const { return is_http1() ? !idle_.empty() : in_flight() < 100; }

  void Ask(Kind& kind, int64_t due) {
    if (!is_http1()) return Submit(kind, due);
    const int index = idle_.front();
    idle_.pop_front();
    requests_[index] = {&kind, due};
    links_[index].Send(Get(kind.path));
  }

  // Sends what is queued, and then takes the replies that come by `deadline`. A request that was
  // due before `counted_from` is checked but not timed.
  void Exchange(int64_t deadline, int64_t counted_from) {
    counted_from_ = counted_from;
    if (!is_http1()) Flush();
    const timespec pause{.tv_nsec = std::clamp<int64_t>(deadline - Nanos(), 0, 500'000'000)};
    pollfd any{.fd = poller_.fd(), .events = POLLIN};
    if (ppoll(&any, 1, &pause, nullptr) <= 0) return;  // epoll_wait counts only milliseconds.
    std::array<epoll_event, 48> events;
    const int count = epoll_wait(poller_.fd(), events.data(), events.size(), 0);
    for (int i = 0; i < count; ++i) Receive(static_cast<int>(events[i].data.u32));
    Check(!had_wrong_reply_, "a reply was wrong");
  }

 private:
  bool is_http1() const { return load_.protocol == Protocol::kHttp1; }

  void Receive(int index) {
    const std::string bytes = links_[index].Receive();
    if (bytes.empty()) return;
    if (!is_http1()) {
      const auto* data = reinterpret_cast<const uint8_t*>(bytes.data());
      Check(nghttp2_session_mem_recv(session_.get(), data, bytes.size()) >= 0, "bad HTTP/2");
      return;
    }
    Request& request = requests_.at(index);
    request.received += bytes;
    const size_t head = request.received.find("\r\n\r\n");
    if (head == std::string::npos || head + 4 == request.received.size()) return;
    request.received.erase(0, head + 4);
    Finish(index);
    idle_.push_back(index);
  }

  void Finish(int key) {
    const Request request = requests_.extract(key).mapped();
    if (request.received != request.kind->reply) had_wrong_reply_ = true;
    if (request.due >= counted_from_)
      request.kind->waits.push_back(static_cast<double>(Nanos() - request.due));
  }

  void StartSession() {
    nghttp2_session_callbacks* callbacks = nullptr;
    nghttp2_session_callbacks_new(&callbacks);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(
        callbacks,
        [](nghttp2_session*, uint8_t, int32_t id, const uint8_t* data, size_t size, void* self) {
          static_cast<UnevenClient*>(self)->requests_[id].received.append(data, data + size);
          return 0;
        });
    nghttp2_session_callbacks_set_on_stream_close_callback(
        callbacks, [](nghttp2_session*, int32_t id, uint32_t, void* self) {
          static_cast<UnevenClient*>(self)->Finish(id);
          return 0;
        });
    nghttp2_session* session = nullptr;
    nghttp2_session_client_new(&session, callbacks, this);
    nghttp2_session_callbacks_del(callbacks);
    session_.reset(session);
    nghttp2_submit_settings(session, 0, nullptr, 0);
  }

  void Submit(Kind& kind, int64_t due) {
    const bool is_grpc = load_.protocol == Protocol::kGrpc;
    std::vector<nghttp2_nv> fields;
    auto add = [&](std::string_view name, std::string_view value) {
      auto bytes = [](std::string_view text) {
        return reinterpret_cast<uint8_t*>(const_cast<char*>(text.data()));
      };
      fields.push_back({bytes(name), bytes(value), name.size(), value.size(), 0});
    };
    add(":method", is_grpc ? "POST" : "GET");
    add(":scheme", load_.tls ? "https" : "http");
    add(":authority", "localhost");
    add(":path", kind.path);
    if (is_grpc) {
      add("content-type", "application/grpc");
      add("te", "trailers");
    }
    auto read = [](nghttp2_session*, int32_t, uint8_t* into, size_t room, uint32_t* flags,
                   nghttp2_data_source* source, void*) -> ssize_t {
      const std::string& body = static_cast<Kind*>(source->ptr)->body;
      if (room < body.size()) return NGHTTP2_ERR_CALLBACK_FAILURE;
      *flags = NGHTTP2_DATA_FLAG_EOF;
      return std::ranges::copy(body, into).out - into;
    };
    const nghttp2_data_provider body{.source = {.ptr = &kind}, .read_callback = read};
    const int id = nghttp2_submit_request(session_.get(), nullptr, fields.data(), fields.size(),
                                          is_grpc ? &body : nullptr, nullptr);
    Check(id > 0, "the server takes no more streams");
    requests_[id] = {&kind, due};
  }

  void Flush() {
    std::string output;
    for (;;) {
      const uint8_t* data = nullptr;
      const ssize_t size = nghttp2_session_mem_send(session_.get(), &data);
      Check(size >= 0, "a request could not be sent");
      if (size == 0) break;
      output.append(data, data + size);
    }
    if (!output.empty()) links_[0].Send(output);
  }

  const UnevenLoad& load_;
  const Socket poller_{epoll_create1(EPOLL_CLOEXEC)};
  const std::unique_ptr<SSL_CTX, decltype(&SSL_CTX_free)> context_{SSL_CTX_new(TLS_client_method()),
                                                                   SSL_CTX_free};
  std::unique_ptr<nghttp2_session, decltype(&nghttp2_session_del)> session_{nullptr,
                                                                            nghttp2_session_del};
  std::deque<Link> links_;
  std::deque<int> idle_;
  std::map<int, Request> requests_;  // By link for HTTP/1.1, and otherwise by stream.
  int64_t counted_from_ = 0;
  bool had_wrong_reply_ = false;
};

}  // namespace

Sample Apply(const UnevenLoad& load, uint16_t port, double seconds) {
  prctl(PR_SET_TIMERSLACK, 1);
  Kind cheap = KindOf(load, false);
  Kind costly = KindOf(load, true);
  UnevenClient client(load, port);

  const double rate = load.cheap_rate + load.costly_rate;
  const bool is_open_loop = rate > 0;
  std::minstd_rand random(1);
  std::exponential_distribution<> gap(is_open_loop ? rate / 1e9 : 1);
  std::bernoulli_distribution is_costly(is_open_loop ? load.costly_rate / rate : 1);
  const int64_t start = Nanos();
  const int64_t counted_from = start + static_cast<int64_t>(seconds * 0.2e9);
  const int64_t end = start + static_cast<int64_t>(seconds * 1e9);
  auto has_room = [&] { return is_open_loop ? client.has_room() : client.in_flight() < 32; };
  for (int64_t due = start; due < end || client.in_flight() > 0;) {
    Check(Nanos() < end + 10'000'000'000, "the server stopped answering");
    while (due < end && due <= Nanos() && has_room()) {
      client.Ask(is_costly(random) ? costly : cheap, due);
      due = is_open_loop ? due + static_cast<int64_t>(gap(random)) : Nanos();
    }
    if (due < end || client.in_flight() > 0)
      client.Exchange(due < end && has_room() ? due : INT64_MAX, counted_from);
  }
  if (is_open_loop) {
    return {.time = Percentile(costly.waits, 50),
            .p90 = Percentile(cheap.waits, 90),
            .p99 = Percentile(cheap.waits, 99)};
  }
  Check(!costly.waits.empty(), "nothing was measured");
  return {.time = static_cast<double>(Nanos() - counted_from) /
                  static_cast<double>(costly.waits.size())};
}

}  // namespace weft::bench
