// The server's end of an HTTP/1.1 connection, which carries one exchange after another.

#ifndef WEFT_NET_HTTP_INTERNAL_SERVER_HTTP1_SERVER_H_
#define WEFT_NET_HTTP_INTERNAL_SERVER_HTTP1_SERVER_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "weft/coro/fiber.h"
#include "weft/coro/scope.h"
#include "weft/coro/stream.h"
#include "weft/loop/address.h"
#include "weft/loop/instant.h"
#include "weft/loop/loop.h"
#include "weft/loop/timer.h"
#include "weft/net/http/handler.h"
#include "weft/net/http/headers.h"
#include "weft/net/http/internal/exchange/exchange.h"
#include "weft/net/http/internal/http1/codec.h"
#include "weft/net/http/internal/http1/request_parser.h"
#include "weft/net/http/internal/server/rules.h"
#include "weft/net/http/server_options.h"

namespace weft::http::internal {

class Http1Server final : public ServerExchange {
 public:
  Http1Server(Stream& stream, const ServerOptions& options, const SocketAddress& peer);

  // If it `may_park`, the caller is a handler of net::Serve that returns the error.
  // It passes the connection on to HTTP/2 if it `is_http2`, or begins with that preface.
  absl::Status Serve(Handler handler, bool may_park, bool is_http2 = false);

 private:
  // Begins again with each request.
  struct State {
    bool owes_continue = false;  // The client waits for "100 Continue" before it sends the body.
    BodyTimeout body_timeout;
    bool keep_alive = false;
    bool sends_body = false;
    bool upgraded = false;
    bool whole = false;  // All of the reply has been queued or sent.
    DroppedBody dropped;
    LateWrites late_writes;
    bool chunked = false;
  };

  // Between exchanges.
  absl::Status SwitchToHttp2(Handler handler);
  bool ReadHead();
  bool RequestHasBegun();
  bool AwaitRequest();
  bool ClientHasGone(bool first);
  bool CanSkipBody() const;
  bool SkipBody();
  absl::Status Close(bool client_may_be_sending);

  // The incoming half.
  absl::StatusOr<size_t> Read(std::span<char> buffer) override;
  absl::StatusOr<bool> ReceiveBody();
  void InviteBody() override;
  void Refuse(int status, std::string reason) override {
    parser_.Refuse(status, std::move(reason));
  }

  // The outgoing half, in server_reply.cc.
  absl::Status WriteInterim(int status, const Headers& headers) override;
  void WriteHead(int status, const Headers& headers, std::optional<uint64_t> length,
                 bool close) override;
  absl::Status Write(std::string_view bytes, bool last) override;
  absl::Status WriteOrQueue(std::string_view bytes, bool last);
  absl::Status WriteLate(std::string_view bytes, bool last, absl::Status cancelled);
  absl::Status Splice(FileRange& range) override;
  absl::Status End(const Headers& trailers) override;
  absl::StatusOr<Stream*> TakeOver() override;
  bool AwaitSent() override;
  void FlushIfHandlerWaits();
  void Dismiss();

  // The exchange's scope.
  void Run(absl::FunctionRef<void()> answer) override;
  void Abort() override;
  void StartWatching();
  void StopWatching();

  const Stream& stream() const override { return wire_.stream(); }
  const SocketAddress& peer() const override { return peer_; }

  const ServerOptions& options_;
  const SocketAddress& peer_;
  Loop& loop_ = CurrentLoop();
  RequestParser parser_;
  const Message& request_ = parser_.message;
  Http1 http_;
  Wire& wire_ = http_.wire;
  State state_;
  bool may_park_ = false;
  absl::Status parking_;
  uint64_t activity_at_arrival_ = 0;
  Scope* scope_ = nullptr;  // Set while a handler runs.
  Timer timer_;
  std::optional<CancelHandle> watcher_;
  Task flush_task_;
  bool flush_deferred_ = false;
};

}  // namespace weft::http::internal

#endif  // WEFT_NET_HTTP_INTERNAL_SERVER_HTTP1_SERVER_H_
