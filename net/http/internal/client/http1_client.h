// The client's end of an HTTP/1.1 connection, which carries one exchange at a time.

#ifndef WEFT_NET_HTTP_INTERNAL_CLIENT_HTTP1_CLIENT_H_
#define WEFT_NET_HTTP_INTERNAL_CLIENT_HTTP1_CLIENT_H_

#include <cstddef>
#include <memory>
#include <span>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "weft/coro/stream.h"
#include "weft/loop/instant.h"
#include "weft/net/http/call.h"
#include "weft/net/http/client_options.h"
#include "weft/net/http/headers.h"
#include "weft/net/http/internal/exchange/exchange.h"
#include "weft/net/http/internal/http1/codec.h"
#include "weft/net/http/internal/http1/reply_parser.h"
#include "weft/net/http/url.h"
#include "weft/net/pool/connection.h"
#include "weft/net/pool/dial.h"

namespace weft::http::internal {

class Http1Client final : public net::pool::Connection, private Exchange {
 public:
  // `options` outlive it.
  Http1Client(std::unique_ptr<net::pool::Transport> transport, const ClientOptions& options);

  // Sends the call, and calls `receive` once the head of its final reply is here.
  absl::Status Run(const Url& url, const Call& call,
                   absl::FunctionRef<absl::Status(Exchange&)> receive);

  // After Run: whether another request may follow.
  bool reusable() const { return reusable_; }
  // After a failed one: whether the server closed the connection without a byte in reply.
  bool closed_unanswered() const { return closed_ && !answered_; }
  // It is not if the server has closed it, or sent something that nobody asked for.
  bool IsGood() const override;

 private:
  struct Upload;

  absl::StatusOr<size_t> Read(std::span<char> buffer) override;
  absl::Status Write(std::string_view bytes, bool last) override;
  absl::Status End(const Headers& trailers) override;
  absl::StatusOr<Stream*> TakeOver() override { return http_.TakeOver(); }
  void Abort() override { home.scope().Cancel(); }

  void WriteHead(const Url& url, const Call& call);
  absl::Status SendBody(const Call& call, Upload& upload);
  absl::Status ReadHead(const Call& call, Upload& upload);
  void AwaitUpload(Upload& upload);
  absl::StatusOr<bool> ReceiveMore();
  absl::Status Malformed() const;

  const ClientOptions& options_;
  const std::unique_ptr<net::pool::Transport> transport_;
  ReplyParser parser_;
  const Message& reply_ = parser_.message;
  Http1 http_;
  bool sending_ = false;
  Instant sent_at_;
  bool answered_ = false;
  bool closed_ = false;
  bool reusable_ = false;
};

}  // namespace weft::http::internal

#endif  // WEFT_NET_HTTP_INTERNAL_CLIENT_HTTP1_CLIENT_H_
