#include "weft/net/http/internal/server/http2_workers.h"

#include <algorithm>

#include "weft/coro/support/shift.h"

namespace weft::http::internal {

bool Http2Workers::Add(Http2Exchange& exchange) {
  Spawn(1, /*goes_first=*/true);
  if (due_ == 0) return false;
  queue_.PushBack(exchange);
  ++queued_;
  return true;
}

void Http2Workers::Remove(Http2Exchange& exchange) {
  exchange.ListNode<Http2Workers>::Unlink();
  --queued_;
  if (queued_ == 0) Retry();
}

void Http2Workers::RefuseQueued() {
  for (Http2Exchange& exchange : queue_) exchange.RefuseAsOverload();
  Retry();
}

void Http2Workers::Spawn(size_t due, bool goes_first) {
  const SpawnOptions options{
      .name = "stream", .stack_size = options_.serve.stack_size, .goes_first = goes_first};
  while (due_ < due && scope_.Spawn(options, [this] { Work(); }).ok()) ++due_;
}

bool Http2Workers::MayStartNext() const {
  if (running_ >= 2 * size_t{options_.limits.max_streams}) return false;
  return !holdings_.HasTooMuchOutput() || queue_.front()->message.refusal.has_value();
}

void Http2Workers::Work() {
  --due_;
  bool is_first = true;
  support::Shift shift;
  while (queued_ > 0) {
    if (!MayStartNext()) {
      if (due_ > 0) return;
      ++due_;
      const bool cancelled = !room_.Wait("room for another handler").ok();
      --due_;
      if (cancelled) return;  // The connection is closing, which empties the queue.
      continue;
    }
    Retry();
    // A new fiber adds two spare ones, so that their number doubles while handlers keep waiting.
    const size_t spares = is_first ? due_ + 2 : 1;
    is_first = false;
    Spawn(std::min(spares, queued_ - 1), /*goes_first=*/false);
    Http2Exchange& exchange = *queue_.front();
    // With no memory for a fiber to stand by, the client may send the request again.
    if (queued_ > 1 && due_ == 0) {
      exchange.Reset(Http2Error::kRefused);
      continue;
    }
    Remove(exchange);
    if (queued_ > 0) queue_.front()->Prefetch();
    ++running_;
    answer_(exchange);
    --running_;
    if (queued_ > 0) shift.NextJob();
  }
}

}  // namespace weft::http::internal
