#include "weft/net/http/internal/http2/client.h"

#include <cerrno>
#include <functional>
#include <optional>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "weft/coro/cancel.h"
#include "weft/coro/fiber.h"
#include "weft/coro/runtime.h"
#include "weft/coro/scope.h"
#include "weft/coro/status.h"
#include "weft/coro/support/condition.h"
#include "weft/net/http/internal/http2/connection.h"

namespace weft::http::internal {

using Capacity = net::pool::Connection::Capacity;

class Http2Client final : public Http2Connection {
 public:
  Http2Client(std::shared_ptr<Stream> socket, const Http2Settings& settings)
      : Http2Connection(*socket, settings, {}, nullptr), owned_socket_(std::move(socket)) {}

  // The daemon's work. The connection drains when `released` is cancelled.
  void RunUntilClosed(const CancelHandle& released);
  absl::Status AwaitGreeting();

  Capacity capacity() const {
    return state() == State::kOpen ? Capacity(peer_max_streams()) : std::nullopt;
  }
  bool has_served() const { return has_served_; }

  std::function<void(Capacity)> on_change;

 private:
  void OnChange() override;
  void OnRequestTaken() override { has_served_ = true; }

  const std::shared_ptr<Stream> owned_socket_;
  support::Condition changed_;
  bool has_opened_ = false;
  bool has_served_ = false;
};

void Http2Client::RunUntilClosed(const CancelHandle& released) {
  auto drain_when_released = [&] {
    const CancelOn block(released);
    Sleep(absl::InfiniteDuration()).IgnoreError();
    if (released.cancelled()) Drain();
  };
  const absl::Status status = CatchExceptions([&] {
    return WithScope([&](Scope& scope) {
      WEFT_RETURN_IF_ERROR(
          scope.Spawn({.name = "HTTP/2 drain", .packed = true}, drain_when_released));
      Run(/*may_pause=*/false);
      scope.Cancel();
      return absl::OkStatus();
    });
  });
  if (!status.ok()) Close(status);
  socket_.Close().IgnoreError();
}

absl::Status Http2Client::AwaitGreeting() {
  while (state() == State::kGreeting) {
    if (absl::Status status = changed_.Wait("an HTTP/2 server's SETTINGS"); !status.ok()) {
      Close(status);
      return status;
    }
  }
  if (has_opened_) return absl::OkStatus();
  return WithErrno(absl::UnavailableError(absl::StrCat("the server did not answer in HTTP/2 (",
                                                       reason().message(), ")")),
                   EPROTO);
}

void Http2Client::OnChange() {
  if (state() == State::kOpen) has_opened_ = true;
  changed_.NotifyAll();
  if (on_change) on_change(capacity());
}

namespace {

// The pool's hold on a connection, which the daemon shares.
class PooledHttp2 final : public net::pool::Connection {
 public:
  explicit PooledHttp2(std::shared_ptr<Http2Client> its_client) : client(std::move(its_client)) {}
  ~PooledHttp2() override { released.Cancel(); }

  bool is_shared() const override { return true; }
  Capacity Watch(std::function<void(Capacity)> on_change) override {
    client->on_change = std::move(on_change);
    return client->capacity();
  }

  const std::shared_ptr<Http2Client> client;
  const CancelHandle released;
};

}  // namespace

absl::StatusOr<std::unique_ptr<net::pool::Connection>> StartHttp2(std::shared_ptr<Stream> socket,
                                                                  Http2Settings settings) {
  // A client chooses how many streams it has, so it can afford more for each.
  settings.window = 256 << 10;
  settings.close_timeout = absl::Seconds(10);
  auto pooled =
      std::make_unique<PooledHttp2>(std::make_shared<Http2Client>(std::move(socket), settings));
  WEFT_RETURN_IF_ERROR(Runtime::Current().SpawnDaemon(
      "HTTP/2 client", [client = pooled->client, released = pooled->released] {
        client->RunUntilClosed(released);
      }));
  WEFT_RETURN_IF_ERROR(pooled->client->AwaitGreeting());
  return pooled;
}

void Http2Request::Open(net::pool::Lease lease, absl::Span<const Header> first,
                        const Headers& headers, bool last) {
  Http2Client& client = *static_cast<PooledHttp2&>(lease.connection()).client;
  lease_ = std::move(lease);
  client_ = &client;
  receipts_before_ = client.receipts();
  is_head_ = first[0].value == "HEAD";
  client.SendRequest(*this, first, headers, last);
}

void Http2Request::OnHead(bool /*ends_stream*/) {
  constexpr int kMaxInterimReplies = 16;
  if (message.status < 100 && !message.refusal) message.refusal = {400, "the status is under 100"};
  message.head_done = message.status >= 200 || message.refusal;
  if (message.head_done) {
    if (is_head_ || message.status == 204 || message.status == 304) message.content_length = 0;
    return;
  }
  if (++interim_count_ > kMaxInterimReplies) return Reset(Http2Error::kCalm);
  interim.push_back({message.status, std::exchange(message.headers, {})});
}

void Http2Request::OnClose() {
  const Http2Client& client = *std::exchange(client_, nullptr);
  connection_stayed_open_ = client.state() == Http2Connection::State::kOpen;
  if (client.state() == Http2Connection::State::kClosed && client.receipts() == receipts_before_) {
    const int error = ErrnoOf(client.reason());
    connection_was_stale_ = error == ECONNRESET || error == EPIPE;
  }
  // A server that closes each connection after some requests refuses the rest, yet makes progress.
  const bool progress = answered() || (!connection_stayed_open_ && client.has_served());
  lease_.Release(progress ? net::pool::Outcome::kServed : net::pool::Outcome::kUnknown);
}

}  // namespace weft::http::internal
