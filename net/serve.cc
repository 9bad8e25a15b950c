#include "weft/net/serve.h"

#include <utility>

#include "absl/status/statusor.h"
#include "weft/coro/fiber.h"
#include "weft/coro/log.h"
#include "weft/coro/metrics.h"
#include "weft/coro/status.h"
#include "weft/coro/stream.h"
#include "weft/net/internal/ending.h"
#include "weft/net/internal/server.h"
#include "weft/net/internal/shard.h"

namespace weft::net {

using internal::served;
using internal::Served;

namespace {

template <typename Stream>
absl::Status ServeAs(Listener& listener, absl::FunctionRef<absl::Status(Stream&)> handler,
                     const ServeOptions& options) {
  auto typed = [handler](SocketStream& stream) { return handler(static_cast<Stream&>(stream)); };
  return std::make_shared<internal::Server>(typed, options)->Run(listener);
}

}  // namespace

absl::Status Serve(TcpListener& listener, absl::FunctionRef<absl::Status(TcpStream&)> handler,
                   const ServeOptions& options) {
  return ServeAs(listener, handler, options);
}

absl::Status Serve(UnixListener& listener, absl::FunctionRef<absl::Status(UnixStream&)> handler,
                   const ServeOptions& options) {
  return ServeAs(listener, handler, options);
}

CancelOnDrain::CancelOnDrain() {
  if (const Served* own = served.Get()) block_.emplace(own->shard.drain);
}

CancelOnDrain::~CancelOnDrain() {
  if (block_ && Draining()) served.Get()->drained_while_idle = true;
}

OnDrain::OnDrain(Callback<> callback) : callback_(callback) {
  const Served* const own = served.Get();
  if (own == nullptr) return;
  internal::Shard& shard = own->server->here();
  if (shard.drain.cancelled()) {
    callback_();
  } else {
    shard.drain_hooks.PushBack(*this);
  }
}

absl::StatusOr<size_t> internal::UnlessDrained(absl::FunctionRef<absl::StatusOr<size_t>()> read) {
  {
    std::optional<CancelOn> idle;  // Not CancelOnDrain, as a request may yet come.
    if (const Served* own = served.Get()) idle.emplace(own->shard.drain);
    absl::StatusOr<size_t> size = read();
    if (size.ok() || !absl::IsCancelled(size.status()) || !Draining()) return size;
  }
  WEFT_RETURN_IF_ERROR(BeginWait());
  const Timeout last_call(kLastCall);
  absl::StatusOr<size_t> size = read();
  return absl::IsDeadlineExceeded(size.status()) && last_call.expired() ? 0 : std::move(size);
}

absl::StatusOr<size_t> ReadUnlessDrained(Stream& stream, std::span<char> buffer) {
  return internal::UnlessDrained([&] { return stream.Read(buffer); });
}

absl::Status RunOrShed(std::string_view kind, absl::FunctionRef<absl::Status()> work) {
  static const metrics::Counter shed("weft_shed_total", "Requests refused in an overload.");
  const Served* const own = served.Get();
  if (own == nullptr) return work();
  absl::Status status = own->server->shedder.Run(kind, work);
  if (!status.ok() && WasShed(status)) {
    shed.Add();
    own->server->ReportShortage(status, kind);
  }
  return status;
}

Spreader* internal::CurrentSpreader() {
  const Served* const own = served.Get();
  if (own == nullptr || own->server->runtime.loop_count() == 1) return nullptr;
  return &own->server->spreader;
}

absl::Status RunOrSpread(size_t kind, absl::FunctionRef<absl::Status()> work,
                         std::string_view detail) {
  Spreader* const spreader = internal::CurrentSpreader();
  return spreader != nullptr ? spreader->Run(kind, work, detail) : work();
}

bool Draining() {
  const Served* const own = served.Get();
  return own != nullptr && own->shard.drain.cancelled();
}

bool MayHaveWaited() {
  const Served* const own = served.Get();
  return own == nullptr || own->may_have_waited;
}

void ReportError(const absl::Status& error) {
  if (const Served* own = served.Get()) return own->server->Report(error);
  LogWarning(error.ToString(absl::StatusToStringMode::kWithNoExtraData));
}

}  // namespace weft::net
