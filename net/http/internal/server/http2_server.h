// The server's end of an HTTP/2 connection: its exchanges, its parking, and what it gives up when
// memory is short.

#ifndef WEFT_NET_HTTP_INTERNAL_SERVER_HTTP2_SERVER_H_
#define WEFT_NET_HTTP_INTERNAL_SERVER_HTTP2_SERVER_H_

#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "weft/coro/stream.h"
#include "weft/loop/address.h"
#include "weft/net/http/handler.h"
#include "weft/net/http/internal/http2/connection.h"
#include "weft/net/http/internal/server/http2_exchange.h"
#include "weft/net/http/server_options.h"

namespace weft::http::internal {

class Http2Server final : public Http2Connection {
 public:
  // `unread` has been read from `stream`.
  Http2Server(Stream& stream, std::string_view unread, const ServerOptions& options,
              const SocketAddress& peer);

  // As Http1Server::Serve.
  absl::Status Serve(Handler handler, bool may_park);

 private:
  friend class Http2Exchange;

  // What a connection has only while it is not paused.
  struct Busy;

  absl::Status AwaitRequest(absl::Duration waited);
  void ServeWhileBusy(Handler handler, bool may_park);

  Http2Stream* NewStream() override;
  void OnPeerFault(const absl::Status& why) override;
  void OnWindowGrown() override { WatchMemory(); }
  void AfterInput() override;
  void NoteTrouble(const absl::Status& trouble);
  void ReportTrouble();

  // For exchanges.
  bool Enqueue(Http2Exchange& exchange);
  void Withdraw(Http2Exchange& exchange);
  void TakeBack(Http2Exchange& exchange);
  // As CurrentDate, but it reads the clock once in a turn of the loop.
  std::string_view Date();
  // For as long as output or windows count against the budget, looks each second at whether the
  // client is using them.
  void WatchMemory();

  void CheckMemoryWhileHeld();
  // `taken` is how much of its output the client took in the last second.
  void DropOutputOverBudget(int64_t taken);
  void DropInputOverBudget();
  std::vector<Http2Exchange*> NewestFirst();

  const ServerOptions& options_;
  const SocketAddress peer_;
  Busy* busy_ = nullptr;
  bool has_run_ = false;
  bool expired_early_ = false;  // It was idle, and another client needs its descriptor.
  bool cut_short_ = false;      // Cancellation has ended a reply.
};

// Serves the connection with an Http2Server, which it keeps while the connection is parked.
absl::Status ServeHttp2(Stream& stream, std::string_view unread, Handler handler,
                        const ServerOptions& options, const SocketAddress& peer, bool may_park);

// Whether that has parked the connection of the calling handler of net::Serve.
bool ParkedAsHttp2();

}  // namespace weft::http::internal

#endif  // WEFT_NET_HTTP_INTERNAL_SERVER_HTTP2_SERVER_H_
