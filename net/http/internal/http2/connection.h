// One end of an HTTP/2 connection. nghttp2 makes and parses the frames; one fiber feeds it, another
// writes what it gives, and a timer watches the peer.
//
// Threads: the loop on which Run is called. Between two calls it may move to another.

#ifndef WEFT_NET_HTTP_INTERNAL_HTTP2_CONNECTION_H_
#define WEFT_NET_HTTP_INTERNAL_HTTP2_CONNECTION_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "weft/coro/fiber.h"
#include "weft/coro/scope.h"
#include "weft/coro/stream.h"
#include "weft/coro/support/condition.h"
#include "weft/loop/instant.h"
#include "weft/loop/timer.h"
#include "weft/net/http/headers.h"
#include "weft/net/http/internal/http2/block_cache.h"
#include "weft/net/http/internal/http2/stream.h"
#include "weft/net/input_buffer.h"
#include "weft/queue/list.h"

struct nghttp2_session;

namespace weft::http::internal {

struct Http2Settings {
  bool server = false;
  uint32_t max_streams = 0;  // That the peer may open.
  uint32_t max_header_size = 0;
  // Each stream's window to begin with.
  int32_t window = 65'535;
  // For the peer's SETTINGS, and for each header block once it has begun.
  absl::Duration header_timeout = absl::InfiniteDuration();
  // With no streams for this long, the connection drains.
  absl::Duration idle_timeout = absl::InfiniteDuration();
  // For the socket to take each 256 KiB.
  absl::Duration write_timeout = absl::InfiniteDuration();
  // When streams have waited this long on a silent peer, it is sent a PING. The first after its
  // last headers or data may come sooner, since gRPC's servers forgive that one.
  absl::Duration first_ping = absl::InfiniteDuration();
  absl::Duration ping_interval = absl::InfiniteDuration();
  absl::Duration ping_timeout = absl::InfiniteDuration();
};

class Http2Session {
 public:
  Http2Session(const Http2Session&) = delete;

  // Reads and writes until the connection is over. If it `may_pause`, it also returns once there
  // has been nothing to do for a second. Cancelling ends the connection.
  void Run(bool may_pause);
  // Takes no more streams, and ends the connection once those that it has are over. It loses none
  // that a client has sent.
  void Drain();

  // Queues a head, and with that a request opens its stream. Unless it is the `last`, a body
  // follows. `first` are the pseudo-headers, and any others that need no check; empty names are
  // skipped.
  void SendRequest(Http2Stream& stream, absl::Span<const Header> first, const Headers& headers,
                   bool last);
  void SendReply(Http2Stream& stream, absl::Span<const Header> first, const Headers& headers,
                 bool last);
  void SendInterim(Http2Stream& stream, int status, const Headers& headers);
  // Returns once what has been queued so far has left the process, as far as flow control lets it.
  absl::Status Flush();

  // Why the connection is over, or OK.
  const absl::Status& failure() const { return failure_; }
  // Whether a client may begin a stream on it, now or later, and whether it may now.
  bool TakesRequests() const;
  bool HasRoom() const { return TakesRequests() && stream_count_ < peer_max_streams_; }
  size_t stream_count() const { return stream_count_; }
  // After a pause: whether Run has input already, which came just as it stopped.
  bool has_input() const { return !input_.bytes().empty(); }
  // Whether the peer's SETTINGS have come.
  bool greeted() const { return greeted_; }
  // A count that grows with every read.
  uint64_t receipts() const { return receipts_; }

 protected:
  // `unread` has been read from `socket`, which outlives this.
  Http2Session(Stream& socket, const Http2Settings& settings, std::string_view unread = {});
  virtual ~Http2Session();

  // Ends the connection at once, and closes every stream with `why`.
  void Fail(absl::Status why);
  // The same for want of memory, or if nghttp2's `result` is an error.
  void Check(int result);
  // For work that outlasts its stream: the connection is not idle while it goes on.
  void Hold() { ++holds_; }
  void Release();
  size_t holds() const { return holds_; }
  // When the connection was last read.
  Instant now() const { return last_receipt_; }
  Instant idle_until() const { return idle_since_ + settings_.idle_timeout; }

  Stream& socket_;
  const Http2Settings settings_;

 private:
  friend class Http2Stream;
  struct Callbacks;

  // Neither of these may wait. The first gives a stream for a request, or null to refuse it.
  virtual Http2Stream* Accept() { return nullptr; }
  // Is told when `greeted`, `HasRoom` or `TakesRequests` may have changed.
  virtual void OnChange() {}

  // For streams.
  void Credit(Http2Stream& stream, size_t size);
  void Widen(Http2Stream& stream, uint64_t wanted);
  void Resume(Http2Stream& stream);
  void Reset(Http2Stream& stream, Http2Error error);

  // The frames, in http2_frames.cc.
  void Attach(Http2Stream& stream, int32_t id);
  void Detach(Http2Stream& stream, absl::Status why);
  void EndHead();
  void Parse();
  void Produce();
  bool IsOver() const;
  void SendPing(bool marks_drain);
  void SendGoAway(bool last);
  // Ends the connection for the peer's fault, and tells it so.
  void Terminate(Http2Error error, std::string_view why);
  bool Charge();
  void Earn(int frames);

  // The socket and the clock, in http2_session.cc.
  static const absl::Status& Closed();
  void ReadFrames();
  void WriteFrames();
  absl::Status WriteOutput();
  void WakeWriter() {
    has_output_ = true;
    work_.NotifyAll();
  }
  void GiveUpIn(absl::Duration time, absl::Status why);
  void WatchBy(Instant time);
  void WatchSoon(Instant from);
  void Watch();
  void FreePing() {
    if (!std::exchange(ping_is_free_, true)) WatchSoon(now());
  }
  Instant PingDue() const;
  void JudgePing(Instant time);

  BlockCache memory_;
  nghttp2_session* engine_ = nullptr;
  absl::Status failure_;
  Loop* loop_ = nullptr;  // These two are set during Run.
  Scope* scope_ = nullptr;
  bool may_pause_ = false;
  bool pausing_ = false;

  List<Http2Stream> streams_;
  size_t stream_count_ = 0;
  size_t holds_ = 0;
  uint32_t peer_max_streams_ = 0;
  int32_t last_reset_ = 0;            // The highest stream that this end has reset.
  Http2Stream* receiving_ = nullptr;  // Whose header block is arriving.
  Http2Stream* sending_ = nullptr;    // Whose DATA frame is being made.
  int64_t spare_window_;              // What streams' windows may still grow by, together.
  // How many more frames that do no work the peer may send. Work, and time, add to it.
  double allowance_;
  Instant allowance_time_ = Now();

  net::InputBuffer input_;
  uint64_t receipts_ = 0;
  bool greeted_ = false;
  bool input_ended_ = false;

  std::string output_;
  bool has_output_ = true;  // nghttp2 may have frames to give.
  bool writing_ = false;
  uint64_t written_ = 0;
  uint64_t flushes_ = 0;
  support::Condition work_;
  support::Condition flushed_;

  Timer timer_;
  Instant last_receipt_ = Now();
  Instant idle_since_ = last_receipt_;
  Instant awaited_since_ = Instant::Never();  // The first stream that was begun since that receipt.
  Instant head_due_;
  bool draining_ = false;
  bool refusing_ = false;                 // The last GOAWAY has been queued.
  Instant last_call_ = Instant::Never();  // For a drain's second GOAWAY.
  Instant give_up_at_ = Instant::Never();
  absl::Status give_up_reason_;
  bool ping_is_free_ = true;
  Instant ping_expiry_ = Instant::Never();
  uint64_t delivered_at_ping_ = 0;
};

}  // namespace weft::http::internal

#endif  // WEFT_NET_HTTP_INTERNAL_HTTP2_CONNECTION_H_
