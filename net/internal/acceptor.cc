#include "weft/net/internal/acceptor.h"

#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <tuple>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/time/time.h"
#include "weft/coro/io.h"
#include "weft/coro/status.h"
#include "weft/coro/waiter.h"
#include "weft/loop/address.h"
#include "weft/loop/socket.h"
#include "weft/net/internal/shard.h"

namespace weft::net::internal {
namespace {

constexpr absl::Duration kFirstPause = absl::Milliseconds(2);
constexpr absl::Duration kLongestPause = absl::Milliseconds(50);
constexpr absl::Duration kAcceptPause = absl::Milliseconds(10);
constexpr absl::Duration kBetweenCounts = absl::Milliseconds(100);
constexpr size_t kMaxReserve = 256;
constexpr int kMaxPerTurn = 512;
constexpr size_t kMaxStandingBy = 3;

// As AwaitIo, but it spends nothing from the fiber's budget: a turn of a busy loop is long, and a
// whole backlog must fit in one. `lock`, if not null, is held only while the request starts.
IoResult Await(const IoRequest& request, bool& waited,
               std::unique_lock<std::mutex>* lock = nullptr) {
  Loop& loop = CurrentLoop();
  Operation operation;
  Waiter waiter("accept");
  IoResult result = loop.TryOrStart(operation, request, [&](IoResult outcome) {
    result = outcome;
    waiter.Wake();
  });
  if (lock != nullptr) lock->unlock();
  waited = operation.pending();
  if (waited) waiter.WaitUntilWoken([&] { loop.Cancel(operation); });
  return result;
}

}  // namespace

absl::Status Acceptor::Run(Scope& scope) {
  if (listener_.calls_.closed()) return PendingCalls::ClosedError("accept");
  absl::Status status;
  {
    const PendingCalls::Call call(
        listener_.calls_);  // So that closing the listener waits for this.
    const absl::Cleanup stop = [this] {
      stand_down_.Cancel();
      const std::lock_guard lock(mutex_);
      accepting_ = false;
    };
    // A simulated loop is never held.
    const size_t loops =
        &CurrentLoop().host() == &Host::Kernel() ? scope.runtime().loop_count() : 1;
    for (size_t step = 1; step < loops && step <= kMaxStandingBy; ++step) {
      scope.Spawn({.name = "stand by", .loop = (home_ + step) % loops}, [this] { StandBy(); })
          .IgnoreError();
    }
    status = AcceptUntilCancelled();
  }
  return CheckCancelled().ok() ? status : absl::OkStatus();
}

absl::Status Acceptor::AcceptUntilCancelled() {
  for (absl::Duration pause = kFirstPause;;) {
    const bool was_full = !server_.room.TryAcquire();
    const int error = was_full && !server_.room.Acquire().ok() ? ECANCELED : AcceptOne(was_full);
    if (error == 0) {
      pause = kFirstPause;
      continue;
    }
    const auto failure = [&] {
      return ErrnoStatus(error, "accept on", listener_.address().ToString());
    };
    if (error == EBADF || error == ECANCELED || error == EINVAL || error == ENOTSOCK)
      return failure();
    // A shortage matters only once a client is waiting. Trying again at once would then spin.
    if (AwaitIo(IoRequest::Readable(listener_.descriptor())).ok() && error != ENOBUFS)
      server_.ReportShortage(CatchExceptions(failure));
    if ((error == EMFILE || error == ENFILE) && server_.options.idle_ones_make_room) {
      for (size_t loop = 0; loop < server_.runtime.loop_count(); ++loop)
        server_.shard(loop).MakeRoom();
    }
    Sleep(std::exchange(pause, std::min(pause * 2, kLongestPause))).IgnoreError();
  }
}

int Acceptor::AcceptOne(bool was_full) {
  absl::Cleanup give_room_back = [this] { server_.room.Release(); };
  if (++streak_ % kMaxPerTurn == 0) Yield();
  const Instant now = Now();
  if (TimeLeft() == absl::ZeroDuration()) return ECANCELED;
  std::unique_lock lock(mutex_);
  if (const int shortage = Shortage(now); shortage != 0) return shortage;
  lock.unlock();
  Descriptor socket;
  SocketAddress peer;
  bool waited = false;
  const int error = Await(IoRequest::Accept(listener_.descriptor(), socket, &peer), waited).error();
  if (error != 0) return error;
  if (waited) streak_ = 0;
  std::move(give_room_back).Cancel();
  return server_.Open(std::move(socket), peer, WasQueued(was_full)) ? 0 : ENOMEM;
}

int Acceptor::Shortage(Instant now) {
  if (now < server_.stalled_until.load(std::memory_order_relaxed)) return ENOBUFS;
  if (credit_ == 0 || now >= counted_at_ + kBetweenCounts) {
    // A handler that has not started may need a descriptor of its own, as a proxy's does.
    const size_t unstarted = server_.unstarted.load(std::memory_order_relaxed);
    const DescriptorUse use = listener_.descriptor().host().CountDescriptors();
    const size_t wanted = use.open + unstarted + std::min(use.limit / 8, kMaxReserve);
    counted_at_ = now;
    credit_ = use.limit > wanted ? (use.limit - wanted + 1) / 2 : 0;
    if (credit_ == 0 && server_.open() > 0) return EMFILE;
  }
  credit_ -= credit_ > 0 ? 1 : 0;
  return 0;
}

// After a pause in accepting, whatever its cause, all that the backlog then holds count.
bool Acceptor::WasQueued(bool was_full) {
  const Instant now = Now();
  if (now > std::exchange(last_accept_, now) + kAcceptPause || was_full) {
    // For a listener, this field is the length of its backlog. A Unix socket has none.
    const Result<tcp_info> info =
        GetOption<tcp_info>(listener_.descriptor(), IPPROTO_TCP, TCP_INFO);
    queued_ = 1 + (info.ok() ? info->tcpi_unacked : 0);
  }
  if (queued_ == 0) return false;
  --queued_;
  return true;
}

void Acceptor::StandBy() {
  const CancelOn until_stopped(stand_down_);
  while (BeginWait().ok()) {
    std::unique_lock lock(mutex_);
    if (!accepting_) return;
    bool waited = false;
    std::ignore = Await(IoRequest::Poll(listener_.descriptor().fd(), POLLIN), waited, &lock);
    int accepted = 0;
    while (accepted < kMaxPerTurn && AcceptForHeldLoop()) ++accepted;
    if (server_.open() >= server_.options.max_connections && server_.room.Acquire().ok())
      server_.room.Release();
    if (accepted == 0) Sleep(kAcceptPause).IgnoreError();
  }
}

bool Acceptor::AcceptForHeldLoop() {
  const Instant now = Now();
  if (server_.runtime.LoadOf(home_, now) <= 1) return false;
  const std::lock_guard lock(mutex_);
  if (!accepting_ || Shortage(now) != 0 || !server_.room.TryAcquire()) return false;
  // The listener's Descriptor is busy on its own loop, so this cannot be an operation.
  sockaddr_storage storage;
  auto* const peer = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof storage;
  const Descriptor& listener = listener_.descriptor();
  const int fd = accept4(listener.fd(), peer, &size, SOCK_NONBLOCK | SOCK_CLOEXEC);
  if (fd < 0) return server_.room.Release(), false;
  return server_.Open({Host::Kernel(), fd, listener.kind()}, {peer, size}, true);
}

}  // namespace weft::net::internal
