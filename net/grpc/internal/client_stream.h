// One call of a client, on an HTTP/2 stream.
//
// Threads: the caller's loop. While Exchange runs, Duplex's calls may come from any.

#ifndef WEFT_NET_GRPC_INTERNAL_CLIENT_STREAM_H_
#define WEFT_NET_GRPC_INTERNAL_CLIENT_STREAM_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "weft/coro/scope.h"
#include "weft/coro/support/condition.h"
#include "weft/coro/support/home_loop.h"
#include "weft/coro/support/turn.h"
#include "weft/loop/instant.h"
#include "weft/net/grpc/client_call.h"
#include "weft/net/grpc/internal/framing.h"
#include "weft/net/grpc/internal/target.h"
#include "weft/net/grpc/streams.h"
#include "weft/net/http/internal/http2/client.h"
#include "weft/net/pool/place.h"
#include "weft/net/pool/pool.h"

namespace weft::grpc::internal {

class ClientStream;

// The stream of one attempt at a call.
class Attempt final : public http::internal::Http2Request {
 public:
  explicit Attempt(ClientStream& call) : call_(call) {}

  // Whether the call still has all that it has written.
  bool can_be_sent_again = true;
  // Whether the pool has already allowed the attempt that follows this one.
  bool resend_granted = false;

  bool WillBeSentAgain() const { return !open() && unprocessed() && can_be_sent_again; }

 private:
  void OnClose() override;
  // The server wants no more, whether or not it says so.
  void OnEnd() override {
    if (!finished()) Reset(http::internal::Http2Error::kNone);
  }

  ClientStream& call_;
};

class ClientStream final : private Duplex {
 public:
  // All of these outlive it.
  ClientStream(const Target& target, net::pool::Pool& pool, std::string_view method,
               const CallOptions& options);

  // The whole call. Without a `request`, `body` writes them, and without a `reply` it reads them.
  absl::Status Exchange(const Message* request, Message* reply,
                        absl::FunctionRef<absl::Status(Duplex&)> body);

 private:
  friend class Attempt;

  absl::StatusOr<bool> Read(Message& message) override;
  bool was_compressed() const override { return reader_.was_compressed(); }
  absl::Status Write(const Message& message, const WriteOptions& options) override;
  absl::Status CloseWrite() override;

  absl::Status RunBody(absl::FunctionRef<absl::Status(Duplex&)> body);
  // Opens a stream, and gives it what the call has written so far.
  absl::Status Open();
  bool IsRefused() const { return !outcome_ && attempt_->WillBeSentAgain(); }
  // If the server has refused the stream unprocessed: returns once another is open, or the call has
  // its outcome. It fails only if the caller is cancelled.
  absl::Status ReopenIfRefused();
  // For the one fiber that has set `reopening_`.
  absl::Status Reopen();
  // While the caller's function runs: reacts to a stream that has closed, since that function may
  // be waiting for something else.
  void WatchOverBody();
  // Calls `wait`, which waits within the attempt, and keeps the attempt from being replaced
  // meanwhile.
  absl::Status WaitInAttempt(absl::FunctionRef<absl::Status()> wait);
  void Remember(std::string_view bytes);
  absl::Status Send(std::string_view bytes);
  absl::Status CancelForWrite(absl::Status why);
  absl::Status WriteAfterEnd();
  // The status with which the server has ended the call, if that is a failure.
  absl::Status ServersFailure() const;
  const http::Headers& StatusFields() const;
  absl::Status AwaitHead();
  absl::StatusOr<bool> Next(Message* message);
  absl::Status ReadOnly(Message& reply);
  absl::Status AwaitStatus();
  absl::Status Conclude(absl::Status status);
  absl::Status StatusAtEnd();
  absl::Status StatusOfLoss(const absl::Status& why) const;

  const Target& target_;
  net::pool::Pool& pool_;
  net::pool::Place place_;
  const std::string_view method_;
  const CallOptions& options_;
  const bool compress_;
  const Instant deadline_ = Deadline();
  http::Headers metadata_;  // Encoded.
  std::optional<Attempt> attempt_;
  Scope* body_scope_ = nullptr;  // While the caller's function runs.
  bool cancelled_body_ = false;  // The call ended before its requests had.
  bool write_was_cancelled_ = false;
  bool reopening_ = false;
  int waiting_in_attempt_ = 0;
  support::Condition reopening_changed_;  // Either of those two has, or the call has its outcome.
  bool reads_stream_ = false;
  int64_t dropped_writes_ = 0;
  Instant idle_since_;  // The first dropped write, or the last read if that was later.
  bool has_read_ = false;
  bool writes_closed_ = false;
  std::string written_;  // A stream's requests, until the server is known to have begun the call.
  bool head_checked_ = false;
  bool read_failed_ = false;       // The caller's last one.
  bool stopped_by_write_ = false;  // A write found the call ended, and the caller returned that.
  std::optional<absl::Status> outcome_;
  support::HomeLoop home_;
  support::Turn read_turn_;
  support::Turn write_turn_;
  MessageReader reader_;
  OutgoingMessage only_request_;
};

}  // namespace weft::grpc::internal

#endif  // WEFT_NET_GRPC_INTERNAL_CLIENT_STREAM_H_
