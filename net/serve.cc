#include "weft/net/serve.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "weft/coro/fiber.h"
#include "weft/coro/fiber_local.h"
#include "weft/coro/log.h"
#include "weft/coro/runtime.h"
#include "weft/coro/scope.h"
#include "weft/coro/semaphore.h"
#include "weft/coro/status.h"
#include "weft/loop/socket.h"
#include "weft/loop/timer.h"
#include "weft/net/internal/trimmer.h"
#include "weft/net/linger.h"

namespace weft::net {
namespace {

constexpr absl::Duration kFirstPause = absl::Milliseconds(2);
constexpr absl::Duration kLongestPause = absl::Milliseconds(100);
constexpr absl::Duration kAcceptPause = absl::Milliseconds(10);
constexpr absl::Duration kLastCall = absl::Milliseconds(50);
constexpr absl::Duration kBetweenReports = absl::Seconds(1);
// So that a client which has stopped reading cannot keep a handler that has returned.
constexpr absl::Duration kStalledClient = absl::Seconds(10);
constexpr absl::Duration kLongestLinger = absl::Minutes(2);
// Serve lingers before closing a socket with more unsent bytes than this: they take long enough to
// send that late input from the client could reset the connection first.
constexpr size_t kLongTail = size_t{16} << 10;

void Log(const absl::Status& error, std::string_view peer = {}) {
  LogWarning(absl::StrCat(peer, peer.empty() ? "" : ": ",
                          error.ToString(absl::StatusToStringMode::kWithNoExtraData)));
}

// What a server keeps for one loop. Loops share none of it, as handlers use it on every request.
// Fibers that a handler spawns into an outer scope can keep it after Serve has returned.
class alignas(64) Shard {
 public:
  explicit Shard(const ServeOptions& options) : options_(options) {}

  void Report(const absl::Status& error, std::string_view peer = {}) {
    if (!reporters_.TryAcquire()) return Log(error, peer);
    const absl::Cleanup done = [this] { reporters_.Release(); };
    options_.on_error ? options_.on_error(error) : Log(error, peer);
  }

  // Waits for calls of `on_error` that are under way. Later errors are logged.
  void LetGoOfOptions() {
    const Shield shield;
    // After a simulated crash no shield holds, and Acquire always fails.
    while (!reporters_.TryAcquire(kAnyNumber) && !reporters_.Acquire(kAnyNumber).ok()) Yield();
  }

  const CancelHandle drain;
  const CancelHandle stop;
  std::atomic<size_t> connections = 0;

 private:
  static constexpr size_t kAnyNumber = SIZE_MAX;

  const ServeOptions& options_;
  Semaphore reporters_{kAnyNumber};
};

// What a handler, and the fibers that it spawns, know of their server.
struct Served {
  Served(std::shared_ptr<Shard> its_shard, bool waited)
      : shard(std::move(its_shard)), may_have_waited(waited) {}
  Served(Served&& other) noexcept : Served(std::move(other.shard), other.may_have_waited) {}

  std::shared_ptr<Shard> shard;
  const bool may_have_waited;
  mutable std::atomic<bool> drained_while_idle = false;
};

constinit FiberLocal<Served> served;

template <typename Listener, typename Stream>
class Server {
 public:
  Server(absl::FunctionRef<absl::Status(Stream&)> handler, const ServeOptions& options)
      : handler_(handler), options_(options), shards_(Runtime::Current().loop_count()) {
    for (auto& shard : shards_) shard = std::make_shared<Shard>(options);
  }

  absl::Status Run(Listener& listener) {
    if (options_.max_connections == 0) return InvalidInput("max_connections is 0");
    absl::Status status;
    Timer grace;
    const absl::Cleanup let_go = [this] {
      for (const auto& shard : shards_) shard->LetGoOfOptions();
    };
    WEFT_RETURN_IF_ERROR(WithScope([&](Scope& scope) {
      status = AcceptUntilCancelled(listener, scope);
      status.Update(listener.Close());
      for (const auto& shard : shards_) shard->drain.Cancel();
      grace.Start(CurrentLoop(), options_.grace_period, [this] {
        for (const auto& shard : shards_) shard->stop.Cancel();
      });
    }));
    return status;
  }

 private:
  absl::Status AcceptUntilCancelled(Listener& listener, Scope& scope) {
    absl::Duration pause = kFirstPause;
    Instant next_report;
    for (;;) {
      const bool was_full = room_.available() == 0;
      if (!room_.Acquire().ok()) return absl::OkStatus();
      absl::StatusOr<Stream> stream = listener.Accept();
      const absl::Status status =
          stream.ok() ? Spawn(scope, *std::move(stream), WasQueued(listener, was_full))
                      : stream.status();
      if (status.ok()) {
        pause = kFirstPause;
        if (options_.trim_memory) trimmer_.Opened(scope, shards_[0]->drain);
        continue;
      }
      room_.Release();
      if (!CheckCancelled().ok()) return absl::OkStatus();
      if (IsPermanent(status)) return status;
      if (Now() >= next_report) {
        shards_[CurrentLoopIndex()]->Report(status);
        next_report = Now() + kBetweenReports;
      }
      // The connection is still queued, so trying again at once would spin.
      Sleep(pause).IgnoreError();
      pause = std::min(pause * 2, kLongestPause);
    }
  }

  // After a pause in accepting, whatever its cause, all that the backlog then holds count.
  bool WasQueued(Listener& listener, bool was_full) {
    const Instant now = Now();
    if (now > std::exchange(last_accept_, now) + kAcceptPause || was_full) {
      // For a listener, this field is the length of its backlog. A Unix socket has none.
      const Result<tcp_info> info =
          GetOption<tcp_info>(listener.descriptor(), IPPROTO_TCP, TCP_INFO);
      queued_ = 1 + (info.ok() ? info->tcpi_unacked : 0);
    }
    if (queued_ == 0) return false;
    --queued_;
    return true;
  }

  static bool IsPermanent(const absl::Status& status) {
    const int error = ErrnoOf(status);
    return error == EBADF || error == ECANCELED || absl::IsInvalidArgument(status);
  }

  absl::Status Spawn(Scope& scope, Stream stream, bool queued) {
    const size_t loop = LeastBusyLoop();
    Shard& shard = *shards_[loop];
    shard.connections.fetch_add(1, std::memory_order_relaxed);
    const std::string name = stream.peer_address().ToString();
    absl::Status status =
        scope.Spawn({.name = name, .loop = loop, .stack_size = options_.stack_size},
                    [this, &shard, loop, queued, stream = std::move(stream)]() mutable {
                      Handle(shards_[loop], stream, queued);
                      stream = {};
                      room_.Release();
                      if (options_.trim_memory) trimmer_.Closed();
                      shard.connections.fetch_sub(1, std::memory_order_relaxed);
                    });
    if (!status.ok()) shard.connections.fetch_sub(1, std::memory_order_relaxed);
    return status;
  }

  // Ties go round in turn.
  size_t LeastBusyLoop() {
    auto load = [this](size_t loop) {
      return shards_[loop]->connections.load(std::memory_order_relaxed);
    };
    size_t best = next_loop_;
    for (size_t step = 1; step < shards_.size(); ++step) {
      const size_t loop = (next_loop_ + step) % shards_.size();
      if (load(loop) < load(best)) best = loop;
    }
    next_loop_ = (best + 1) % shards_.size();
    return best;
  }

  void Handle(const std::shared_ptr<Shard>& shard, Stream& stream, bool queued) {
    const Shield shield;
    const CancelOn stop(shard->stop);
    const auto binding = served.Bind(Served(shard, queued));
    absl::Status status = CatchExceptions([&] { return handler_(stream); });
    const bool was_idle = absl::IsCancelled(status) && served.Get()->drained_while_idle;
    if (status.ok() || (was_idle && !shard->stop.cancelled())) status = SendStranded(stream);
    if (!status.ok() && (!absl::IsCancelled(status) || CheckCancelled().ok()))
      shard->Report(status, stream.peer_address().ToString());
    if (!status.ok() && !stream.write_closed())
      return stream.Abort();  // The reply may be cut short.
    LingerIfNeeded(stream);
  }

  static absl::Status SendStranded(Stream& stream) {
    if (!stream.has_stranded()) return absl::OkStatus();
    const Timeout timeout(kStalledClient);
    return stream.SendStranded();
  }

  // Input that is unread at the close, or comes later, makes the kernel drop what it has not sent.
  // So Serve puts off the close for as long as the client keeps reading, and allows longer stalls
  // if input is there already.
  static void LingerIfNeeded(Stream& stream) {
    const Descriptor& socket = stream.descriptor();
    size_t left = socket.is_open() ? stream.Undelivered() : 0;
    const bool has_input = left > 0 && socket.host().HasInput(socket.fd());
    if (!has_input && left <= kLongTail) return;
    const Timeout limit(kLongestLinger);
    for (size_t before = SIZE_MAX; left > 0 && left < before;
         before = std::exchange(left, stream.Undelivered())) {
      const Timeout stalled(has_input ? kStalledClient : absl::Seconds(1));
      Linger(stream);
    }
  }

  const absl::FunctionRef<absl::Status(Stream&)> handler_;
  const ServeOptions& options_;
  std::vector<std::shared_ptr<Shard>> shards_;
  Semaphore room_{options_.max_connections};
  internal::Trimmer trimmer_;
  size_t next_loop_ = 0;
  Instant last_accept_ = Instant::Past();
  size_t queued_ = 0;
};

}  // namespace

absl::Status Serve(TcpListener& listener, absl::FunctionRef<absl::Status(TcpStream&)> handler,
                   const ServeOptions& options) {
  return Server<TcpListener, TcpStream>(handler, options).Run(listener);
}

absl::Status Serve(UnixListener& listener, absl::FunctionRef<absl::Status(UnixStream&)> handler,
                   const ServeOptions& options) {
  return Server<UnixListener, UnixStream>(handler, options).Run(listener);
}

CancelOnDrain::CancelOnDrain() {
  if (const Served* own = served.Get()) block_.emplace(own->shard->drain);
}

CancelOnDrain::~CancelOnDrain() {
  if (block_ && Draining()) served.Get()->drained_while_idle = true;
}

absl::StatusOr<size_t> ReadUnlessDrained(Stream& stream, std::span<char> buffer) {
  {
    std::optional<CancelOn> idle;  // Not CancelOnDrain, as a request may yet come.
    if (const Served* own = served.Get()) idle.emplace(own->shard->drain);
    absl::StatusOr<size_t> size = stream.Read(buffer);
    if (size.ok() || !absl::IsCancelled(size.status()) || !Draining()) return size;
  }
  WEFT_RETURN_IF_ERROR(BeginWait());
  const Timeout last_call(kLastCall);
  absl::StatusOr<size_t> size = stream.Read(buffer);
  return absl::IsDeadlineExceeded(size.status()) && last_call.expired() ? 0 : std::move(size);
}

bool Draining() {
  const Served* const own = served.Get();
  return own != nullptr && own->shard->drain.cancelled();
}

bool MayHaveWaited() {
  const Served* const own = served.Get();
  return own == nullptr || own->may_have_waited;
}

void ReportError(const absl::Status& error) {
  const Served* const own = served.Get();
  own != nullptr ? own->shard->Report(error) : Log(error);
}

}  // namespace weft::net
