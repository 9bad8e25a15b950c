// One end of an HTTP/2 connection: its state, its streams, and the two fibers that drive it. One
// feeds the engine, another writes what the engine makes, and a timer watches the peer. The rules
// for keep-alive, abuse and memory are each in a class of their own.
//
//   kGreeting -> kOpen -> kDraining -> kClosing -> kEnding -> kClosed
//
// The state only moves to the right, and may skip.
//
// Threads: the loop on which Run is called. Between two calls it may move to another.

#ifndef WEFT_NET_HTTP_INTERNAL_HTTP2_CONNECTION_H_
#define WEFT_NET_HTTP_INTERNAL_HTTP2_CONNECTION_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "weft/coro/idle.h"
#include "weft/coro/scope.h"
#include "weft/coro/stream.h"
#include "weft/loop/instant.h"
#include "weft/loop/timer.h"
#include "weft/net/http/headers.h"
#include "weft/net/http/internal/http2/abuse_guard.h"
#include "weft/net/http/internal/http2/engine.h"
#include "weft/net/http/internal/http2/head_reader.h"
#include "weft/net/http/internal/http2/holdings.h"
#include "weft/net/http/internal/http2/keep_alive.h"
#include "weft/net/http/internal/http2/outbox.h"
#include "weft/net/http/internal/http2/settings.h"
#include "weft/net/http/internal/http2/stream.h"
#include "weft/net/input_buffer.h"
#include "weft/queue/list.h"

namespace weft::http::internal {

class Http2Connection : private Http2Engine::Listener {
 public:
  enum class State : uint8_t {
    kGreeting,  // The peer's SETTINGS have yet to come.
    kOpen,
    kDraining,  // A server has announced a GOAWAY, and takes the requests that are on their way.
    kClosing,   // No new stream is taken. Those that are open may take as long as they need.
    kEnding,    // Reading or writing is over, and the other has a moment to finish.
    kClosed,
  };

  Http2Connection(const Http2Connection&) = delete;

  // Reads and writes until the connection is closed. If it `may_pause`, it also returns once there
  // has been nothing to do for a second. Cancelling closes the connection.
  void Run(bool may_pause);
  // Takes no more streams, and closes the connection once those that it has are over. It loses none
  // that a client has sent.
  void Drain();
  // Closes the connection at once, and every stream with `why`.
  void Close(absl::Status why);

  // Queues a head, and with that a request opens its stream. The arguments are as the engine's.
  // Unless the state is kOpen, a request's stream is closed at once, as refused.
  void SendRequest(Http2Stream& stream, absl::Span<const Header> first, const Headers& headers,
                   bool last);
  void SendReply(Http2Stream& stream, absl::Span<const Header> first, const Headers& headers,
                 bool last);
  void SendInterim(Http2Stream& stream, int status, const Headers& headers);
  // As Outbox::Flush.
  absl::Status Flush() { return outbox_.Flush(); }

  State state() const { return state_; }
  // Why the connection has closed, or is about to.
  const absl::Status& reason() const { return reason_; }
  uint32_t peer_max_streams() const { return engine_.peer_max_streams(); }
  std::optional<uint32_t> peer_max_header_size() const { return peer_max_header_size_; }
  // A count that grows with every read.
  uint64_t receipts() const { return receipts_; }
  // How many of the bytes that were written the peer has acknowledged. It makes a system call.
  uint64_t Delivered() const { return outbox_.written() - socket_.Undelivered(); }

 protected:
  // `unread` has been read from `socket`, which outlives this.
  Http2Connection(Stream& socket, const Http2Settings& settings, std::string_view unread,
                  std::shared_ptr<net::internal::MemoryAccount> account);
  virtual ~Http2Connection() = default;

  // As Drain, but it refuses the requests that are on their way, and so needs no round trip.
  void StopAccepting(Http2Error error = Http2Error::kNone, std::string_view detail = {});
  // For work that outlasts its stream: the connection is not idle while it goes on.
  void Hold() { ++holds_; }
  void Release();
  // Has Run, if it may pause, do so as soon as the connection is idle.
  void PauseWhenIdle() {
    if (running_ != nullptr) running_->pause_after = absl::ZeroDuration();
  }

  Instant last_receipt() const { return last_receipt_; }
  Instant idle_until() const { return idle_since_ + settings_.idle_timeout; }
  // After a pause: whether Run has work already, which came just as it stopped.
  bool has_work() const { return !input_.bytes().empty() || outbox_.has_work(); }

  Stream& socket_;
  const Http2Settings settings_;
  Holdings holdings_;
  List<Http2Stream> streams_;  // The oldest first.

 private:
  friend class Http2Stream;

  // Hooks for the server and the client. None may wait, except AfterInput.

  // Gives a stream for a request.
  virtual Http2Stream* NewStream() { return nullptr; }
  // The state has changed, or the peer's limit on streams may have.
  virtual void OnChange() {}
  // The peer has answered a request, or said that it will.
  virtual void OnRequestTaken() {}
  // This end has stopped the peer or one of its streams, for the reason given.
  virtual void OnPeerFault(const absl::Status& /*why*/) {}
  virtual void OnWindowGrown() {}
  // The fibers that were waiting for what was last read have had their turn.
  virtual void AfterInput() {}

  // The state, the fibers and the clock, in connection.cc.
  void MoveTo(State state);
  // Moves to kEnding, and closes the connection after `time` at the latest.
  void EndWithin(absl::Duration time, absl::Status why);
  // Ends the connection for a fault after which the peer's frames cannot be understood.
  void Terminate(Http2Error error, std::string_view why);
  void ReadFrames();
  // Each of these returns whether the reader should go on.
  bool ParseInput();
  bool FillInput();
  void WriteFrames();
  Instant NextDeadline() const;
  // When Run may return so that the connection can park, or Instant::Never() while it has work.
  Instant PauseTime() const;
  Instant IdleDeadline() const;
  void SetTimer();
  void OnTimer();
  void MeetDeadlines(Instant now);
  void CheckOnPeer(Instant now);

  // The streams and their frames, in connection_frames.cc.
  void Attach(Http2Stream& stream, int32_t id, Instant now);
  void Detach(Http2Stream& stream, absl::Status why);
  void DetachAll(const absl::Status& why);
  void Reset(Http2Stream& stream, Http2Error error, absl::Status why);
  void ResetMalformed(Http2Stream& stream, std::string_view why);
  void EndHead();
  void EndMessage(Http2Stream& stream);

  void OnFrame() final { abuse_guard_.OnFrame(); }
  Http2Stream* OnNewStream(int32_t id) final;
  void OnHeadBegin(Http2Stream& stream) final;
  bool OnField(std::string_view name, std::string_view value) final;
  void OnHeadEnd(Http2Stream& stream, bool ends_stream) final;
  void OnData(Http2Stream& stream, std::string_view bytes) final;
  void OnDataEnd(Http2Stream& stream, size_t size, size_t padding, bool ends_stream) final;
  void OnReset(Http2Stream& stream, Http2Error error) final;
  void OnStreamClosed(Http2Stream& stream, Http2Error error) final;
  void OnSettings() final;
  void OnPingAnswer(uint8_t mark) final;
  void OnGoAway(Http2Error error, std::string_view detail, bool took_any) final;
  Http2Engine::BodyPiece NextPiece(Http2Stream& stream, size_t room) final;
  void MovePiece(Http2Stream& stream, size_t size, std::string& to) final;
  void OnSent(Http2Stream* stream, size_t size, bool ends_stream) final;
  void OnGoAwaySent(Http2Error error, std::string_view detail) final;

  // What lasts for one call of Run.
  struct Running {
    Running(Loop& its_loop, Scope& its_scope, bool pauses)
        : loop(its_loop), scope(its_scope), may_pause(pauses) {}

    Loop& loop;
    Scope& scope;
    bool may_pause;
    Timer timer;
    int turns_overdue = 0;
    absl::Duration pause_after = kIdleAfter;
    Instant earliest_pause = Instant::Past();
  };

  State state_ = State::kGreeting;
  Instant state_deadline_;  // For leaving kGreeting, kDraining or kEnding.
  absl::Status reason_;
  Running* running_ = nullptr;

  net::InputBuffer input_;
  Outbox outbox_;
  Http2Engine engine_;
  HeadReader head_reader_;
  KeepAlive keep_alive_;
  AbuseGuard abuse_guard_;

  std::optional<uint32_t> peer_max_header_size_;
  Http2Stream* receiving_ = nullptr;  // Whose header block is arriving.
  Instant head_began_;
  size_t stream_count_ = 0;
  size_t holds_ = 0;  // The streams, and the calls of Hold.
  uint64_t receipts_ = 0;
  Instant last_receipt_;
  Instant idle_since_;
};

}  // namespace weft::http::internal

#endif  // WEFT_NET_HTTP_INTERNAL_HTTP2_CONNECTION_H_
