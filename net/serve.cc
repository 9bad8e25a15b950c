#include "weft/net/serve.h"

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <string>
#include <utility>
#include <vector>

#include "absl/log/absl_log.h"
#include "weft/coro/fiber.h"
#include "weft/coro/fiber_local.h"
#include "weft/coro/runtime.h"
#include "weft/coro/scope.h"
#include "weft/coro/semaphore.h"
#include "weft/coro/status.h"
#include "weft/loop/timer.h"
#include "weft/net/internal/trimmer.h"

namespace weft::net {
namespace {

constexpr absl::Duration kFirstPause = absl::Milliseconds(2);
constexpr absl::Duration kLongestPause = absl::Milliseconds(100);
constexpr absl::Duration kLastCall = absl::Milliseconds(50);
constexpr absl::Duration kBetweenReports = absl::Seconds(1);

// What a server keeps for one loop. Loops share none of it, as handlers use it on every request.
struct alignas(64) Shard {
  const ServeOptions* options = nullptr;
  CancelHandle drain;
  CancelHandle stop;
  std::atomic<size_t> connections = 0;
};

constinit FiberLocal<const Shard*> current_shard;

void Report(const ServeOptions* options, const absl::Status& error) {
  if (options != nullptr && options->on_error) return options->on_error(error);
  ABSL_LOG(WARNING) << EscapeForLog(error.ToString(absl::StatusToStringMode::kWithNoExtraData));
}

template <typename Listener, typename Stream>
class Server {
 public:
  Server(absl::FunctionRef<absl::Status(Stream&)> handler, const ServeOptions& options)
      : handler_(handler), options_(options), shards_(Runtime::Current().loop_count()) {
    for (Shard& shard : shards_) shard.options = &options;
  }

  absl::Status Run(Listener& listener) {
    if (options_.max_connections == 0) return absl::InvalidArgumentError("max_connections is 0");
    absl::Status status;
    Timer grace;
    WEFT_RETURN_IF_ERROR(WithScope([&](Scope& scope) {
      status = AcceptUntilCancelled(listener, scope);
      status.Update(listener.Close());
      for (const Shard& shard : shards_) shard.drain.Cancel();
      grace.Start(CurrentLoop(), options_.grace_period, [this] {
        for (const Shard& shard : shards_) shard.stop.Cancel();
      });
    }));
    return status;
  }

 private:
  absl::Status AcceptUntilCancelled(Listener& listener, Scope& scope) {
    absl::Duration pause = kFirstPause;
    Instant next_report;
    for (;;) {
      if (!room_.Acquire().ok()) return absl::OkStatus();
      absl::StatusOr<Stream> stream = listener.Accept();
      const absl::Status status = stream.ok() ? Spawn(scope, *std::move(stream)) : stream.status();
      if (status.ok()) {
        pause = kFirstPause;
        if (options_.trim_memory) trimmer_.Opened(scope, shards_[0].drain);
        continue;
      }
      room_.Release();
      if (!CheckCancelled().ok()) return absl::OkStatus();
      if (IsPermanent(status)) return status;
      if (Now() >= next_report) {
        Report(&options_, status);
        next_report = Now() + kBetweenReports;
      }
      // The connection is still queued, so trying again at once would spin.
      Sleep(pause).IgnoreError();
      pause = std::min(pause * 2, kLongestPause);
    }
  }

  static bool IsPermanent(const absl::Status& status) {
    const int error = ErrnoOf(status);
    return error == EBADF || error == ECANCELED || absl::IsInvalidArgument(status);
  }

  absl::Status Spawn(Scope& scope, Stream stream) {
    const size_t loop = LeastBusyLoop();
    Shard& shard = shards_[loop];
    shard.connections.fetch_add(1, std::memory_order_relaxed);
    const std::string name = stream.peer_address().ToString();
    absl::Status status =
        scope.Spawn({.name = name, .loop = loop, .stack_size = options_.stack_size},
                    [this, &shard, stream = std::move(stream)]() mutable {
                      Handle(shard, stream);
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
      return shards_[loop].connections.load(std::memory_order_relaxed);
    };
    size_t best = next_loop_;
    for (size_t step = 1; step < shards_.size(); ++step) {
      const size_t loop = (next_loop_ + step) % shards_.size();
      if (load(loop) < load(best)) best = loop;
    }
    next_loop_ = (best + 1) % shards_.size();
    return best;
  }

  void Handle(const Shard& shard, Stream& stream) {
    const Shield shield;
    const CancelOn stop(shard.stop);
    const auto binding = current_shard.Bind(&shard);
    bool returned = false;
    const absl::Status status = CatchExceptions([&] {
      absl::Status result = handler_(stream);
      returned = true;
      return result;
    });
    if (status.ok()) return;
    // The handler did not choose where to stop, so its reply may be cut short.
    if (!returned || shard.stop.cancelled()) stream.Abort();
    const bool told_to = shard.drain.cancelled() || !CheckCancelled().ok();
    if (!absl::IsCancelled(status) || !told_to) Report(&options_, status);
  }

  const absl::FunctionRef<absl::Status(Stream&)> handler_;
  const ServeOptions& options_;
  std::vector<Shard> shards_;
  Semaphore room_{options_.max_connections};
  internal::Trimmer trimmer_;
  size_t next_loop_ = 0;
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
  if (const auto* shard = current_shard.Get()) block_.emplace((*shard)->drain);
}

absl::StatusOr<size_t> ReadUnlessDrained(Stream& stream, std::span<char> buffer) {
  {
    const CancelOnDrain idle;
    absl::StatusOr<size_t> size = stream.Read(buffer);
    if (size.ok() || !absl::IsCancelled(size.status()) || !Draining()) return size;
  }
  WEFT_RETURN_IF_ERROR(CheckCancelled());
  const Timeout last_call(kLastCall);
  absl::StatusOr<size_t> size = stream.Read(buffer);
  return absl::IsDeadlineExceeded(size.status()) && last_call.expired() ? 0 : std::move(size);
}

bool Draining() {
  const auto* shard = current_shard.Get();
  return shard != nullptr && (*shard)->drain.cancelled();
}

void ReportError(const absl::Status& error) {
  const auto* shard = current_shard.Get();
  Report(shard != nullptr ? (*shard)->options : nullptr, error);
}

}  // namespace weft::net
