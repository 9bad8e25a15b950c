#include "weft/net/http/internal/http2/keep_alive.h"

#include <algorithm>

#include "absl/time/time.h"

namespace weft::http::internal {

void KeepAlive::OnInput(Instant now) {
  last_input_ = now;
  awaited_since_ = Instant::Never();
  ping_ = Ping::kNone;
}

void KeepAlive::OnRequest(Instant now) { awaited_since_ = std::min(awaited_since_, now); }

void KeepAlive::OnBatchBegun() {
  if (ping_ == Ping::kQueued) ping_ = Ping::kInBatch;
}

void KeepAlive::OnPingWritten(Instant now) {
  ping_ = Ping::kWritten;
  expiry_ = now + settings_.timeout;
}

Instant KeepAlive::Due(bool has_streams) const {
  if (ping_ != Ping::kNone) return expiry_;
  const bool awaits_reply = awaited_since_ != Instant::Never();
  if (!awaits_reply && !has_streams) return Instant::Never();
  const Instant since = awaits_reply ? awaited_since_ : last_input_;
  return since + (may_ping_early_ ? settings_.first_ping : settings_.interval);
}

KeepAlive::Verdict KeepAlive::Judge(Instant now, uint64_t delivered, bool has_undelivered) {
  // On a slow link the PING waits behind data, so a peer that is taking that data gets more time.
  const bool takes_data = has_undelivered && static_cast<int64_t>(delivered - delivered_) >= 1024;
  delivered_ = delivered;
  expiry_ = now + settings_.timeout;
  if (ping_ != Ping::kNone) return takes_data ? Verdict::kWait : Verdict::kGone;
  ping_ = Ping::kQueued;
  may_ping_early_ = false;
  return Verdict::kSendPing;
}

bool KeepAlive::CannotTest(Instant now) const {
  return !may_ping_early_ && ping_ == Ping::kNone && awaited_since_ != Instant::Never() &&
         now >= awaited_since_ + absl::Seconds(1);
}

}  // namespace weft::http::internal
