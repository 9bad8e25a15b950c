#include "weft/net/grpc/internal/balancer.h"

#include <algorithm>
#include <cerrno>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "weft/coro/cancel.h"
#include "weft/coro/fiber.h"
#include "weft/coro/runtime.h"
#include "weft/coro/status.h"

namespace weft::grpc::internal {
namespace {

constexpr absl::Duration kFirstBackoff = absl::Milliseconds(100);
// How long the addresses are trusted while all is well, and once a connection has failed or ended.
constexpr absl::Duration kFresh = absl::Seconds(30);
constexpr absl::Duration kFreshInDoubt = absl::Seconds(1);

}  // namespace

http::internal::Http2Client* Balancer::FindRoom(Backend& backend) {
  for (const auto& connection : backend.connections) {
    if (connection->HasRoom()) return connection.get();
  }
  if (std::erase_if(backend.connections, [](const auto& each) { return !each->TakesRequests(); }) >
      0)
    DoubtAddresses();
  return nullptr;
}

absl::StatusOr<http::internal::Http2Client*> Balancer::Pick(bool wait_for_ready) {
  // Each address gets one chance, or with several that are slow to fail, one would always be
  // trying.
  for (const uint64_t failures_before = failures_;;) {
    WEFT_RETURN_IF_ERROR(BeginWait());
    const Instant now = Now();
    if (!resolving_ && now >= resolve_at_) Start("gRPC look-up", resolving_, [this] { Resolve(); });
    bool hopeful = resolving_ && last_resolve_failure_ <= failures_before;
    Instant next_attempt = resolving_ ? Instant::Never() : resolve_at_;
    for (size_t tried = 0; tried < backends_.size(); ++tried) {
      const std::shared_ptr<Backend>& backend = backends_[next_++ % backends_.size()];
      if (http::internal::Http2Client* const found = FindRoom(*backend)) return found;
      // A server that takes no streams at all would only be sent more connections.
      const bool wants_more = std::ranges::all_of(
          backend->connections, [](const auto& each) { return each->stream_count() > 0; });
      if (wants_more && !backend->connecting && now >= backend->retry_at)
        Start("gRPC connect", backend->connecting, [this, backend] { Connect(*backend); });
      hopeful = hopeful || (backend->connecting && backend->last_failure <= failures_before) ||
                !backend->connections.empty();
      if (wants_more && !backend->connecting)
        next_attempt = std::min(next_attempt, backend->retry_at);
    }
    if (!hopeful && !wait_for_ready) return last_failure_;
    // Never at once, in case there was no memory for a daemon.
    const Timeout timeout(std::max(next_attempt, now + absl::Milliseconds(1)));
    changed_.Wait("a gRPC server").IgnoreError();
  }
}

void Balancer::Start(std::string_view name, bool& busy, absl::AnyInvocable<void()> work) {
  const absl::Status spawned = Runtime::Current().SpawnDaemon(
      name, [self = shared_from_this(), &busy, work = std::move(work)]() mutable {
        const absl::Cleanup end = [&] {
          busy = false;
          self->changed_.NotifyAll();
        };
        const CancelOn block(self->target_->closer);
        work();
      });
  busy = spawned.ok();
  if (!busy) last_failure_ = spawned;
}

Instant Balancer::BackOff(absl::Duration& backoff, const absl::Status& why) {
  if (!BeginWait().ok()) {
    // This says nothing of the server. The pause keeps a call that waits for one from spinning.
    last_failure_ = FromDependency(absl::UnavailableError("the Runtime is ending"));
    const Shield shield;
    Sleep(absl::Milliseconds(1)).IgnoreError();
    return Instant::Past();
  }
  last_failure_ = WithErrno(absl::UnavailableError(why.message()),
                            ErrnoOf(why) != 0 ? ErrnoOf(why) : EHOSTUNREACH);
  backoff = std::min(std::max(2 * backoff, kFirstBackoff), target_->options.max_backoff);
  return Now() + backoff / 2 +
         backoff * static_cast<int64_t>(CurrentLoop().host().Random() % 512) / 1024;
}

void Balancer::DoubtAddresses() {
  if (resolve_backoff_ == absl::ZeroDuration())
    resolve_at_ = std::min(resolve_at_, resolved_at_ + kFreshInDoubt);
}

// If any name fails, the old addresses stay.
void Balancer::Resolve() {
  std::vector<SocketAddress> addresses;
  const absl::Status status = target_->Resolve(addresses);
  resolved_at_ = Now();
  resolve_at_ = status.ok() ? resolved_at_ + kFresh : BackOff(resolve_backoff_, status);
  if (status.ok()) {
    resolve_backoff_ = absl::ZeroDuration();
  } else {
    last_resolve_failure_ = ++failures_;
  }
  if (addresses.empty()) return;
  if (backends_.empty())
    next_ = CurrentLoop().host().Random() %
            addresses.size();  // So that clients do not all begin with one.
  for (const auto& backend : backends_) {
    backend->removed =
        status.ok() && std::ranges::find(addresses, backend->address) == addresses.end();
    for (const auto& connection : backend->connections) {
      if (backend->removed) connection->Drain();
    }
  }
  std::erase_if(backends_, [](const auto& backend) { return backend->removed; });
  for (const SocketAddress& address : addresses) {
    if (std::ranges::none_of(backends_,
                             [&](const auto& backend) { return backend->address == address; }))
      backends_.push_back(std::make_shared<Backend>(Backend{.address = address}));
  }
}

void Balancer::Connect(Backend& backend) {
  auto connection = target_->Connect(backend.address,
                                     [self = shared_from_this()] { self->changed_.NotifyAll(); });
  if (connection.ok() && !(*connection)->TakesRequests())
    connection = FromDependency(absl::UnavailableError("the server is closing its connections"));
  if (!connection.ok()) {
    backend.retry_at = BackOff(backend.backoff, connection.status());
    backend.last_failure = ++failures_;
    return DoubtAddresses();
  }
  backend.backoff = absl::ZeroDuration();
  if (backend.removed) {
    (*connection)->Drain();
  } else {
    backend.connections.push_back(*std::move(connection));
  }
}

}  // namespace weft::grpc::internal
