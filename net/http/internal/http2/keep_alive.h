// Decides when an HTTP/2 connection sends a PING, and when its silent peer counts as gone. It does
// no I/O and reads no clock.

#ifndef WEFT_NET_HTTP_INTERNAL_HTTP2_KEEP_ALIVE_H_
#define WEFT_NET_HTTP_INTERNAL_HTTP2_KEEP_ALIVE_H_

#include <cstdint>

#include "weft/loop/instant.h"
#include "weft/net/http/internal/http2/settings.h"

namespace weft::http::internal {

class KeepAlive {
 public:
  enum class Verdict : uint8_t { kSendPing, kWait, kGone };

  // `settings` outlive it.
  explicit KeepAlive(const KeepAliveSettings& settings) : settings_(settings) {}

  // Any bytes from the peer are as good as an answer.
  void OnInput(Instant now);
  // Headers or data have come.
  void OnMessage() { may_ping_early_ = true; }
  // This end has begun a stream.
  void OnRequest(Instant now);
  // The peer's time for an answer runs from when the PING has left, so that the peer is not blamed
  // for the time in which this loop was held.
  void OnBatchBegun();
  bool ping_is_in_batch() const { return ping_ == Ping::kInBatch; }
  void OnPingWritten(Instant now);

  // When Judge should next be called.
  Instant Due(bool has_streams) const;
  // Of the bytes written to the socket, the peer has acknowledged `delivered`.
  Verdict Judge(Instant now, uint64_t delivered, bool has_undelivered);
  // Whether the peer has left a request unanswered for a while, and may not be sent a PING yet.
  bool CannotTest(Instant now) const;

 private:
  enum class Ping : uint8_t { kNone, kQueued, kInBatch, kWritten };

  const KeepAliveSettings& settings_;
  Instant last_input_;
  Instant awaited_since_ = Instant::Never();  // The first request since that input.
  Instant expiry_;
  uint64_t delivered_ = 0;  // When the peer was last judged.
  Ping ping_ = Ping::kNone;
  bool may_ping_early_ = true;
};

}  // namespace weft::http::internal

#endif  // WEFT_NET_HTTP_INTERNAL_HTTP2_KEEP_ALIVE_H_
