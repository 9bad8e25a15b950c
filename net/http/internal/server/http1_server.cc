#include "weft/net/http/internal/server/http1_server.h"

#include <vector>

#include "absl/cleanup/cleanup.h"
#include "weft/coro/cancel.h"
#include "weft/coro/descriptor_stream.h"
#include "weft/coro/status.h"
#include "weft/net/http/error.h"
#include "weft/net/http/internal/server/departure.h"
#include "weft/net/http/internal/server/http2_server.h"
#include "weft/net/http/internal/server/pipeline.h"
#include "weft/net/linger.h"
#include "weft/net/park.h"

namespace weft::http::internal {
namespace {

// For a client that is still sending to get to its reply.
constexpr absl::Duration kLingerTime = absl::Seconds(2);

}  // namespace

Http1Server::Http1Server(Stream& stream, const ServerOptions& options, const SocketAddress& peer)
    : options_(options),
      peer_(peer),
      parser_(options.limits.max_header_size),
      http_(stream, parser_, limits) {
  incoming_ = &request_;
  limits = options.limits;
}

absl::Status Http1Server::Serve(Handler handler, bool may_park, bool is_http2) {
  may_park_ = may_park;
  if (is_http2) return SwitchToHttp2(handler);
  Spreader* const servers_spreader = may_park ? net::internal::CurrentSpreader() : nullptr;
  for (bool first = true; ReadHead(); first = false) {
    if (request_.refusal && first && options_.http2 && wire_.input().starts_with("PRI * HTTP/2"))
      return SwitchToHttp2(handler);
    if (std::exchange(activity_at_arrival_, wire_.activity()) != wire_.activity()) {
      arrival = loop_.Now();
      if (ClientHasGone(first)) return absl::OkStatus();
    }
    state_ = {.owes_continue = request_.expects_continue};
    http_.Reset();
    dismissed = false;
    spreader = servers_spreader;
    if (spreader != nullptr && request_.headers.Get("Upgrade")) spreader = nullptr;
    Pipeline::Answer(*this, handler, options_);
    if (aborted || !state_.whole) {
      wire_.Flush().IgnoreError();  // Earlier replies may be waiting.
      wire_.stream().Abort();
      return CheckCancelled();
    }
    if (!state_.keep_alive || !SkipBody())
      return Close(!request_.done || state_.upgraded || request_.keep_alive);
    limits = options_.limits;
    parser_.Reset();
  }
  return parking_.ok() ? Close(false) : parking_;
}

// Not inline: a larger frame beneath its handler would cost each WebSocket another page.
[[gnu::noinline]] absl::Status Http1Server::SwitchToHttp2(Handler handler) {
  return ServeHttp2(wire_.stream(), wire_.input(), handler, options_, peer_, may_park_);
}

// Asking takes a system call, so it is done only if the request may have waited: in the listener's
// backlog, or for a late loop.
bool Http1Server::ClientHasGone(bool first) {
  return ((first && net::MayHaveWaited()) || LoopIsLate(arrival)) &&
         wire_.stream().StateOfPeer() == PeerState::kGone;
}

// Returns false if there is nothing more to answer. Otherwise the head is done or refused.
bool Http1Server::ReadHead() {
  if (!BeginWait().ok() || !AwaitRequest()) return false;
  if (http_.ParseHead()) return true;
  if (!wire_.Flush().ok()) return false;
  const Timeout timeout(limits.header_timeout);
  do {
    const absl::StatusOr<bool> more = wire_.Fill();
    if (more.value_or(false)) continue;
    if (!more.ok() && !timeout.expired()) return false;
    Refuse(more.ok() ? 400 : 408,
           more.ok() ? "the header is incomplete" : "the header took too long");
  } while (!http_.ParseHead());
  return true;
}

// Some clients follow a body with a blank line, which does not begin a request.
bool Http1Server::RequestHasBegun() {
  while (wire_.input().starts_with("\r\n")) wire_.Consume(2);
  return !wire_.input().empty() && wire_.input() != "\r";
}

bool Http1Server::AwaitRequest() {
  if (RequestHasBegun()) return true;
  if (!wire_.Flush().ok()) return false;
  if (may_park_ && wire_.input().empty()) {
    const absl::StatusOr<bool> more = wire_.FillOrPark(limits.idle_timeout);
    if (!more.ok() && net::IsParking(more.status())) parking_ = more.status();
    if (!more.value_or(false) || RequestHasBegun()) return more.value_or(false);
  }
  const Timeout timeout(limits.idle_timeout);
  while (wire_.FillUnlessDrained().value_or(false)) {
    if (RequestHasBegun()) return true;
  }
  return false;
}

// Whether the server can skip the unread body cheaply, and so keep the connection.
bool Http1Server::CanSkipBody() const {
  constexpr uint64_t kMaxSkip = 64 << 10;
  if (request_.refusal) return false;
  return request_.done || (!state_.owes_continue && request_.content_length &&
                           *request_.content_length - http_.body_read() < kMaxSkip);
}

bool Http1Server::SkipBody() {
  if (request_.done) return !request_.refusal;
  if (!wire_.Flush().ok()) return false;
  const Timeout timeout(limits.body_timeout);
  std::vector<char> buffer(4096);
  while (http_.ReadBody(buffer, [this] { return wire_.Fill(); }).value_or(0) > 0) {
  }
  return request_.done && !request_.refusal;
}

absl::Status Http1Server::Close(bool client_may_be_sending) {
  if (!wire_.Flush().ok()) {
    wire_.stream().Abort();
    return CheckCancelled();
  }
  const bool patient = client_may_be_sending || request_.refusal || !wire_.input().empty();
  // A client that asked to close sends no more, so closing cannot cause a reset. A layer such as
  // TLS may still have something to say.
  const bool bare = dynamic_cast<DescriptorStream*>(&wire_.stream()) != nullptr;
  if (bare && !patient && request_.done) return absl::OkStatus();
  net::Linger(wire_.stream(), patient ? kLingerTime : absl::ZeroDuration());
  return absl::OkStatus();
}

absl::StatusOr<size_t> Http1Server::Read(std::span<char> buffer) {
  WEFT_ASSIGN_OR_RETURN(const size_t size,
                        http_.ReadBody(buffer, [this] { return ReceiveBody(); }));
  if (request_.refusal) return Error(request_.refusal->status, request_.refusal->reason);
  return size;
}

absl::StatusOr<bool> Http1Server::ReceiveBody() {
  InviteBody();
  if (!wire_.FlushSoon(*scope_)) WEFT_RETURN_IF_ERROR(wire_.Flush());
  const auto more = state_.body_timeout.Run(limits.body_timeout, http_.body_read(),
                                            [this] { return wire_.Fill(); });
  if (!more) {
    Refuse(408, "the body took too long");
    return true;
  }
  if (!more->ok() && BeginWait().ok()) Abort();
  return *more;
}

void Http1Server::InviteBody() {
  if (std::exchange(state_.owes_continue, false)) wire_.output() += "HTTP/1.1 100 Continue\r\n\r\n";
}

void Http1Server::Run(absl::FunctionRef<void()> answer) {
  WithScope([&](Scope& scope) {
    home.Enter(scope);
    scope_ = &scope;
    FlushIfHandlerWaits();
    timer_.StartAt(loop_, arrival + kPrompt, [this] { StartWatching(); });
    const absl::Cleanup stop = [this] {
      StopWatching();
      if (std::exchange(flush_deferred_, false)) loop_.Withdraw(flush_task_);
      scope_ = nullptr;
    };
    answer();
  }).IgnoreError();
}

void Http1Server::Abort() {
  aborted = true;
  home.scope().Cancel();
}

void Http1Server::StartWatching() {
  wire_.FlushSoon(*scope_);
  if (state_.whole) return;
  const absl::Status spawned = CatchExceptions([this] {
    return scope_->Spawn({.name = "client watch"}, [this, stop = watcher_.emplace()] {
      const CancelOn block(stop);
      if (AwaitDeparture(wire_) && !state_.whole) Abort();
    });
  });
  if (!spawned.ok()) timer_.Start(loop_, kPrompt, [this] { StartWatching(); });
}

void Http1Server::StopWatching() {
  timer_.Stop();
  if (watcher_) std::exchange(watcher_, std::nullopt)->Cancel();
}

}  // namespace weft::http::internal
