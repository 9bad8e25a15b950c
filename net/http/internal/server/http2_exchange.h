// One request and its reply, on a stream of an HTTP/2 server's connection.
//
// Threads: the connection's loop. Lifetime: the loop's connections use it again for later streams.

#ifndef WEFT_NET_HTTP_INTERNAL_SERVER_HTTP2_EXCHANGE_H_
#define WEFT_NET_HTTP_INTERNAL_SERVER_HTTP2_EXCHANGE_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "weft/coro/scope.h"
#include "weft/loop/timer.h"
#include "weft/net/http/handler.h"
#include "weft/net/http/internal/exchange/exchange.h"
#include "weft/net/http/internal/http2/stream.h"
#include "weft/net/http/internal/server/rules.h"
#include "weft/queue/list.h"

namespace weft::http::internal {

class Http2Server;
class Http2Workers;

class Http2Exchange final : public ServerExchange,
                            public Http2Stream,
                            public ListNode<Http2Workers> {
 public:
  Http2Exchange() { incoming_ = &message; }

  // Begins to load this exchange into the CPU's cache. A busy server has so many exchanges that
  // each has left the cache before its next use.
  void Prefetch() const {
    constexpr size_t kCacheLine = 64;
    for (size_t offset = 0; offset < sizeof(*this); offset += kCacheLine)
      __builtin_prefetch(reinterpret_cast<const char*>(this) + offset, /*for writing*/ 1);
  }
  // Makes it ready for a new stream.
  void Begin(Http2Server& server);
  // In a fiber. It gives itself back to its server, now or once its reply has left.
  void Answer(Handler handler);

  // For want of memory: the first refuses the request with 503, and the second resets its reply.
  void RefuseAsOverload();
  void ResetAsOverload();

 private:
  enum class Phase : uint8_t {
    kReceivingHead,
    kQueued,  // For a fiber.
    kAnswering,
    kAnswered,  // The end of the reply may still wait for the client.
  };

  struct Progress {
    Phase phase = Phase::kReceivingHead;
    bool owes_continue = false;  // The client waits for "100 Continue" before it sends the body.
    bool sends_body = false;
    bool has_length = false;
    bool lacked_room = false;  // A write has failed for want of memory.
    uint64_t body_read = 0;
    BodyTimeout body_timeout;
    DroppedBody dropped;
    LateWrites late_writes;
  };

  void OnHead(bool ends_stream) override;
  void OnClose() override;
  bool WasStarted() const override { return progress_.phase >= Phase::kAnswering; }
  void Retire();

  absl::StatusOr<size_t> Read(std::span<char> buffer) override;
  void InviteBody() override;
  void Refuse(int status, std::string reason) override;

  absl::Status WriteInterim(int status, const Headers& headers) override;
  void WriteHead(int status, const Headers& headers, std::optional<uint64_t> length,
                 bool close) override;
  absl::Status CheckRoom(size_t size) override;
  absl::Status Write(std::string_view bytes, bool last) override;
  absl::Status End(const Headers& trailers) override;
  absl::StatusOr<Stream*> TakeOver() override;
  bool AwaitSent() override;
  void Dismiss();
  void ResetUnfinished();

  void Run(absl::FunctionRef<void()> answer) override;
  void Abort() override { Reset(Http2Error::kCancel); }

  const Stream& stream() const override;
  const SocketAddress& peer() const override;

  Http2Server* server_ = nullptr;
  Progress progress_;
  Scope* scope_ = nullptr;  // Set while the handler runs.
  Timer timer_;  // For a handler that streams to HEAD, and then for a reply that is left behind.
};

}  // namespace weft::http::internal

#endif  // WEFT_NET_HTTP_INTERNAL_SERVER_HTTP2_EXCHANGE_H_
